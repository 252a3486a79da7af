"""Which program a `command` runs, and what Windows and macOS need."""

import sys
from pathlib import Path

import pytest

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.errors import CannotStart
from trunkline.sources.mcp.batch_files import batch_command_line
from trunkline.sources.mcp.programs import find_program

OURS = Path(sys.executable).parent


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("python", "trunkline-tickets", "npx", "npx.cmd"):
        (tmp_path / "bin" / name).touch(0o755)
    return tmp_path / "bin"


def folder_of(command, folder, **env):
    return find_program(ServerSettings(command=command, env=env), folder).parent


def test_the_path_comes_before_our_own_python(theirs, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert folder_of("python", tmp_path) == OURS
    assert folder_of("python", tmp_path, PATH=str(theirs)) == theirs
    assert folder_of("python", tmp_path, PATH="bin") == theirs
    monkeypatch.setenv("PATH", str(theirs))
    assert folder_of("python", tmp_path) == theirs


def test_our_servers_come_from_this_installation_unless_the_entry_has_a_path(theirs, monkeypatch):
    monkeypatch.setenv("PATH", str(theirs))
    assert folder_of("trunkline-tickets", theirs) == OURS
    assert folder_of("trunkline-tickets", theirs, PATH=str(theirs)) == theirs


def test_a_missing_command_names_the_folders_that_were_searched(theirs):
    with pytest.raises(CannotStart, match=f"npx -y was not found in {theirs}.*in `args`"):
        folder_of("npx -y", theirs, PATH=str(theirs))


def test_on_windows_a_command_gets_its_suffix_and_path_has_any_case(theirs, monkeypatch):
    monkeypatch.setattr("trunkline.sources.mcp.programs.sys", WindowsSys)
    for command in ("npx", "npx.cmd", "./npx"):
        found = find_program(ServerSettings(command=command, env={"Path": str(theirs)}), theirs)
        assert found == theirs / "npx.cmd"


class WindowsSys:
    platform, executable = "win32", sys.executable


@pytest.mark.parametrize(
    ("argument", "written"),
    [
        ("@scope/name@1.2", "@scope/name@1.2"),
        ("", '""'),
        ("https://x.example/?a=1&b=2", '"https://x.example/?a=1&b=2"'),
        ("C:\\my files\\", '"C:\\my files\\\\"'),
        ('{"a": "b|c"}', '"{""a"": ""b|c""}"'),
        ("%PATH% 5%", '^%"PATH"^%" 5"^%'),
    ],
)
def test_an_argument_of_a_batch_file_stays_text(argument, written):
    assert batch_command_line(["C:\\n\\npx.cmd", argument]) == f'"C:\\n\\npx.cmd" {written}'


def test_a_line_break_cannot_be_given_to_a_batch_file():
    with pytest.raises(ValueError, match="line break"):
        batch_command_line(["npx.cmd", "a\nb"])
