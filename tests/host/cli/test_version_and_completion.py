import os
import shutil
import subprocess
import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest

SCRIPTS = sysconfig.get_path("scripts")


@pytest.mark.parametrize("suffix", ["", "-files", "-knowledge", "-suppliers", "-tickets"])
def test_each_command_prints_its_version(suffix):
    command = [Path(SCRIPTS, f"trunkline{suffix}"), "--version"]
    printed = subprocess.check_output(command, text=True, timeout=60)
    assert printed == f"trunkline{suffix} {version('trunkline')}\n"


@pytest.mark.skipif(not shutil.which("bash"), reason="it needs bash")
def test_bash_completes_commands_and_servers(space):
    space.configure({name: {"command": "x"} for name in ("crm", "cr; ls", "wiki")})
    (space.folder / "other.yaml").write_text("servers: {git: {command: x}}")
    script = """
        eval "$(trunkline --show-completion)"
        tab() {
            COMP_WORDS=(trunkline "$@") COMP_CWORD=$#
            _trunkline_completion trunkline
            echo "${COMPREPLY[*]}"
        }
        tab rem
        tab logs c
        tab doctor --registry other.yaml ''
        tab remove --registry missing.yaml ''
    """
    environment = os.environ | {"PATH": SCRIPTS + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=space.folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.stdout, done.stderr) == ("remove\ncrm\ngit\n\n", "")
