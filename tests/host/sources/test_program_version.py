"""Which edits show that a command may have other tools."""

import os

import pytest

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.mcp.program_version import read_program_version

FILES = (
    *("env/bin/python", "server.py", "tools/a.py", "tools/notes.txt", "pkg/__init__.py"),
    *("other/main.py", "other/__main__.py", "other/deep/b.py", "src/lib/__main__.py"),
    *("pkg/cli/__main__.py", "pkg/c.py", ".venv/d.py", "node_modules/e.py"),
)


def is_noticed(folder, entry, edited):
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch(0o755)
    (packages := folder / "env/lib/python3.11/site-packages").mkdir(parents=True)
    os.utime(packages, (0, 0))
    settings = ServerSettings.model_validate({"command": "env/bin/python"} | entry)
    before = read_program_version(settings, folder)
    (folder / edited).write_text("edited")
    return read_program_version(settings, folder) != before


@pytest.mark.parametrize(
    ("entry", "edited"),
    [
        ({"args": ["server.py"]}, "tools/a.py"),
        ({"command": "./server.py"}, "tools/a.py"),
        ({"args": ["-c", "exec python 'server.py' --quiet"]}, "server.py"),
        ({"args": ["--directory", "other", "run", "main.py"]}, "other/deep/b.py"),
        ({"args": ["other"]}, "other/__main__.py"),
        ({"args": ["-m", "pkg.cli"]}, "pkg/c.py"),
        ({"args": ["-m", "lib"]}, "src/lib/__main__.py"),
        ({"args": ["-m", "main"], "env": {"PYTHONPATH": f"a{os.pathsep}other"}}, "other/main.py"),
        ({"args": ["-m", "installed"]}, "env/lib/python3.11/site-packages/installed.py"),
    ],
)
def test_an_edit_of_code_that_the_entry_leads_to_is_noticed(tmp_path, entry, edited):
    assert is_noticed(tmp_path, entry, edited)


@pytest.mark.parametrize(
    ("args", "edited"),
    [
        (["server.py"], "tools/notes.txt"),
        (["server.py"], ".venv/d.py"),
        (["server.py"], "node_modules/e.py"),
        (["tools"], "tools/a.py"),
        (["-m", "", "-m", "x" * 5000, "x" * 5000 + ".py"], "server.py"),
    ],
    ids=range(5),
)
def test_data_and_the_code_of_others_are_not_watched(tmp_path, args, edited):
    assert not is_noticed(tmp_path, {"args": args}, edited)
