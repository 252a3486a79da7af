import io
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from trunkline_common.command import new_app, run
from trunkline_common.errors import TrunklineError, UsageError


def run_raising(error, monkeypatch):
    app = new_app("A test.")

    @app.command()
    def go():
        raise error

    monkeypatch.setattr(sys, "argv", ["test", "go"])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    run(app)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (TrunklineError("no \x1b[2J"), 1, "Error: no \\x1b[2J\n"),
        (ExceptionGroup("", [ExceptionGroup("", [UsageError("flag")])]), 2, "Error: flag\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_an_expected_error_is_one_message_and_a_status(error, status, message, monkeypatch, capsys):
    with pytest.raises(SystemExit) as raised:
        run_raising(error, monkeypatch)
    assert (raised.value.code, capsys.readouterr().err) == (status, message)


def test_a_propagator_that_is_not_installed_is_left_out(monkeypatch):
    monkeypatch.setenv("OTEL_PROPAGATORS", "tracecontext, baggage,not-installed")
    with pytest.raises(SystemExit):
        run_raising(KeyboardInterrupt(), monkeypatch)
    assert os.environ["OTEL_PROPAGATORS"] == "tracecontext,baggage"


def test_on_windows_a_pipe_carries_utf8(monkeypatch):
    streams = {name: io.TextIOWrapper(io.BytesIO(), "cp1252") for name in ("stdin", "stdout")}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.delenv("PYTHONIOENCODING", raising=False)
        for name, value in (streams | {"platform": "win32"}).items():
            patch.setattr(sys, name, value)
        run_raising(KeyboardInterrupt(), patch)
    assert [stream.encoding for stream in streams.values()] == ["utf-8", "utf-8"]


def test_a_bug_keeps_its_traceback(monkeypatch):
    with pytest.raises(KeyError):
        run_raising(KeyError("bug"), monkeypatch)


def test_a_closed_pipe_is_quiet():
    script = """
from trunkline_common.command import new_app, run
app = new_app("A test.")
app.command("go")(lambda: print("buffered"))
run(app)
"""
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        command = [sys.executable, "-c", script, "go"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("closed", ["<&-", ">&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("words", ["trunkline serve", "trunkline-files serve ."])
def test_a_server_with_a_closed_standard_stream_ends_quietly(words, closed, tmp_path):
    (tmp_path / "registry.yaml").write_text("servers: {}")
    line = f"{shlex.quote(str(Path(sys.executable).parent))}/{words} {closed}"
    done = subprocess.run(
        ["sh", "-c", f"exec {line}"], cwd=tmp_path, input=b"", capture_output=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, b"")
