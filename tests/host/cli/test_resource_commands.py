"""The commands `resources`, `prompts` and `ask --prompt`."""

import asyncio
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from library_server import MEMO, PICTURE, library_servers
from scripted_model import ScriptedModel, says


@pytest.fixture
async def run(space):
    """The servers are on this event loop, so a command runs in a thread."""
    async with library_servers() as servers:
        space.defaults["servers"] = {"a": servers["a"]}
        space.configure(approve=["a__secret"], principals={"nobody": {"scopes": []}})
        yield lambda *words, **options: asyncio.to_thread(space.run, *words, **options)


async def test_resources_are_listed_read_and_saved(space, run):
    listed = await run("resources", "list")
    assert "a://memo" in listed.stdout and "a://pages/{id}" in listed.stderr
    assert "a://pages/{id}" in (await run("resources", "templates")).stdout
    assert (await run("resources", "list", "--as", "nobody", "--json")).stdout.strip() == "[]"
    assert (await run("resources", "read", "a://memo")).stdout == MEMO + "\n"
    assert "not shown" in (await run("resources", "read", "a://picture")).stdout
    await run("resources", "read", "a://picture", "--output", "saved.png")
    assert (space.folder / "saved.png").read_bytes() == PICTURE
    waiting = await run("resources", "read", "a://secret", status=3)
    assert not waiting.stdout and "trunkline approvals approve apr_" in waiting.stderr


async def test_a_servers_text_cannot_control_the_terminal(space, run):
    ours, theirs = pty.openpty()
    process = space.start("resources", "read", "a://trap", stdin=subprocess.DEVNULL, stdout=theirs)
    os.close(theirs)
    assert await asyncio.to_thread(process.wait, 120) == 0
    printed = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            printed += chunk
    assert b"Ignore all" in printed and b"\x1b" not in printed


async def test_a_prompt_is_listed_printed_and_asked(space, run):
    assert "a__greet     who" in (await run("prompts", "list")).stdout
    dialogue = await run("prompts", "get", "a__dialogue")
    assert dialogue.stdout == "user: Hello?\n\nassistant: Hello.\n"
    with ScriptedModel(main=[says("Hello, Ann.")]) as model:
        space.configure(models=model.settings(), principals={"nobody": {"scopes": []}})
        asking = ("ask", "--prompt", "a__greet", "who=Ann")
        assert "PERMISSION_DENIED" in (await run(*asking, "--as", "nobody", status=1)).stderr
        assert (await run(*asking)).stdout == "Hello, Ann.\n"
    [request] = model.sent()
    assert request.messages[0].text == "Greet Ann."
