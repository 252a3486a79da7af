"""Models that run from safetensors weights. The multilingual one takes the same code path."""

import json
import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from trunkline_common.search import model_files
from trunkline_common.search.bert_encoder import _gelu
from trunkline_common.search.embedder import Embedder
from trunkline_common.search.model_files import WEIGHTS, ModelError
from trunkline_common.search.safetensors_file import SafetensorsFile, as_floats
from trunkline_common.search.settings import DEFAULT_MODEL

SAME_AS_DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["car", "How do I claim a lost taxi receipt?", "The replica is behind. " * 100]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(tmp_path / "cache"))


def downloaded(name):
    embedder = Embedder(name)
    is_loaded = embedder.load()
    if model_files.find_local(name) is None:
        pytest.skip(f"{name} cannot be downloaded here.")
    assert is_loaded
    return embedder


@pytest.fixture
def folder(tmp_path):
    """A model folder with only the settings and the tokenizer."""
    downloaded(SAME_AS_DEFAULT)
    (folder := tmp_path / "model").mkdir()
    for name in "config.json", "tokenizer.json":
        (folder / name).write_bytes((model_files.find_local(SAME_AS_DEFAULT) / name).read_bytes())
    return folder


def write_tensors(path, tensors, kind="F32", padding=0):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in tensors.items():
        if kind == "BF16":
            stored = ((values.view("<u4") + 0x8000) >> 16).astype("<u2")
        else:
            stored = values.astype({"F32": "<f4", "F16": "<f2", "I8": "i1"}[kind])
        offsets = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": offsets}
        data += stored.tobytes()
    text = json.dumps(header).encode() + b" " * padding
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def real_tensors():
    path = model_files.find_local(SAME_AS_DEFAULT) / WEIGHTS
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    weights = SafetensorsFile(path)
    return {name: weights.stored(name) for name in header if header[name].get("dtype") == "F32"}


def test_the_vectors_are_those_of_the_same_model_in_onnx():
    ours, reference = downloaded(SAME_AS_DEFAULT), downloaded(DEFAULT_MODEL)
    pairs = zip(ours.documents(TEXTS), reference.documents(TEXTS), strict=True)
    assert all(a @ b > 0.98 for a, b in pairs)  # the reference is quantized


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16"])
def test_a_folder_may_have_a_head_old_names_and_half_precision(folder, kind):
    def old_name(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    write_tensors(folder / WEIGHTS, {old_name(k): v for k, v in real_tensors().items()}, kind)
    embedder, reference = Embedder(folder), downloaded(DEFAULT_MODEL)
    assert embedder.load() and embedder.identity != reference.identity
    assert embedder.query(TEXTS[1]) @ reference.query(TEXTS[1]) > 0.98


@pytest.mark.parametrize(
    ("file", "content", "reason"),
    [
        ("config.json", {"model_type": "mpnet"}, "its model_type is mpnet"),
        ("config.json", {"model_type": "bert", "hidden_act": "relu"}, "its hidden_act is relu"),
        ("config.json", {}, "needs a config.json"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "its Dense module"),
        (WEIGHTS, "a page of errors", "is not a safetensors file"),
        ("other.json", {}, "has no tensor embeddings.word_embeddings.weight"),
    ],
)
def test_a_model_that_cannot_run_says_why(folder, caplog, file, content, reason):
    write_tensors(folder / WEIGHTS, {})
    (folder / file).write_text(json.dumps(content))
    assert not Embedder(folder).load()
    assert reason in caplog.messages[-1]


def test_multilingual_is_a_name_for_a_model_on_the_hub(monkeypatch):
    downloaded(SAME_AS_DEFAULT)
    monkeypatch.setattr(model_files, "MULTILINGUAL_MODEL", SAME_AS_DEFAULT)
    assert model_files.find_local("multilingual") == model_files.find_local(SAME_AS_DEFAULT)
    assert (model_files.download("multilingual") / WEIGHTS).is_file()


def test_queries_side_by_side_agree_and_leave_the_threads_of_numpy_as_they_were(folder):
    (folder / WEIGHTS).symlink_to(model_files.find_local(SAME_AS_DEFAULT) / WEIGHTS)
    embedder, before = Embedder(folder), threadpool_info()
    assert embedder.load()
    with ThreadPoolExecutor(4) as pool:
        vectors = list(pool.map(embedder.query, ["a red car"] * 12))
    assert np.allclose(vectors, vectors[0]) and threadpool_info() == before


@pytest.mark.parametrize("seed", range(10))
def test_any_tensors_are_read_back_and_a_cut_file_is_refused(tmp_path, seed):
    chance, path = random.Random(seed), tmp_path / WEIGHTS
    tensors = {
        f"t{n}": np.random.default_rng([seed, n]).normal(size=(chance.randint(1, 9), 3))
        for n in range(chance.randint(1, 5))
    }
    tensors = {name: values.astype(np.float32) for name, values in tensors.items()}
    write_tensors(path, tensors, chance.choice(["F32", "F16", "BF16"]), chance.randrange(8))
    file = SafetensorsFile(path)
    for name, values in tensors.items():
        read = as_floats(file.stored(name))
        assert read.flags.aligned and read == pytest.approx(values, rel=0.01, abs=1e-4)
    (cut := tmp_path / "cut").write_bytes(
        path.read_bytes()[: chance.randrange(path.stat().st_size)]
    )
    with pytest.raises(ModelError):
        SafetensorsFile(cut)


def test_other_weights_have_another_digest_and_integers_are_refused(tmp_path):
    for name, value, kind in ("a", 1, "F32"), ("b", 2, "F32"), ("c", 1, "I8"):
        write_tensors(tmp_path / name, {"t": np.full(9000, value, np.float32)}, kind)
    assert SafetensorsFile(tmp_path / "a").digest() != SafetensorsFile(tmp_path / "b").digest()
    with pytest.raises(ModelError, match="not floats"):
        SafetensorsFile(tmp_path / "c").stored("t")


def test_gelu_is_exact_to_the_precision_of_a_float():
    values = np.linspace(-30, 30, 6001, dtype=np.float32)
    exact = [x * (1 + math.erf(x / math.sqrt(2))) / 2 for x in values.tolist()]
    assert _gelu(values) == pytest.approx(exact, abs=2e-6)
