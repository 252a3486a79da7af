import json
from pathlib import Path

import pytest
import yaml
from dotenv import dotenv_values
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from trunkline.registry.document import Document
from trunkline.registry.editing.env_file import EnvFile
from trunkline.registry.editing.new_entry import EntryOptions, build_entry
from trunkline.registry.editing.registry_file import RegistryFile
from trunkline.registry.editing.yaml_edits import add_entry, remove_entry
from trunkline.registry.variables import Environment
from trunkline_common.errors import TrunklineError, UsageError
from workspace import ROOT

ENTRY = {"command": "run", "args": ["3.10", "a: b"], "env": {"MODE": "on"}}
KEY = "sk-Zx81Qp0LmN4vB7tYw2Ke"
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def read(text):
    return Document(Path("registry.yaml"), content=text.encode()).data


def add(path, name="new", entry=ENTRY):
    with RegistryFile.locked(path) as file:
        file.save(file.with_server(name, entry))


def remove(path, name):
    with RegistryFile.locked(path) as file:
        file.save(file.without_server(name))


TRICKY = ["3.10", "007", "on", "1e3", "0o7", "null", "~", "", "a: b", "#x", "- a", "-", "*a", "<<"]
words = st.sampled_from([*TRICKY, "${X}", "2025-01-01", "true", "=", "---", "a\n"]) | st.text(
    max_size=8
)
names = st.sampled_from(["new", "007", "no", "工单", "a.b", "1.5", "null"])
entries = st.fixed_dictionaries(
    {"command": words},
    optional={
        "args": st.lists(words, max_size=3),
        "env": st.dictionaries(st.sampled_from(["A", "ON", "N", "_1"]), words),
        "trusted": st.booleans(),
        "start_timeout": st.sampled_from([5.0, 0.5]),
    },
)


@st.composite
def block_registries(draw):
    step = " " * draw(st.sampled_from([1, 2, 4]))
    bodies = [
        " {command: 'a'}   # note",
        "\n>>command: a\n>>args:\n>>- 3.10\n>>- '${X}'",
        '  # note\n>>url: "http://h/${P}"\n>>only:\n>>>- a\n>>#approve: true',
        "\n>>command: a\n>>description: |\n>>>two\n\n>>># lines",
        "\n>>command: a\n>>description: plain\n>>>and folded",
        "\n>>command: a\n>>args: [b,\n>>>c]\n>>sandbox:",
        "\n>>command: a\n>>description: |+\n>>>kept\n",
    ]
    lines = [draw(st.sampled_from(["# 注释 😀", "---", "version:   1"])), "servers:   # ours"]
    for number in range(draw(st.integers(1, 3))):
        lines += draw(st.sampled_from([[], [""], [f"># about s{number}"], ["# at the margin"]]))
        lines.append(f">s{number}:{draw(st.sampled_from(bodies))}")
    lines += draw(st.sampled_from([[], ["", "# rules", "pins: off"], ["..."], ["# the end"]]))
    text = "\n".join(lines).replace(">", step) + "\n"
    if "|" not in text and draw(st.booleans()):
        text = text.removesuffix("\n")
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@st.composite
def dumped_registries(draw):
    written = st.sampled_from(
        [ENTRY, {"url": "http://h/${P}"}, {"command": "工 #", "args": TRICKY}]
    )
    data = {"servers": draw(st.dictionaries(st.sampled_from(["s0", "s1", "s2"]), written))}
    data = json.loads(json.dumps(data))  # no value is shared, so YAML has no anchors
    data |= draw(st.sampled_from([{}, {"pins": "warn"}]))
    if draw(st.booleans()):
        return json.dumps(data, indent=draw(st.sampled_from([None, 2, "\t"])))
    flow = draw(st.sampled_from([True, False, None]))
    return yaml.safe_dump(data, default_flow_style=flow, width=draw(st.sampled_from([20, 200])))


registries = block_registries() | dumped_registries()


@seeded
@given(registries, names, entries)
def test_an_added_entry_reads_back_and_removing_it_restores_every_byte(text, name, entry):
    before, added = read(text), add_entry(text, "servers", name, entry)
    assert read(added) == before | {"servers": before["servers"] | {name: entry}}
    assert remove_entry(added, "servers", name) == text
    if text.startswith(('{"', "{\n")):
        assert json.loads(added)["servers"][name] == entry
    if "\r\n" in text:
        assert "\n" not in added.replace("\r\n", "")


@seeded
@given(registries, st.sampled_from(["s0", "s1", "s2"]))
def test_removing_an_entry_keeps_the_other_settings_and_comments(text, name):
    before = read(text)
    assume(before["servers"].pop(name, None))
    assume("|+" not in text)  # it may take over the blank lines after the entry, which is refused
    removed = remove_entry(text, "servers", name)
    assert read(removed) == before
    for comment in ("# 注释 😀", "# ours", "# about", "# at the margin", "# rules", "# the end"):
        assert removed.count(comment) == text.count(comment)


BLOCK = '  new:\n    command: run\n    args: ["3.10", "a: b"]\n    env:\n      MODE: "on"\n'
FLOW = 'new: {command: run, args: ["3.10", "a: b"], env: {MODE: "on"}}'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", f"servers:\n{BLOCK}"),
        ("# note", f"# note\nservers:\n{BLOCK}"),
        ("pins: off\n", f"pins: off\nservers:\n{BLOCK}"),
        ("servers: {}  # none\n", f"servers:  # none\n{BLOCK}"),
        ("servers: ~\n", f"servers:\n{BLOCK}"),
        ("servers:\n  # a: b\n\npins: off\n", f"servers:\n  # a: b\n{BLOCK}\npins: off\n"),
        ("{servers: }", f"{{servers: {{{FLOW}}} }}"),
        (
            "servers: {\n  a: {command: a}  # note\n}\n",
            f"servers: {{\n  a: {{command: a}},  # note\n  {FLOW}\n}}\n",
        ),
        (
            "servers: {\n  a: {command: a},\n}\n",
            f"servers: {{\n  a: {{command: a}},\n  {FLOW},\n}}\n",
        ),
    ],
)
def test_an_entry_takes_the_style_of_its_file(tmp_path, before, after):
    (path := tmp_path / "registry.yaml").write_text(before)
    add(path)
    assert path.read_text() == after


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_byte_order_mark_the_link_and_the_mode_stay(tmp_path, codec):
    original = "\ufeffservers:\r\n    工单:\r\n        command: a\r\n".encode(codec)
    (target := tmp_path / "real.yaml").write_bytes(original)
    target.chmod(0o640)
    (link := tmp_path / "registry.yaml").symlink_to(target)
    add(link, entry={"command": "b"})
    assert target.read_bytes() == original + "    new:\r\n        command: b\r\n".encode(codec)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640


def test_each_server_of_the_starter_can_be_removed_although_others_use_its_anchor(tmp_path):
    path = tmp_path / "registry.yaml"
    path.write_bytes((ROOT / "registry.yaml").read_bytes())
    left = RegistryFile(path).load().settings.servers
    for name in list(left):
        remove(path, name)
        del left[name]
        assert RegistryFile(path).load().settings.servers == left


def test_nested_anchors_move_to_where_they_are_first_used(tmp_path):
    (path := tmp_path / "registry.yaml").write_text(
        "servers:\n"
        "  a: &base\n"
        "    command: &program 'x: y'\n"
        "    env: &env\n"
        "      V: 3.10\n"
        "      W: *program\n"
        "    sandbox:\n"
        "    description: |\n"
        "      two\n"
        "      lines\n"
        "  b: {command: b, env: *env}\n"
        "  c:\n"
        "    <<: *base  # note\n"
        "  d: *base\n"
    )
    expected = RegistryFile(path).load().settings.servers
    remove(path, "a")
    del expected["a"]
    assert RegistryFile(path).load().settings.servers == expected
    assert path.read_text().endswith("  # note\n  d: *base\n")


@pytest.mark.parametrize("fault", ["{comand: x}", "{command: x, command: y}", "7", ""])
def test_an_entry_that_is_the_only_fault_can_be_removed(tmp_path, fault):
    path = tmp_path / "registry.yaml"
    path.write_text(f"servers:\n  bad: {fault}\n  good: {{command: x}}\n")
    remove(path, "bad")
    assert path.read_text() == "servers:\n  good: {command: x}\n"


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("servers:\n  <<: {a: {command: x}}\n", lambda path: remove(path, "a")),
        ("servers:\n  a: {command: x}\n  a: {command: y}\n", lambda path: remove(path, "a")),
        ("servers:\n  a: {command: x}\nrulez: []\n", lambda path: remove(path, "a")),
        ("servers: &all {}\nprincipals: *all\n", add),
        (
            "servers:\n  b:\n    command: |+\n      x\n  a: {command: x}\n\n",
            lambda path: remove(path, "a"),
        ),
        ("servers: [a]\n", add),
        ("- a\n", add),
    ],
)
def test_an_edit_that_would_mean_something_else_is_not_written(tmp_path, text, change):
    (path := tmp_path / "registry.yaml").write_text(text)
    with pytest.raises(TrunklineError):
        change(path)
    assert path.read_text() == text


def test_what_an_editor_saved_meanwhile_is_not_overwritten(tmp_path):
    (path := tmp_path / "registry.yaml").write_text("servers: {}\n")
    with RegistryFile.locked(path) as file, pytest.raises(TrunklineError, match="just now"):
        path.write_text("servers: {}  # mine\n")
        file.save(file.with_server("new", ENTRY))
    assert path.read_text() == "servers: {}  # mine\n"


@pytest.mark.parametrize(
    ("entry", "secret"),
    [
        ({"command": "x", "env": {"DB_PASSWORD": "a'b\"c\\ #d\n$e\\"}}, 'b"c'),
        ({"command": "x", "env": {"PASSWORD": "pw1"}}, "pw1"),
        ({"command": "x", "args": ["--token", "hunter22", f"--api-key={KEY}"]}, "hunter22"),
        ({"command": "x", "args": ["postgresql://app:hunter22@db/hunter22"]}, "hunter22"),
        ({"command": "x", "args": ["-e", f"GITHUB_TOKEN={KEY}", KEY]}, KEY),
        ({"command": "x", "args": ["-H", f"Authorization: Bearer {KEY}"]}, KEY),
        ({"url": f"https://h.example/${{PLACE:-eu}}/mcp?api_key={KEY}"}, KEY),
        ({"url": "https://app:hunter22@h.example/mcp"}, "hunter22"),
        ({"openapi": "a.json", "headers": {"Authorization": "Basic YTpodW50ZXIyMg=="}}, "YTpod"),
    ],
)
def test_a_credential_moves_to_the_env_file_and_reads_back(tmp_path, entry, secret):
    (tmp_path / ".env").write_text("MINE=1\nTRUNKLINE_S_PASSWORD=other")
    env_file = EnvFile(tmp_path / "registry.yaml", "s")
    written = env_file.take_credentials(entry)
    with env_file.saving():
        assert secret.lower() not in repr(written).lower()
        assert Environment(tmp_path).expand(written) == Environment(tmp_path).expand(entry)
    kept = dotenv_values(env_file.path)
    assert (kept["MINE"], kept["TRUNKLINE_S_PASSWORD"]) == ("1", "other")
    assert env_file.path.stat().st_mode & 0o007 == 0


def test_references_and_ordinary_values_stay_in_the_registry(tmp_path):
    env = {"TOKEN": "${MINE}", "KEY": "${{ secrets.k }}", "AUTH": "none", "TOKEN_FILE": "/a/b"}
    entry = {"command": "x", "args": ["--no-auth", "--port", "8080"], "env": env}
    assert EnvFile(tmp_path / "registry.yaml", "s").take_credentials(entry) == entry


@pytest.mark.parametrize(
    ("options", "entry"),
    [
        ({"command": ["npx", "-y", "@a/b"]}, {"command": "npx", "args": ["-y", "@a/b"]}),
        ({"command": ["uvx", "a", "x.db"]}, {"command": "uvx", "args": ["a", "x.db"], "cwd": "in"}),
        ({"command": ["uv", "run", "a"]}, {"command": "uv", "args": ["run", "a"], "cwd": "in"}),
        ({"command": ["./a"]}, {"command": "./a", "cwd": "in"}),
        ({"command": ["a"], "cwd": "..", "env": ["K"]}, {"command": "a", "env": {"K": "${K}"}}),
        ({"targets": ["tools.py"]}, {"python": "in/tools.py"}),
        ({"python": "tools"}, {"python": "in/tools.py"}),
        ({"python": "installed.tools"}, {"python": "installed.tools"}),
        ({"targets": ["../a.yml"], "url": "http://h"}, {"openapi": "a.yml", "url": "http://h"}),
        ({"targets": ["https://h/openapi.json?v=1"]}, {"openapi": "https://h/openapi.json?v=1"}),
        ({"url": "http://h", "headers": ["A=b:c"]}, {"url": "http://h", "headers": {"A": "b:c"}}),
    ],
)
def test_paths_are_written_for_the_registrys_folder(tmp_path, monkeypatch, options, entry):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "tools.py").touch()
    monkeypatch.chdir(tmp_path / "in")
    assert build_entry(EntryOptions(**options), tmp_path) == entry


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"targets": ["npx", KEY]},
        {"targets": ["http://h"], "command": ["a"]},
        {"targets": ["http://h"], "env": [f"A={KEY}"]},
        {"targets": ["http://h"], "headers": [f"Bearer {KEY}"]},
        {"command": ["a"], "env": [KEY]},
        {"command": ["a", "\udcff"]},
    ],
)
def test_wrong_usage_is_refused_without_repeating_a_value(tmp_path, options):
    with pytest.raises(UsageError) as raised:
        build_entry(EntryOptions(**options), tmp_path)
    assert KEY not in str(raised.value)
