"""The files of an embedding model: in a folder, in the Hugging Face cache, or downloaded."""

import hashlib
import json
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from trunkline_common.errors import TrunklineError
from trunkline_common.folders import cache_folder
from trunkline_common.search.settings import MULTILINGUAL, MULTILINGUAL_MODEL
from trunkline_common.terminal import printable

TOKENIZER = "tokenizer.json"
POOLING_CONFIG = "1_Pooling/config.json"
PROMPTS_CONFIG = "config_sentence_transformers.json"
LENGTH_CONFIG = "sentence_bert_config.json"
GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
WEIGHTS, MODEL_CONFIG, MODULES_CONFIG = "model.safetensors", "config.json", "modules.json"
NEEDED_FILES = f"it needs {TOKENIZER}, and model.onnx, onnx/model.onnx or {WEIGHTS}"

_SUPPORTED_CONFIG = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
}
_SUPPORTED_MODULES = ("Transformer", "Pooling", "Normalize")
_HUB_TIMEOUT_SECONDS = 5
_SLOW_SECONDS = 2
_PAUSE_SECONDS = 900


class ModelError(TrunklineError):
    """An embedding model is missing, or did not answer. The message gives the reason."""


class RateLimitError(ModelError):
    """An endpoint's request for a pause. `seconds` is None if it does not say how long."""

    def __init__(self, reason: str, seconds: float | None) -> None:
        super().__init__(reason)
        self.seconds = seconds


def find_graph(folder: Path) -> Path | None:
    return next((folder / name for name in GRAPHS if (folder / name).is_file()), None)


def has_encoder(folder: Path) -> bool:
    return find_graph(folder) is not None or (folder / WEIGHTS).is_file()


def read_config(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_architecture(folder: Path) -> None:
    """Raise ModelError unless the folder's settings describe a plain BERT encoder."""
    config = read_config(folder / MODEL_CONFIG)
    if "model_type" not in config:
        raise ModelError(f"{WEIGHTS} needs a {MODEL_CONFIG} with a model_type")
    advice = "so use an ONNX export of this model"
    for name, supported in _SUPPORTED_CONFIG.items():
        if config.get(name, supported) != supported:
            raise ModelError(
                f"its {name} is {config[name]}, and only {supported} runs from {WEIGHTS}, {advice}"
            )
    modules = folder / MODULES_CONFIG
    for module in json.loads(modules.read_bytes()) if modules.is_file() else ():
        if (kind := module["type"].rpartition(".")[2]) not in _SUPPORTED_MODULES:
            raise ModelError(f"its {kind} module does not run from {WEIGHTS}, {advice}")


def find_local(setting: str | Path) -> Path | None:
    """Return the model's folder, without using the network. None if it must be downloaded."""
    folder = Path(setting).expanduser()
    if folder.is_dir():
        return folder
    if isinstance(setting, Path) or folder.is_absolute() or setting.startswith("."):
        raise ModelError("there is no such folder")
    snapshot = _cached_snapshot(_hub_name(setting))
    if snapshot and (snapshot / TOKENIZER).is_file() and has_encoder(snapshot):
        return snapshot
    return None


def _cached_snapshot(name: str) -> Path | None:
    """By the hub's documented cache layout. Its own function for this imports an HTTP client."""
    from huggingface_hub import constants

    model = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    try:
        return model / "snapshots" / (model / "refs" / "main").read_text()
    except (OSError, ValueError):
        return None


def download(name: str) -> Path:
    """Download a model. After a slow failure, no process tries again for 15 minutes."""
    from huggingface_hub import constants

    name = _hub_name(name)
    key = hashlib.sha256(f"{constants.ENDPOINT}/{name}".encode()).hexdigest()[:16]
    failure_marker = cache_folder() / f"unreachable-{key}"
    with suppress(OSError):
        if 0 <= time.time() - failure_marker.stat().st_mtime < _PAUSE_SECONDS:
            raise ModelError(
                f"the hub did not answer a moment ago; delete {failure_marker} to try again now"
            )
    started = time.monotonic()
    try:
        return _fetch(name)
    except Exception:
        if time.monotonic() - started > _SLOW_SECONDS:
            with suppress(OSError):
                failure_marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                failure_marker.touch()
        raise


def _hub_name(setting: str) -> str:
    return MULTILINGUAL_MODEL if setting == MULTILINGUAL else setting


def _fetch(name: str) -> Path:
    import huggingface_hub as hub

    # Unlike a download, this request is not retried, so it fails soon without a network.
    listed = hub.model_info(name, timeout=_HUB_TIMEOUT_SECONDS).siblings or []
    available = {file.rfilename for file in listed}
    if name == MULTILINGUAL_MODEL and WEIGHTS in available:
        # Processes share mapped weights, while each would hold its own copy of a graph.
        available -= set(GRAPHS)
    encoder_files = _encoder_files(available)

    def fetch(file: str) -> Path:
        return Path(hub.hf_hub_download(name, file))  # pyright: ignore[reportUnknownMemberType]

    if WEIGHTS in encoder_files:
        if MODULES_CONFIG in available:
            fetch(MODULES_CONFIG)
        check_architecture(fetch(MODEL_CONFIG).parent)
    print(f"Downloading the embedding model {printable(name)}", file=sys.stderr, flush=True)
    for file in (*encoder_files, POOLING_CONFIG, PROMPTS_CONFIG, LENGTH_CONFIG):
        if file in available:
            fetch(file)
    # The tokenizer comes last, so that its presence shows that the download is complete.
    return fetch(TOKENIZER).parent


def _encoder_files(available: Collection[str]) -> list[str]:
    if TOKENIZER in available:
        if graph := next((name for name in GRAPHS if name in available), None):
            return [graph, f"{graph}_data"]
        if WEIGHTS in available and MODEL_CONFIG in available:
            return [WEIGHTS]
    raise ModelError(NEEDED_FILES)
