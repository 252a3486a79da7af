"""A forked command behaves as one that is started plainly."""

import os
import signal
import subprocess
import sys

import pytest

from fork_server import ForkedProcess, forked
from workspace import eventually, is_running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks commands")

REPORT = """
import atexit, json, os, sys
atexit.register(print, "at exit")
print(sys.argv, os.getcwd(), os.environ.get("WORD"), input(), hasattr(json, "left_over"))
print(sys.stdout.encoding, sys.stdout.line_buffering, "é", file=sys.stderr)
json.left_over = True
sys.exit(3)
"""
WAIT = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"


@pytest.mark.parametrize("variables", [{}, {"PYTHONIOENCODING": "latin-1"}])
@pytest.mark.parametrize("words", [["-m", "report"], ["report.py", "a b"]])
def test_it_has_its_own_arguments_folder_environment_streams_and_status(tmp_path, words, variables):
    def outcome(command):
        env = os.environ | variables | {"WORD": "词" if not variables else "word"}
        done = subprocess.run(
            command, cwd=tmp_path, env=env, input=b"typed\n", capture_output=True, timeout=60
        )
        return done.returncode, done.stdout, done.stderr

    (tmp_path / "report.py").write_text(REPORT, encoding="utf-8")
    plain = outcome([sys.executable, *words])
    assert plain[0] == 3
    assert [outcome(forked(sys.executable, *words)) for _ in range(2)] == [plain, plain]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_ends_the_command(tmp_path, name):
    (script := tmp_path / "wait.py").write_text(WAIT)
    with subprocess.Popen(forked(sys.executable, script), stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        process.send_signal(signal.Signals[name])
        assert process.wait(30) == -signal.Signals[name]
    eventually(lambda: not is_running(pid))


def test_a_killed_command_is_gone_when_its_launcher_is(tmp_path):
    (script := tmp_path / "wait.py").write_text(WAIT)
    with ForkedProcess([sys.executable, script], stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        process.kill()
        assert process.wait(30) == -signal.SIGKILL
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
