import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from embeddings_service import serve_embeddings, vector_of
from trunkline_common.search import model_files
from trunkline_common.search.embedder import Embedder
from trunkline_common.search.settings import DEFAULT_MODEL
from trunkline_common.search.vector_cache import VectorCache


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def service():
    with serve_embeddings() as service:
        yield service


@pytest.fixture
def model():
    embedder = Embedder(DEFAULT_MODEL)
    embedder.load()
    if model_files.find_local(DEFAULT_MODEL) is None:
        pytest.skip("The default model cannot be downloaded here.")
    return embedder


def loaded(setting):
    embedder = Embedder(setting)
    assert embedder.load()
    return closing(embedder)


def test_the_default_model_knows_synonyms_but_not_chinese_or_russian(model):
    car, soup, chinese, empty = model.documents(["a car", "onion soup", "查询供应商的 API", " "])
    query = model.query("automobile \ud83d")
    assert query @ car > 0.6 > 0.3 > query @ soup
    assert chinese is empty is model.query("где мой заказ") is None
    assert model.can_read("What are the 八字 of a boy born in the café?")


def test_a_cached_model_loads_without_the_hub(model, monkeypatch):
    monkeypatch.delattr(model_files, "download")
    assert Embedder(DEFAULT_MODEL).load()


def test_a_folder_is_used_with_the_pooling_and_prefixes_that_it_states(model, tmp_path):
    source = model_files.find_local(DEFAULT_MODEL)
    (tmp_path / "model.onnx").symlink_to(model_files.find_graph(source))
    (tmp_path / "tokenizer.json").symlink_to(source / "tokenizer.json")
    prompts = {"prompts": {"query": "query: ", "passage": "passage: "}}
    (tmp_path / model_files.PROMPTS_CONFIG).write_text(json.dumps(prompts))
    with loaded(tmp_path) as prefixed:
        assert prefixed.query("car") == pytest.approx(model.query("query: car"))
        [mean] = prefixed.documents(["car"])
        assert mean == pytest.approx(model.query("passage: car"), abs=1e-3)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / model_files.POOLING_CONFIG).write_text('{"pooling_mode_cls_token": true}')
    with loaded(str(tmp_path)) as first_token:
        assert first_token.documents(["car"])[0] @ mean < 0.9


@pytest.mark.parametrize(("folder", "reason"), [("none", "no such folder"), ("", "model.onnx")])
def test_a_missing_model_is_logged_once(tmp_path, caplog, folder, reason):
    embedder = Embedder(tmp_path / folder)
    assert not embedder.load() and not embedder.load()
    assert embedder.query("car") is embedder.documents(["car"]) is None
    [said] = caplog.messages
    assert "keywords only" in said and reason in said


def test_off_logs_nothing(caplog):
    assert not Embedder("off").load()
    assert not caplog.messages


def test_a_hub_that_was_slow_to_fail_is_not_asked_at_the_next_start(monkeypatch, caplog):
    asked = []

    def unreachable(name):
        asked.append(name)
        raise TimeoutError

    monkeypatch.setattr(model_files, "_fetch", unreachable)
    monkeypatch.setattr(model_files, "_SLOW_SECONDS", -1)
    assert not Embedder("example/model").load() and not Embedder("example/model").load()
    assert asked == ["example/model"]
    assert "to try again" in caplog.messages[1]


def test_an_endpoint_gets_the_key_and_each_text_once(service):
    for _ in range(2):
        with loaded(service.endpoint) as embedder:
            car, bill, again = embedder.documents(["car", "bill", "car"])
    assert (car @ again, car @ bill) == (1, 0)
    assert (service.texts, service.keys) == (["car", "bill"], {"Bearer sesame"})


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [(401, None, "HTTP 401"), (200, b"<html>", "not a list"), (200, b'{"data": []}', "one vector")],
)
def test_a_failing_endpoint_is_logged_once_and_paused(service, caplog, status, body, reason):
    service.status, service.body = status, body
    with loaded(service.endpoint) as embedder:
        assert embedder.query("car") is embedder.query("bill") is embedder.documents(["x"]) is None
    [said] = caplog.messages
    assert reason in said and not {"bill", "x"} & set(service.texts)


NOTES = [f"note{number} on the tunnel" for number in range(40)]


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("trunkline_common.search.remote_model._FIRST_BACKOFF_SECONDS", 0.001)


def are_right(vectors, texts):
    expected = [np.float32(vector_of(text)) / np.linalg.norm(vector_of(text)) for text in texts]
    return np.allclose(vectors, expected, atol=1e-3)


@pytest.mark.parametrize("status", [400, 413, 422, 500, 504])
def test_a_batch_limit_is_learnt(service, caplog, status):
    sizes = []
    service.refusal = lambda texts: sizes.append(len(texts)) or (len(texts) > 10 and [status])
    with loaded(service.endpoint) as embedder:
        assert are_right(embedder.documents(NOTES), NOTES)
    assert set(sizes) <= {32, 16, 8, 1} and len(sizes) < 12 and not caplog.messages


@pytest.mark.parametrize("status", [400, 413, 500])
def test_only_the_text_that_is_too_long_is_shortened(service, status):
    service.refusal = lambda texts: [status] if max(map(len, texts)) > 500 else None
    fitting, long = "bill " * 90 + "rain", "car " * 400
    with loaded(service.endpoint) as embedder:
        vectors = embedder.documents([*NOTES[:3], long, fitting])
        assert are_right([*vectors, embedder.query(long)], [*NOTES[:3], "car", fitting, "car"])


@pytest.mark.parametrize(
    "refusal",
    [
        [400],
        [500],
        [None],
        [200, {}, b'{"data": [{"embedding": [null]}]}'],
        [200, {}, b'{"data": [{"embedding": [NaN]}]}'],
    ],
)
def test_a_text_that_is_always_refused_does_not_affect_the_others(service, caplog, refusal):
    service.refusal = lambda texts: refusal if "poison" in texts else None
    with loaded(service.endpoint) as embedder:
        bad, *rest = embedder.documents(["poison", *NOTES])
        assert bad is embedder.query("poison") is None
        assert are_right([*rest, embedder.query("car")], [*NOTES, "car"])
    [said] = caplog.messages
    assert "refuses some texts" in said


@pytest.mark.parametrize(
    "refusal",
    [
        [429],
        [429, {"Retry-After": "0.01"}],
        [429, {"Retry-After": "600", "retry-after-ms": "10"}],
        [429, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}],
        [429, {"Retry-After": "soon"}],
        [429, {"Retry-After": "86400"}],
        [503, {"Retry-After": "0.01"}],
        [500],
        [502],
        [None],
    ],
)
def test_a_temporary_failure_is_retried(service, caplog, short_pauses, refusal):
    refusals = [refusal] * 3
    service.refusal = lambda _: refusals.pop() if refusals else None
    with loaded(service.endpoint) as embedder:
        assert are_right(embedder.documents(NOTES), NOTES)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("refusal", "most_requests"),
    [
        ([429, {"Retry-After": "3600"}], 1),
        ([429, {}, b'{"error": {"code": "insufficient_quota"}}'], 1),
        ([429], 8),
        ([503], 6),
        ([400], 7),
        ([404], 1),
    ],
)
def test_a_permanent_failure_ends_after_a_few_requests(
    service, short_pauses, refusal, most_requests
):
    requests = []
    service.refusal = lambda texts: requests.append(texts) or refusal
    with loaded(service.endpoint) as embedder:
        assert embedder.documents(NOTES) is embedder.query("car") is None
    assert len(requests) <= most_requests


def test_a_query_does_not_wait_for_a_busy_endpoint(service):
    refusals = [[429, {"Retry-After": "3"}]]
    service.refusal = lambda _: refusals.pop() if refusals else None
    with loaded(service.endpoint) as embedder:
        assert embedder.query("car") is None and embedder.is_paused


def test_what_was_embedded_before_a_failure_is_not_asked_for_again(service):
    service.refusal = lambda texts: [400] if len(texts) > 10 else service.texts and [401]
    with loaded(service.endpoint) as embedder:
        assert embedder.documents(NOTES) is None and service.texts
    service.refusal = lambda _: None
    with loaded(service.endpoint) as embedder:
        assert are_right(embedder.documents(NOTES), NOTES)
    assert service.texts == NOTES


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.integers(1, 40), st.sets(st.sampled_from(NOTES), max_size=4))
def test_each_text_gets_its_own_vector_under_any_limits(service, limit, bad):
    service.refusal = lambda texts: [400] if len(texts) > limit or bad & set(texts) else None
    endpoint = service.endpoint.model_copy(update={"model": f"{limit} {sorted(bad)}"})
    with loaded(endpoint) as embedder:
        for text, vector in zip(NOTES, embedder.documents(NOTES), strict=True):
            assert vector is None if text in bad else are_right([vector], [text])


def test_a_cache_that_cannot_be_written_only_costs_time(service, cache, caplog):
    cache.write_text("a file in the way")
    with loaded(service.endpoint) as embedder:
        assert embedder.documents(["car"])[0] @ embedder.query("automobile") == 1
    [said] = caplog.messages
    assert "cannot be cached" in said


def test_several_writers_share_one_cache():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: VectorCache("m").put({str(n): np.float32([n])}), range(20)))
    found = VectorCache("m").get([str(n) for n in range(20)])
    assert [row[0] for row in found.values()] == list(range(20))
    assert VectorCache("another").get(["1"]) == {}
