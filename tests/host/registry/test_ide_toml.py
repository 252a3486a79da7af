"""Edits to Codex's config file keep all that the user wrote, whatever its layout."""

import re
import tomllib
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trunkline.registry import ide_installer
from trunkline.registry.ide import toml
from trunkline.registry.locations import install_records_path

KEY = "mcp_servers"
SCALARS = st.text(max_size=6) | st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False)
VALUES = st.recursive(
    SCALARS | st.just(date(2026, 1, 2)),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)
OTHER_SECTIONS = [
    '[[hooks.Stop]] # @\ncommand = "a"\n',
    '[[hooks.Stop]]\ncommand = "b"\n',
    "[profile]\nprompt = '''\n[mcp_servers.one]\n'''\n",
    "  [ tui ]\ngrid = [\n[1], # @\n[2],\n]\n",
]


@st.composite
def config_files(draw):
    """A valid file with servers in every form that TOML has. Each comment is a unique `# cN.`."""
    parent_has_header = draw(st.booleans())
    prefix = "" if parent_has_header else f"{KEY}."
    assignments, sections = [], list(OTHER_SECTIONS)
    for name in draw(st.lists(st.sampled_from(["one", '"two b"', "'a.b'", '"中"']), unique=True)):
        form = draw(st.sampled_from(["header", "dotted", "inline"]))
        if form == "inline":
            assignments.append(f'{prefix}{name} = {{ command = "x", env.A = "1" }} # @\n')
            continue
        lines = ["command = 'x' # @\n", 'args = [\n  "y", # @\n]\n', "since = 2026-01-02\n"]
        if form == "dotted":
            assignments += [f"{prefix}{name}.{line}" for line in lines]
        else:
            sections.append(f"[{KEY}.{name}] # @\n" + "# @\n".join(lines))
        below = [f'[{KEY}.{name}.env]\nA = "1"\n', f"[[{KEY}.{name}.notes]]\n"]
        sections += draw(st.lists(st.sampled_from(below), unique=True))

    def shuffle(parts):
        gaps = st.sampled_from(["", "\n", "# @\n", "\n  # @\n\n"])
        return "".join(draw(gaps) + part for part in draw(st.permutations(parts)))

    top_level = ['model = "m" # @\n']
    if parent_has_header:
        text = shuffle(top_level) + f"[{KEY}] # @\n" + shuffle(assignments)
    else:
        text = shuffle(top_level + assignments)
    first, *rest = (text + shuffle(sections)).split("@")
    text = first + "".join(f"c{n}.{part}" for n, part in enumerate(rest))
    if draw(st.booleans()):
        text = text.rstrip("\n")
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def comments(text):
    return sorted(re.findall(r"# c\d+\.", text))


def data(text):
    return {KEY: {}} | tomllib.loads(text)


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(text=config_files(), is_edited=st.booleans())
def test_install_then_uninstall_loses_nothing(space, monkeypatch, text, is_edited):
    monkeypatch.setenv("CODEX_HOME", str(space.folder))
    space.configure({})
    path = space.folder / "config.toml"
    for leftover in [*space.folder.glob("*.bak"), install_records_path(space.registry)]:
        leftover.unlink(missing_ok=True)
    path.write_bytes(text.encode())

    ide_installer.install("codex", path, space.registry, "local", move=True)
    assert list(data(path.read_text("utf-8"))[KEY]) == ["trunkline"]
    if is_edited:  # so `uninstall` cannot use the backup
        text = text.replace('"m"', '"edited"')
        path.write_bytes(path.read_bytes().replace(b'"m"', b'"edited"'))
    ide_installer.uninstall("codex", path, space.registry)

    after = path.read_bytes().decode()
    assert is_edited or after == text
    assert data(after) == data(text)
    assert comments(after) == comments(text)
    assert set(re.findall(r"\r*\n", after)) == set(re.findall(r"\r*\n", text))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(config_files())
def test_removing_an_entry_keeps_the_other_lines_in_order(text):
    for name in data(text)[KEY]:
        rest, written = toml.remove_entry(text, KEY, name)
        original_lines = iter(text.splitlines())
        assert all(line in original_lines for line in rest.splitlines())
        assert name not in data(rest)[KEY]
        assert data(toml.add_entry(rest, KEY, written)) == data(text)
        assert comments(rest + written) == comments(text)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.dictionaries(st.text(max_size=3), VALUES, max_size=3))
def test_a_new_entry_reads_back_with_the_same_values(entry):
    assert tomllib.loads(toml.format_entry("", KEY, "a b", entry)) == {KEY: {"a b": entry}}


@pytest.mark.parametrize("value", ["C:\\Tools\\a.exe", "\x1b[0m", "\x7f", "a\r\nb", "'\"", "\\e"])
def test_special_characters_are_escaped_as_toml_1_0_requires(value):
    entry = {"args": [value], "env": {value: value}}
    assert tomllib.loads(toml.format_entry("", KEY, "a", entry))[KEY]["a"] == entry


def test_the_comment_above_the_next_table_stays_with_that_table():
    one = f"[{KEY}.one]\n# inside\ncommand = 'x'\n"
    text = f"a = 1\n\n{one}\n# about two\n[{KEY}.two]\n"
    assert toml.remove_entry(text, KEY, "one") == (f"a = 1\n\n# about two\n[{KEY}.two]\n", one)


def test_the_only_server_of_an_inline_table_can_be_moved():
    rest, written = toml.remove_entry(f"{KEY} = {{ a = {{ command = 'x' }} }}\nb = 1\n", KEY, "a")
    assert (rest, written) == ("b = 1\n", f"[{KEY}.a]\ncommand = 'x'\n")
