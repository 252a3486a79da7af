import copy
import json
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.guard.masks import Masks
from trunkline.registry.loader import load_registry
from trunkline.registry.schema import Settings
from trunkline.registry.secrets import Secrets
from trunkline_common.errors import UsageError

SECRET = 'p@ss "wörd"/1'
CARD = r"\b\d{16}\b"


def masks_of(registry):
    return Masks(registry, Secrets(registry))


def mask_of(*patterns, **more):
    return masks_with(*patterns, **more).for_record


def masks_with(*patterns, token=None, **secrets):
    keys = {"servers": {}, "record": {"mask": patterns}, "principals": {"p": {"token": token}}}
    return masks_of(
        SimpleNamespace(settings=Settings.model_validate(keys), secrets=secrets, defaults={})
    )


def test_the_secrets_are_those_that_the_registry_read(space, monkeypatch):
    for name, value in {
        "KEY": SECRET,
        "LEVEL": "debug",
        "TOKEN": "t0ken-a",
        "OTHER": "unused",
    }.items():
        monkeypatch.setenv(name, value)
    server = space.stdio(env={"A": "${KEY}", "B": "${LEVEL}", "C": "${UNSET:-fallback}"})
    principals = {"a": {"token": "${TOKEN}"}, "b": {"token": "t0ken-b"}}
    space.configure({"u": server}, principals=principals)
    said = masks_of(load_registry(space.registry)).for_record.text(
        f"{SECRET} debug t0ken-a t0ken-b unused fallback"
    )
    assert said == "${KEY} debug ${TOKEN} *** unused fallback"


@pytest.mark.parametrize(
    "spelling",
    [
        json.dumps(SECRET)[1:-1],
        json.dumps(SECRET, ensure_ascii=False)[1:-1].replace("/", "\\/"),
        quote(SECRET),
        quote(SECRET, safe="").lower(),
        quote_plus(SECRET),
    ],
)
def test_a_secret_is_masked_in_its_other_spellings(spelling):
    assert mask_of(KEY=SECRET).text(f"<{spelling}>") == "<${KEY}>"


def test_overlapping_matches_leave_no_part_of_either():
    mask = mask_of(r"\d{4}-\d{4}", SHORT="abcdef", LONG="abcdefgh", NEXT="fghijk", PIN="pin-1234")
    assert mask.text("abcdefgh abcdef abcdefghijk pin-1234-5678") == "${LONG} ${SHORT} *** ***"


def test_values_are_masked_deeply_with_their_keys_and_numbers():
    mask = mask_of(CARD, KEY=SECRET)
    value = {SECRET: [{"n": 4111111111111111}, 5, 1.5, True, None], "1" * 16: 1, "2" * 16: 2}
    before = copy.deepcopy(value)
    masked = {"${KEY}": [{"n": "***"}, 5, 1.5, True, None], "***": 1, "*** (3)": 2}
    assert mask.value(value) == masked
    assert masks_with(CARD, KEY=SECRET).credentials.value([SECRET, "1" * 16]) == [
        "[masked ${KEY}]",
        "1" * 16,
    ]
    assert value == before


def test_awkward_text_and_patterns_are_masked_all_the_same():
    assert mask_of(r"1[3-9]\d{9}").text("电话\ud83d😀13800138000。") == "电话\ud83d😀***。"
    assert mask_of("x*", "(?i)ab").text("1xx2AB") == "1***2***"
    assert mask_of("(a+)+$").text("a" * 50_000 + "b").endswith("ab")
    deep = SECRET
    for _ in range(5000):
        deep = [deep]
    assert "***" in json.dumps(mask_of(KEY=SECRET).value(deep))


def test_a_result_is_masked_except_for_its_binary_data():
    card = "4111111111111111"

    def result(shown):
        return {
            "content": [
                {"type": "text", "text": f"card {shown}"},
                {"type": "resource", "resource": {"uri": f"a:{shown}", "text": shown}},
                {"type": "resource_link", "uri": f"a:{shown}", "name": shown},
                {"type": "resource", "resource": {"uri": "a:b", "blob": card}},
                {"type": "image", "mimeType": "image/png", "data": card},
            ],
            "structuredContent": {"data": shown},
            "isError": False,
        }

    raw = result(card)
    assert mask_of(CARD).answer(raw) == result("***")
    assert raw == result(card)


def masked_text(mask, text):
    return mask.answer({"content": [{"type": "text", "text": text}]})["content"][0]["text"]


def test_json_text_stays_valid_and_keeps_its_layout():
    text = '{\n "card": 4111111111111111, "sum": 1.10, "a": "pw=x", "b": "\\u5bc6\\u7801"\n}'
    expected = '{\n "card": "***", "sum": 1.10, "a": "***", "b": "***"\n}'
    assert masked_text(mask_of(CARD, r"pw=\S+", "密码"), text) == expected


def test_a_pattern_that_spans_json_values_is_masked_even_so():
    assert masked_text(mask_of(r'"pin": \d+'), '{"pin": 1234}') == "{***}"


def test_nothing_is_copied_when_there_is_nothing_to_mask():
    masks, value = masks_with(SHORT="debug"), {"content": [{"type": "text", "text": "debug"}]}
    mask = masks.for_record
    assert mask.value(value) is masks.credentials.value(value) is mask.answer(value) is value


def test_a_bad_pattern_is_named_with_its_line(space, capfd):
    space.registry.write_text("servers: {}\nrecord:\n  mask:\n    - a\n    - (?<=a)b\n")
    with pytest.raises(UsageError, match=r"registry.yaml:5: record.mask.1: is not an RE2 pattern"):
        masks_of(load_registry(space.registry))
    assert capfd.readouterr().err == ""


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text(min_size=5).map("§".__add__), st.text(), st.text(), st.booleans())
def test_no_secret_survives_in_json_text(secret, before, after, ascii_only):
    text = json.dumps([before + secret + after], ensure_ascii=ascii_only)
    assert secret not in json.loads(masked_text(mask_of(KEY=secret), text))[0]


async def test_a_model_gets_masked_json_that_still_parses(space, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    record = {"mask": CARD, "mask_results": True}
    async with space.open({"u": space.stdio(env={"KEY": "${KEY}"})}, record=record) as host:
        seen = await host.call("u__inspect")
        said = await host.call("u__say", {"text": '{"card": 4111111111111111}'})
    assert json.loads(seen.text)["env"]["KEY"] == "[masked ${KEY}]"
    assert json.loads(said.text) == {"card": "***"}
