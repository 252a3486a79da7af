"""How `trunkline call` prints a result for a person."""

import json
import os
import pty
import random
import re
import subprocess
from collections import Counter
from contextlib import suppress

import pytest
from rich.cells import cell_len

from trunkline.cli.result_view import format_result, has_unshown_data
from trunkline.sources.result import Result, text_block

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\ud800-\udfff]")


def shown(data, width=60):
    return format_result(Result.of(data), width).split("\n")


def test_fields_are_labelled_and_long_text_is_a_paragraph():
    data = {"key": "OPS-1", "open": True, "owner": None, "labels": ["a", "b"], "body": "one\ntwo"}
    assert shown(data) == [
        "key:    OPS-1",
        "open:   yes",
        "owner:  -",
        "labels: a, b",
        "body:",
        "  one",
        "  two",
    ]


def test_a_table_counts_chinese_as_two_columns_and_wraps_its_longest_column():
    rows = [
        {"name": "远川精密", "late": 12, "note": "one two three four five six seven eight"},
        {"name": "Orrin", "late": 3},
    ]
    assert shown({"rows": rows}, 44) == [
        "rows:",
        "  name      late  note",
        "  --------  ----  --------------------------",
        "  远川精密    12  one two three four five",
        "                  six seven eight",
        "  Orrin        3  -",
    ]


def test_what_does_not_fit_in_a_table_stands_above_it_or_under_its_row():
    rows = [
        {"key": key, "n": n, "state": "open", "uri": key * 9} for n, key in enumerate(["A1", "B2"])
    ]
    assert shown({"rows": rows}, 29) == [
        "rows:",
        "  In every row:",
        "    state: open",
        "  key  n  uri",
        "  ---  -  ------------------",
        "  A1   0  A1A1A1A1A1A1A1A1A1",
        "  B2   1  B2B2B2B2B2B2B2B2B2",
    ]
    rows[0]["links"] = {"to": "B2"}
    assert shown({"rows": rows}, 29)[6:8] == ["      links:", "        to: B2"]


@pytest.mark.parametrize(
    "text", ["a  line\n\tand another", "[1] a note", '{"a": 1, "a": 2}', "[" * 9999]
)
def test_text_stays_text(text):
    assert format_result(Result({"content": [text_block(text)]}), 20) == text


def test_a_json_file_stays_text_but_json_from_a_tool_is_laid_out_with_its_digits():
    text = '{"amount": 12345678901234567890.10}'
    file = Result({"content": [text_block(text)], "structuredContent": {"content": text}})
    assert format_result(file, 80) == text and not has_unshown_data(file)
    image = {"type": "image", "data": "abcd", "mimeType": "image/png"}
    assert format_result(Result({"content": [text_block(text), image]}), 80).split("\n") == [
        "amount: 12345678901234567890.10",
        "[image: image/png, about 3 bytes, not shown]",
    ]


def test_data_that_the_text_lacks_is_noticed():
    assert has_unshown_data(
        Result({"content": [text_block("Done")], "structuredContent": {"n": 7}})
    )
    assert not has_unshown_data(Result.of({"n": 7.5, "ok": True, "text": 'a\n"b"', "x": None}))


def any_value(chance, tokens, depth=0):
    def text():
        tokens.append(token := f"t{len(tokens)}x")
        extras = ["登录失败，", "word " * 9, "\x1b[2J", "\n", "\t", "\r", "\u202e", "\ud83d", "é"]
        return " ".join([token, *chance.choices(extras, k=chance.choice([0, 0, 1, 4]))])

    kind = chance.randrange(7 if depth < 4 else 3) if depth else 3
    if kind < 2:
        return text()
    if kind == 2:
        return chance.choice([None, True, 0, -1.5, [], {}, ""])
    if kind == 3:
        return {text(): any_value(chance, tokens, depth + 1) for _ in range(chance.randint(1, 4))}
    if kind == 4:
        return [any_value(chance, tokens, depth + 1) for _ in range(chance.randint(1, 3))]
    keys = [text() for _ in range(chance.randint(1, 6))]
    return [
        {key: any_value(chance, tokens, depth + chance.choice([2, 9])) for key in keys}
        for _ in range(chance.randint(1, 4))
    ]


@pytest.mark.parametrize("seed", range(150))
def test_any_result_fits_loses_nothing_and_has_no_control_character(seed):
    chance, tokens = random.Random(seed), []
    data, width = any_value(chance, tokens), chance.choice([40, 80, 200])
    text = format_result(Result({"content": [text_block(json.dumps(data))]}), width)
    assert not CONTROLS.search(text) and max(map(cell_len, text.split("\n"))) <= width
    assert not Counter(tokens) - Counter(re.findall(r"t\d+x", text))


def test_deep_nesting_is_shown_as_json():
    data = "end"
    for _ in range(200):
        data = {"k": data}
    assert "end" in "".join(line.strip() for line in shown(data))


def test_a_terminal_gets_the_layout_and_a_pipe_gets_the_text(space):
    (space.folder / "vpn.md").write_text("# VPN\nUpdate the client.")
    server = {"command": "trunkline-knowledge", "args": ["serve", "--seed", "vpn.md"]}
    space.configure({"k": server}, embeddings="off")
    ours, theirs = pty.openpty()
    process = space.start("call", "k__list_documents", stdin=subprocess.DEVNULL, stdout=theirs)
    os.close(theirs)
    assert process.wait(120) == 0
    printed = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            printed += chunk
    assert re.search(r"document +title +collection +uri\s+[- ]+\s+vpn.md +VPN", printed.decode())
    piped = space.run("call", "k__list_documents").stdout
    assert piped == json.dumps(json.loads(piped), separators=(",", ":")) + "\n"
