"""What a sandboxed server can reach, how it ends, and when it is not started."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import sandboxed
from sandboxed import DENIED, allowed, break_bubblewrap, evaluate, linux_only, probe, write
from trunkline.registry.loader import load_registry
from trunkline.registry.locations import key_path
from trunkline.sources.mcp import child
from trunkline.sources.mcp.sandbox import Sandbox
from trunkline_common.errors import UsageError
from workspace import chat, eventually

pytestmark = linux_only
home, mechanism = sandboxed.home, sandboxed.mechanism


def reading(path):
    return f"len(Path({str(path)!r}).read_bytes())"


def writing(path):
    return f"Path({str(path)!r}).write_text('x')"


def command_lines():
    lines = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            lines.append(os.fsdecode(file.read_bytes()))
    return "\n".join(lines)


async def error_of(space, entry, **keys):
    async with space.open({"p": entry}, **keys) as host:
        return (await host.servers())[0]["error"]


async def test_a_server_reaches_only_the_files_that_it_was_granted(space, home, mechanism):
    for path in ("my docs/a", "other/a", ".env"):
        write(space.folder / path)
    write(home / "notes/a"), write(home / ".npmrc")
    (space.folder / "my docs/link").symlink_to(space.folder / "other/a")
    granted = {
        "read": reading("my docs/a"),
        "read under ~": reading(home / "notes/a"),
        "system": reading("/etc/passwd"),
        "write in a new folder": writing("out/new/a"),
        "rename": "os.rename('out/new/a', 'out/new/b')",
        "mode of its own file": "os.chmod('out/new/b', 0o600)",
        "temporary": "tempfile.TemporaryFile().close()",
        "null": writing("/dev/null"),
    }
    refused = {
        "write to read": writing("my docs/a"),
        "delete": "os.remove('my docs/a')",
        "truncate": "os.truncate('my docs/a', 0)",
        "hard link": "os.link('my docs/a', 'out/new/link')",
        "symbolic link": reading("my docs/link"),
        "beside its script": reading("other/a"),
        "create in its working folder": writing("new"),
        "registry": reading("registry.yaml"),
        "home": reading(home / ".npmrc"),
        "create in home": writing(home / "new"),
    }
    if subprocess.run(["unshare", "--map-root-user", "true"]).returncode == 0:
        refused["mode"] = "os.chmod('my docs/a', 0o777)"
    sandbox = {"read": ["my docs", "~/notes"], "write": "out/new"}
    async with space.open({"p": probe(space, sandbox)}) as host:
        assert await allowed(host, granted | refused) == set(granted)
        assert await evaluate(host, "os.getcwd()") == str(space.folder)
    assert (space.folder / "out/new/b").read_text() == "x"


@pytest.mark.parametrize("store", [".trunkline/host.db", "data/host.db"])
async def test_a_readable_folder_leaves_out_the_hosts_own_files(space, home, mechanism, store):
    token = write(home / ".local/share/trunkline/oauth/token")
    own = [write(space.folder / ".env"), write(key_path()), token, "registry.yaml"]
    own += [store, f"{store}-wal", write(space.folder / ".trunkline/tickets.db"), "alias"]
    (space.folder / "alias").symlink_to(".env")
    granted = {
        "file": reading(write(space.folder / "a")),
        "beside the store": reading(write(space.folder / "data/a")),
        "home": reading(write(home / ".local/share/a")),
        "list": "os.listdir('.').index('a')",
        "its own state": writing(".trunkline/mine/a"),
    }
    entry = probe(space, {"read": [".", "~"], "write": ".trunkline/mine"})
    async with space.open({"p": entry}, store=store) as host:
        await host.calls()  # it creates the store
        refused = {str(path): reading(path) for path in own}
        assert all((space.folder / path).exists() for path in own)
        assert await allowed(host, granted | refused) == set(granted)
        write(space.folder / "edited").replace(space.folder / ".env")
        assert await evaluate(host, reading(".env")) == DENIED


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_must_be_granted_and_has_no_unix_sockets(space, mechanism, network):
    path, abstract = str(space.folder / "out/s"), f"\0trunkline-test-{os.getpid()}"
    (space.folder / "out").mkdir()
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(path)
        attempts = {
            "tcp": f"socket.create_connection(('localhost', {tcp.getsockname()[1]})).close()",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            "abstract": f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
            "unix": f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', {path!r})",
            "from a pair": f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {path!r})",
            "pair": "socket.socketpair()",
        }
        async with space.open({"p": probe(space, {"write": "out", "network": network})}) as host:
            expected = {"pair", "tcp", "udp"} if network else {"pair"}
            assert await allowed(host, attempts) == expected


async def test_a_server_cannot_reach_the_host_process_and_keeps_its_secrets(space, mechanism):
    secret, pid = f"secret-{os.urandom(8).hex()}", os.getpid()
    attempts = {
        "environment": reading(f"/proc/{pid}/environ"),
        "command line": reading(f"/proc/{pid}/cmdline"),
        "signal": f"os.kill({pid}, 0)",
        "limits": f"__import__('resource').prlimit({pid}, 0)",
    }
    async with space.open({"p": probe(space, env={"TOKEN": secret})}) as host:
        assert await allowed(host, attempts) == set()
        assert await evaluate(host, "os.environ['TOKEN'][::-1]") == secret[::-1]
        assert secret not in command_lines()
        status = await evaluate(host, "Path('/proc/self/status').read_text()")
        assert f"CapEff:\t{'0' * 16}" in status


def test_the_hosts_variables_stay_outside_on_the_gateways_event_loop(space, mechanism, monkeypatch):
    import uvloop

    async def variables():
        async with space.open({"p": probe(space)}) as host:
            # Under bubblewrap, the parent is a process of its own, inside the sandbox.
            parents = await evaluate(host, "Path(f'/proc/{os.getppid()}/environ').read_text()")
            return f"{await evaluate(host, 'list(os.environ)')} {parents}"

    monkeypatch.setenv("HOST_ONLY", "1")
    seen = uvloop.run(variables())
    assert "TMPDIR" in seen
    assert "HOST_ONLY" not in seen


def starting_a_daemon(marker):
    """Code that starts a process in a new session, which ignores SIGTERM."""
    command = ["/bin/sh", "-c", "trap '' TERM; sleep 100; :", marker]
    return f"subprocess.Popen({command}, start_new_session=True, stderr=subprocess.DEVNULL).pid"


async def test_a_stop_ends_all_processes_and_removes_the_temporary_folder(space, mechanism):
    marker = f"daemon-{os.urandom(8).hex()}"
    async with space.open({"p": probe(space)}) as host:
        await evaluate(host, starting_a_daemon(marker))
        temporary = Path(await evaluate(host, "tempfile.mkdtemp()"))
        await evaluate(host, f"{writing(temporary / 'a')}, os.chmod({str(temporary)!r}, 0)")
        assert marker in command_lines()
    assert not temporary.parent.exists()
    eventually(lambda: marker not in command_lines())


def test_the_same_happens_if_the_host_is_killed(space, mechanism):
    marker = f"daemon-{os.urandom(8).hex()}"
    space.configure({"p": probe(space, {"write": "out"})})
    report = "Path('out/a').write_text(tempfile.gettempdir()), os.rename('out/a', 'out/b')"
    code = f"{starting_a_daemon(marker)}, {report}, time.sleep(100)"
    host = space.start("route", stdin=subprocess.PIPE)
    host.stdin.write(json.dumps(chat(("p__eval", {"code": code}))).encode())
    host.stdin.close()
    eventually((space.folder / "out/b").exists)
    host.kill()
    temporary = Path((space.folder / "out/b").read_text())
    eventually(lambda: marker not in command_lines() and not temporary.exists())


async def test_a_server_gets_time_to_handle_sigterm(space, mechanism):
    entry = probe(space, {"write": "out"})
    with (space.folder / "probe.py").open("a") as script:
        script.write(
            "    def end(*_): time.sleep(0.3); Path('out/ended').touch(); sys.exit()\n"
            "    signal.signal(signal.SIGTERM, end)\n"
            "    time.sleep(100)\n"
        )
    async with space.open({"p": entry}) as host:
        await evaluate(host, "1")
    assert (space.folder / "out/ended").exists()


async def test_the_status_and_stderr_of_a_failed_server_are_reported(space, mechanism):
    entry = {"command": "sh", "args": ["-c", "echo no luck >&2; exit 3"], "sandbox": True}
    async with space.open({"p": entry}) as host:
        (row,) = await host.servers()
    assert "exited with status 3" in row["error"]
    assert row["error"].endswith("no luck")


@pytest.mark.parametrize(
    ("key", "path", "reason"),
    [
        ("read", "missing", "does not exist"),
        ("read", ".env", "Trunkline's own secrets"),
        ("read", ".trunkline/host.db", "Trunkline's own secrets"),
        ("read", "/proc", "cannot be granted"),
        ("read", "~no-such-user/a", "cannot be used"),
        ("write", ".", "registry.yaml, which a server must not change"),
        ("write", "~", "which a server must not change"),
        ("write", ".trunkline", "a folder inside it"),
        ("write", ".trunkline/cache/a", "Trunkline's own secrets"),
        ("write", "new.db", "may be meant as a file"),
        ("write", "old.db", "SQLite creates files beside it"),
        ("write", sys.prefix, "which a server must not change"),
    ],
)
async def test_a_bad_path_is_refused_with_its_line(space, home, key, path, reason):
    with closing(sqlite3.connect(space.folder / "old.db")) as database:
        database.execute("CREATE TABLE a (b)")
    error = await error_of(space, probe(space, {key: [path]}))
    line = space.registry.read_text().splitlines().index(f"      {key}:") + 2
    assert f"registry.yaml:{line}: servers.p.sandbox.{key}.0: " in error
    assert reason in error


async def test_a_link_that_a_server_could_have_made_is_not_a_grant(space, home):
    (space.folder / "out").mkdir()
    (space.folder / "out/docs").symlink_to(home)
    error = await error_of(space, probe(space, {"read": "out/docs", "write": "out"}))
    assert "a symbolic link that a sandboxed server can change" in error


async def test_a_link_that_a_server_could_have_made_is_not_an_installation(space, home):
    (space.folder / "out").mkdir()
    (space.folder / "out/server").symlink_to(write(home / "server", "#!/bin/sh", 0o755))
    error = await error_of(space, {"command": "out/server", "sandbox": {"write": "out"}})
    assert "Add the folder of its installation to `read`" in error


def test_an_empty_path_is_an_error(space):
    space.configure({"p": probe(space, {"read": ["${NO_SUCH_VARIABLE:-}"]})})
    with pytest.raises(
        UsageError, match=r"registry.yaml:\d+: servers.p.sandbox.read: has an empty"
    ):
        load_registry(space.registry)


async def test_with_no_mechanism_the_server_is_down_and_never_runs(space, home, monkeypatch):
    from trunkline.sources.mcp.sandbox import landlock_launcher

    break_bubblewrap(space.folder / "bin", monkeypatch)
    monkeypatch.setattr(landlock_launcher, "landlock_version", lambda: 4)
    entry = {"command": "touch", "args": ["ran"], "sandbox": True}
    error = await error_of(space, entry)
    for part in ("registry.yaml:6", "no namespaces", "version 4 of Landlock", "Install bubblewrap"):
        assert part in error
    monkeypatch.setattr(child, "sys", SimpleNamespace(platform="darwin"))
    assert "works only on Linux" in await error_of(space, entry)
    assert not (space.folder / "ran").exists()


def test_equal_settings_give_equal_sandboxes(space):
    def sandbox(settings):
        space.configure({"p": probe(space, settings)})
        registry = load_registry(space.registry)
        return Sandbox.of(registry.settings.servers["p"], registry)

    assert sandbox(True) == sandbox({"network": False}) != sandbox({"read": "~no-such-user"})
    assert sandbox(False) is None
