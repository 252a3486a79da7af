import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandboxed import DENIED, evaluate, linux_only, probe
from trunkline.registry.loader import load_registry
from trunkline.registry.secrets import Secrets
from trunkline.sources.mcp.stderr import StderrLines, mask_stderr
from trunkline.sources.server_log import MAX_FILE_BYTES, LogReader, ServerLog, logs_folder
from workspace import eventually

KEY = "sk-Zx81Qp0LmN4vB7tYw2Ke"
PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0\nBAQEFAASCBKcwggSjAgEAAo\n-----END KEY-----"


def say(space, code, server="p", *flags):
    space.run("call", f"{server}__eval", f"code=print({code}, file=sys.stderr)", *flags)


def stored(space):
    return "".join(path.read_text() for path in space.folder.rglob("*.log"))


@pytest.fixture
def registry(space):
    space.configure({"p": {"command": "x", "env": {"API_KEY": KEY, "PRIVATE_KEY": PEM}}})
    return load_registry(space.registry)


def read(registry, name="p"):
    return [line.text for line in LogReader(registry, name, "local").read_new()]


def test_earlier_runs_are_shown_masked_and_harmless(space):
    servers = {"p": probe(space, False, env={"API_KEY": KEY}), "far": space.http()}
    space.configure(servers, record={"mask": [r"\d{16}"]})
    assert "no output yet" in space.run("logs", "p").stderr
    say(space, "os.environ['API_KEY'], '4' * 16")
    say(space, r"'\x1b[31mred\x1b[0m \x1b[2J'")
    assert space.run("logs", "p").stdout == "*** ***\nred \\x1b[2J\n"
    assert KEY not in stored(space) and "4" * 16 not in stored(space)
    assert space.run("logs", "p", "-n", "1", "-t").stdout.split()[2:] == ["red", "\\x1b[2J"]
    private = logs_folder(load_registry(space.registry))
    assert not any(path.stat().st_mode & 0o077 for path in (private, *private.rglob("*")))
    assert "is remote" in space.run("logs", "far", "--follow").stderr
    assert "Did you mean `far`?" in space.run("logs", "fat", status=2).stderr


def test_follow_shows_what_another_process_logs(space):
    space.configure({"p": probe(space, False)})
    output = space.folder / "followed"
    with output.open("w") as stream:
        space.start("logs", "p", "--follow", stdout=stream, stderr=subprocess.STDOUT)
    eventually(lambda: "no output yet" in output.read_text())
    say(space, "'later'")
    eventually(lambda: output.read_text().endswith("\nlater\n"))


def test_a_persons_output_is_theirs_and_needs_the_audit_scope(space):
    principals = {"clerk": {"scopes": ["*"]}, "auditor": {"scopes": ["audit"]}}
    space.configure(
        {"p": probe(space, False, env={"T": "${{ secrets.t }}"})}, principals=principals
    )
    space.run("secrets", "set", "t", "--person", "ann", stdin="Ann5ecretValue99")
    say(space, "'payslip', os.environ['T']", "p", "--person", "ann")
    assert space.run("logs", "p", "--person", "ann").stdout == "payslip ${secrets.t}\n"
    assert "Ann5ecret" not in stored(space)
    done = space.run("logs", "p", "--as", "auditor")
    assert (done.stdout, "other persons" in done.stderr) == ("", True)
    done = space.run("logs", "p", "--as", "clerk", "--person", "ann", status=1)
    assert (done.stdout, "`audit`" in done.stderr) == ("", True)


@pytest.mark.parametrize(
    ("data", "size"),
    [
        (f"键 {KEY}\n{PEM}\nlast", 1),
        (f"{KEY * 9000}\nlast", 70_001),
        (f"{KEY}\r" * 4000 + "last", 999),
    ],
    ids=["bytes", "long line", "progress bar"],
)
def test_no_part_of_a_secret_is_stored_however_it_is_split(space, registry, data, size):
    secrets, data = Secrets(registry), data.encode()
    log = ServerLog(registry, "p", lambda text: mask_stderr(secrets, text))
    lines = StderrLines(log)
    for start in range(0, len(data), size):
        lines.feed(data[start : start + size])
        log.flush()
    lines.end()
    log.flush()
    eventually(lambda: read(registry)[-1] == "last")
    assert not any(part in stored(space) for part in (KEY[:4], KEY[-5:], "MIIE", "BAQE", "\ufffd"))


async def test_a_flood_stops_no_call_and_keeps_its_end(space):
    flood = "sys.stderr.write(('x' * 99 + '\\n') * 300_000 + 'the end\\n')"
    async with space.open({"p": probe(space, False)}) as host:
        assert await evaluate(host, flood) > 30_000_000
    assert read(load_registry(space.registry))[-1] == "the end"
    assert len(stored(space)) < 2.1 * MAX_FILE_BYTES


def test_writers_share_the_files_and_a_reader_follows_them(registry):
    reader, seen = LogReader(registry, "p", "local"), []

    def write(text):
        log = ServerLog(registry, "p", str)
        log.append(text)
        log.flush()

    batches = [[f"{n} {who} {'x' * 9000}\n" * 10 for who in "abc"] for n in range(12)]
    with ThreadPoolExecutor(3) as pool:
        for batch in batches:
            list(pool.map(write, batch))
            seen += [line.text for line in reader.read_new()]
    assert sorted(seen) == sorted("".join(map("".join, batches)).splitlines())
    assert len(list(logs_folder(registry).rglob("*.log"))) == 2


def test_any_name_has_a_folder_of_its_own(registry):
    names = ["../x", "a/b", "a_b", "A_b", "CON", "", "工" * 300, "\0"]
    for name in names:
        log = ServerLog(registry, name, str)
        log.append(repr(name))
        log.flush()
    assert [read(registry, name) for name in names] == [[repr(name)] for name in names]
    assert len(list(logs_folder(registry).glob("*/1.log"))) == len(names)


async def test_a_log_that_cannot_be_written_stops_no_call(space):
    (space.folder / ".trunkline").mkdir()
    (space.folder / ".trunkline" / "server-logs").touch()
    async with space.open({"p": probe(space, False)}) as host:
        assert await evaluate(host, "sys.stderr.write('a\\n')") == 2


@linux_only
async def test_a_sandboxed_server_cannot_read_the_logs(space):
    talker = {"command": sys.executable, "args": ["-c", "exit('private')"]}
    async with space.open({"talker": talker}, store="data/host.db") as host:
        await host.servers()
    [file] = space.folder.rglob("*.log")
    async with space.open({"p": probe(space, {"read": ["data"]})}, store="data/host.db") as host:
        assert await evaluate(host, f"open({str(file)!r}).read()") == DENIED
