"""Starts our commands by forking a process that has imported their modules, which saves a second.

Each command is still a process of its own, with its own arguments, folder, environment, streams
and exit status. The caller's child is tests/fork_launcher.py, so the command has another process
id. All forks share one hash seed. To test how a command starts or what it imports, do not fork it.

Commands start plainly on macOS and Windows, and when TEST_PLAIN_STARTS is set.
"""

import gc
import io
import marshal
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

LAUNCHER = Path(__file__).with_name("fork_launcher.py")
BIN = Path(sys.executable).parent
PRELOADED = (
    "alembic.migration",
    "alembic.operations",
    "alembic.script",
    "sqlalchemy.dialects.sqlite",
    "trunkline.agent.runs",
    "trunkline.cli",
    "trunkline.gateway.server",
    "trunkline.host",
    "trunkline.runtime.configuration",
    "trunkline.store.transaction",
    "trunkline_common.server_kit.sdk_server",
    *(
        f"trunkline_{server}.{module}"
        for server in ("files", "knowledge", "suppliers", "tickets")
        for module in ("cli", "server")
    ),
)
# Python or a preloaded module reads these only once. A command that changes one starts plainly.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "OTEL_", "PYDANTIC_", "TYPER_")
MAX_REQUEST_BYTES = 1 << 20

_address = None


def forked(*command):
    """The command line that forks `python -m MODULE ...`, `python SCRIPT ...` or `SCRIPT ...`."""
    launcher = [sys.executable, "-I", "-S", LAUNCHER, _address] if _address else []
    return [str(word) for word in (*launcher, *command)]


class ForkedProcess(subprocess.Popen):
    """A forked command. After `kill` and `wait`, the command is gone and not only its launcher."""

    def __init__(self, command, **options):
        super().__init__(forked(*command), **options)
        self._has_launcher = _address is not None

    def send_signal(self, sig):
        is_relayed_kill = self._has_launcher and sig == signal.SIGKILL
        super().send_signal(signal.SIGUSR1 if is_relayed_kill else sig)


@contextmanager
def fork_server():
    """Within this, `forked` works, and hosts fork those of our servers that have no sandbox."""
    if os.environ.get("TEST_PLAIN_STARTS") or not _can_watch_processes():
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/socket"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(address)
            listener.listen()
            server = subprocess.Popen(
                [sys.executable, "-P", __file__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        with server:
            _use(address)
            try:
                yield
            finally:
                _use(None)


def _can_watch_processes():
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):  # only Linux has this, from 5.3
        return False
    return True


def _use(address):
    from trunkline.sources.mcp.process_group import ProcessGroup

    global _address
    _address = address
    start_plainly = getattr(ProcessGroup.start, "plainly", ProcessGroup.start)

    async def start(self, protocol, command, *rest):
        program = Path(command[0])
        if program.parent == BIN and program.name.startswith("trunkline-"):
            command = forked(*command)
        await start_plainly(self, protocol, command, *rest)

    start.plainly = start_plainly
    ProcessGroup.start = start


def _serve(listener):
    """Return a request in a new process for each launcher. The server ends when its stdin does."""
    is_loaded = False
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        if not is_loaded:  # only now, because many runs of a few tests start no command
            _preload(listener.getsockname())
            is_loaded = True
        with listener.accept()[0] as launcher:
            if os.fork() == 0:
                listener.close()
                return _fork_command(launcher)
        _reap_children()
    _reap_children()
    os._exit(0)


def _reap_children():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _preload(address):
    gc.disable()
    for module in PRELOADED:
        import_module(module)
    _use(address)
    gc.freeze()
    gc.enable()


def _fork_command(launcher):
    """Return the request in the command's process. Its parent stays to watch it."""
    request, streams, _, _ = socket.recv_fds(launcher, MAX_REQUEST_BYTES, 3)
    if not request:
        os._exit(0)
    command, folder, environment = marshal.loads(request)
    if _needs_a_plain_start(environment):
        os._exit(0)
    if (pid := os.fork()) == 0:
        return command, folder, environment, streams
    try:
        for stream in streams:
            os.close(stream)
        _watch(pid, launcher)
    finally:
        os._exit(0)


def _needs_a_plain_start(environment):
    ours = {"LC_CTYPE": "C.UTF-8", "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
    return sys.getfilesystemencoding() != "utf-8" or any(
        name.startswith(READ_AT_START) and value not in (os.environ.get(name), ours.get(name))
        for name, value in environment.items()
    )


def _watch(pid, launcher):
    """Give the command the launcher's signals, and the launcher the command's exit status."""
    ended = os.pidfd_open(pid)
    with suppress(ConnectionError):
        launcher.send(b"started")
        while ended not in select.select([ended, launcher], [], [])[0]:
            if not (number := launcher.recv(1)):
                break
            os.kill(pid, number[0])
    os.kill(pid, signal.SIGKILL)  # if the launcher was killed
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    launcher.send(str(status).encode())


def _run(command, folder, environment, streams):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = sys.__stdin__ = _reopen(sys.stdin, "rb")
    sys.stdout = sys.__stdout__ = _reopen(sys.stdout, "wb")
    sys.stderr = sys.__stderr__ = _reopen(sys.stderr, "wb")
    words = list(command[1:] if command[0] == sys.executable else command)
    if words[0] == "-m":
        sys.argv = words[1:]
        sys.path.insert(0, folder)
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        sys.path.insert(0, str(Path(words[0]).parent))
        runpy.run_path(words[0], run_name="__main__")


def _reopen(stream, mode):
    """A standard stream, buffered as Python would buffer it at its start."""
    number = stream.fileno()
    is_unbuffered = mode == "wb" and "PYTHONUNBUFFERED" in os.environ
    file = open(number, mode, 0 if is_unbuffered else -1, closefd=False)  # noqa: SIM115
    is_by_line = not is_unbuffered and (number == 2 or file.isatty())
    return io.TextIOWrapper(file, "utf-8", stream.errors, "\n", is_by_line, is_unbuffered)


if __name__ == "__main__":
    _run(*_serve(socket.socket(fileno=int(sys.argv[1]))))
