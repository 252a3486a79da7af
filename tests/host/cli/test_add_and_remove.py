import asyncio
import json
import os
import pty
import subprocess
import sys

import pytest
import yaml

from fork_server import forked
from oauth_provider import browse

KEY = "sk-Zx81Qp0LmN4vB7tYw2Ke"
NOTE = "# Keep this note.\nservers: {}\n"


def command_of(space, script=None):
    entry = space.stdio(script)
    return ["--", entry["command"], *entry["args"]]


def servers(space):
    return yaml.safe_load(space.registry.read_text())["servers"]


async def at_a_terminal(space, *words, answers):
    """Its status and all that it showed. The user answers, and opens any address that it prints."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = space.spawn(*forked(sys.executable, "-m", "trunkline", *words), **streams)
    os.close(theirs)
    shown, unread, answers = "", "", list(answers)
    try:
        async with asyncio.timeout(120):
            while True:
                text = (await asyncio.to_thread(os.read, ours, 4096)).decode(errors="replace")
                shown, unread = shown + text, unread + text
                if unread.endswith("[y/N] "):
                    os.write(ours, answers.pop(0).encode() + b"\n")
                    unread = ""
                elif "/authorize?" in unread and unread.endswith("\n"):
                    await browse(next(word for word in unread.split() if "/authorize?" in word))
                    unread = ""
    except TimeoutError:
        raise
    except OSError:  # the command has closed its terminal
        assert not answers, shown
        return await asyncio.to_thread(process.wait, 60), shown
    finally:
        process.kill()
        os.close(ours)


def test_a_first_server_makes_a_registry_and_leaves_no_state(space):
    tools = [{"name": "look", "annotations": {"readOnlyHint": True}}, {"name": "do"}, {}]
    done = space.run(
        "add", "u", "--only", "l*", "--only", "do", *command_of(space, {"tools": tools})
    )
    assert [line.split() for line in done.stdout.splitlines()[1:]] == [
        ["u__look", "read"],
        ["u__do", "write", "(assumed)"],
    ]
    assert "which is new" in done.stderr and "it has no name" in done.stderr
    assert [path.name for path in (space.folder / ".trunkline").iterdir()] == ["edits"]
    assert [tool["name"] for tool in space.json("tools", "--json")] == ["u__look", "u__do"]
    assert "has a server u already" in space.run("add", "u", "--", "x", status=2).stderr


def test_a_server_that_fails_is_added_only_by_force(space):
    space.registry.write_text(NOTE)
    failing = ["--", sys.executable, "-c", "import os; exit('bad key ' + os.environ['API_KEY'])"]
    said = space.run("add", "u", "--env", f"API_KEY={KEY}", *failing, status=1).stderr
    assert "bad key ***" in said and "--force" in said
    assert space.registry.read_text() == NOTE
    assert [path.name for path in space.folder.iterdir()] == ["registry.yaml"]
    said = space.run("add", "u", "--force", "--", "x", "${NOT_SET_HERE}").stderr
    assert "NOT_SET_HERE is not set" in said and list(servers(space)) == ["u"]
    assert "k3y" not in space.run("add", "v", "--force", "--env", "API_KEY=k3y", *failing).stderr
    assert set(space.run("logs", "v").stdout.splitlines()) == {"bad key ***"}
    assert "Put `--`" in space.run("add", "w", "npx", "-y", "x", status=2).stderr


def test_words_stay_text_and_paths_work_from_another_folder(space, monkeypatch):
    monkeypatch.setenv("GIVEN", "value")
    (space.folder / "server.py").write_text(
        "import json, runpy, sys\n"
        "open('words.json', 'w').write(json.dumps(sys.argv[1:]))\n"
        f"sys.argv = {space.stdio()['args'][1:]!r}\n"
        "runpy.run_path(sys.argv[0])\n"
    )
    words = ["3.10", "007", "on", "a: b", "#x", "", "--registry", "--", "--help"]
    flag = ["--registry", "config/registry.yaml"]
    space.run("add", "u", *flag, "--", sys.executable, "server.py", *words, "${GIVEN}", "$${X}")
    (space.folder / "words.json").unlink()
    space.run("doctor", *flag)
    assert json.loads((space.folder / "words.json").read_text()) == [*words, "value", "${X}"]


def test_a_credential_goes_to_a_private_file_that_git_ignores(space):
    subprocess.run(["git", "init", "-q"], cwd=space.folder, check=True)
    url, header = space.http({"token": f"Bearer {KEY}"})["url"], f"Authorization: Bearer {KEY}"
    done = space.run("add", "crm", url, "--header", header)
    assert KEY not in done.stdout + done.stderr + space.registry.read_text()
    assert (space.folder / ".env").stat().st_mode & 0o077 == 0
    assert (space.folder / ".gitignore").read_text() == "/.env\n"
    assert "trusted" not in servers(space)["crm"] and " read" not in done.stdout
    space.run("doctor", "crm")

    subprocess.run(["git", "add", "-f", ".env"], cwd=space.folder, check=True)
    assert "git tracks" in space.run("add", "two", url, "-H", header, status=2).stderr
    done = space.run("add", "two", url, "-H", header, "--inline-credentials", "--trust")
    assert "holds a credential" in done.stderr and servers(space)["two"]["trusted"]
    assert "TRUNKLINE_CRM_AUTHORIZATION" in space.run("remove", "crm").stderr


def test_a_personal_server_is_tried_with_the_users_own_secret(space):
    url = space.http({"token": KEY})["url"]
    header = ["-H", "Authorization: ${{ secrets.crm }}"]
    assert "secrets set crm" in space.run("add", "one", url, *header).stderr
    space.run("secrets", "set", "crm", stdin=KEY)
    assert "two__say" in space.run("add", "two", url, *header).stdout


def test_commands_that_run_together_lose_no_entry(space):
    space.registry.write_text(NOTE)
    words = [sys.executable, "-m", "trunkline", "add"]
    names = ["a", "b", "c", "c"]
    running = [space.spawn(*forked(*words, name, *command_of(space))) for name in names]
    assert sorted(process.wait(120) for process in running) == [0, 0, 0, 2]
    assert sorted(servers(space)) == ["a", "b", "c"]


def test_python_files_and_openapi_documents_are_added(space):
    (space.folder / "shop.py").write_text(
        "import trunkline\n@trunkline.tool(effect='read')\ndef find(number: int) -> str: ...\n"
    )
    operation = {"operationId": "drop", "responses": {"200": {"description": "Done."}}}
    document = {"openapi": "3.1.0", "info": {"title": "a", "version": "1"}}
    (space.folder / "a.json").write_text(
        json.dumps(document | {"paths": {"/a": {"delete": operation}}})
    )
    url = space.http()["url"]
    assert "shop__find" in space.run("add", "shop", "shop.py").stdout
    assert "destructive" in space.run("add", "api", "a.json", "--url", url).stdout
    assert servers(space) == {
        "shop": {"python": "shop.py"},
        "api": {"openapi": "a.json", "url": url},
    }
    assert "missing.py" in space.run("add", "gone", "missing.py", status=1).stderr


@pytest.mark.parametrize(("answer", "trusted"), [("y", True), ("", None)])
async def test_a_terminal_is_asked_about_trust(space, answer, trusted):
    status, shown = await at_a_terminal(space, "add", "u", space.http()["url"], answers=[answer])
    assert (status, servers(space)["u"].get("trusted")) == (0, trusted)
    assert "only read: say, inspect" in shown and ("(assumed)" in shown) == (not trusted)


@pytest.fixture
def protected_url(provider):
    return f"{provider.origin}/mcp"


async def test_a_401_offers_a_sign_in(space, protected_url):
    status, shown = await at_a_terminal(space, "add", "crm", protected_url, answers=["n"])
    assert (status, space.registry.exists()) == (1, False), shown
    status, shown = await at_a_terminal(space, "add", "crm", protected_url, answers=["y", "n"])
    assert (status, "crm__pay" in shown) == (0, True), shown
    assert servers(space) == {"crm": {"url": protected_url, "oauth": True}}
    await asyncio.to_thread(space.run, "doctor")


async def test_a_401_with_no_terminal_names_the_next_step(space, protected_url):
    done = await asyncio.to_thread(space.run, "add", "crm", protected_url, status=1)
    assert "--oauth" in done.stderr and not space.registry.exists()
    done = await asyncio.to_thread(space.run, "add", "crm", protected_url, "--oauth")
    assert "`trunkline login crm`" in done.stderr and servers(space)["crm"]["oauth"]


def test_remove_names_what_still_refers_to_the_server_and_keeps_a_private_copy(space):
    space.configure(
        {"u": space.stdio(), "up": space.stdio()},
        rules=[{"tools": ["u__pay", "up__pay"], "require": "true"}],
        principals={"clerk": {"scopes": ["u:read", "up:read", "*:read"], "deny": ["u__*"]}},
    )
    before = space.registry.read_text()
    assert "Did you mean `up`?" in space.run("remove", "upp", status=2).stderr
    said = space.run("remove", "u").stderr
    assert [line.split(": ", 1)[1] for line in said.splitlines() if line.startswith("  ")] == [
        "rules.0.tools: u__pay",
        "principals.clerk.deny: u__*",
        "principals.clerk.scopes: u:read",
    ]
    [backup] = (space.folder / ".trunkline" / "edits").glob("before-*")
    assert (backup.read_text(), backup.stat().st_mode & 0o077) == (before, 0)


def test_a_server_from_an_ide_is_neither_added_again_nor_removed(space):
    ide = dict.fromkeys(("plain", "limited", "hidden"), space.stdio())
    (space.folder / "ide.json").write_text(json.dumps({"mcpServers": ide}))
    space.configure({"limited": {"only": ["say"]}, "hidden": space.stdio()}, include=["ide.json"])
    before = space.registry.read_text()
    assert "ide.json" in space.run("add", "plain", "--", "x", status=2).stderr
    for name in ("plain", "limited"):
        assert f"skip: [{name}]" in space.run("remove", name, status=2).stderr
    assert space.registry.read_text() == before
    assert "still served" in space.run("remove", "hidden").stderr


def test_a_moved_server_is_explained(space, monkeypatch):
    monkeypatch.setenv("HOME", str(space.folder / "home"))
    (space.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"old": space.stdio()}}))
    space.configure({})
    space.run("install", "cursor", "--config", "mcp.json", "--move")
    assert "`trunkline uninstall cursor`" in space.run("remove", "old", status=2).stderr
