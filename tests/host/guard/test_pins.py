"""A tool's definition is pinned when it is first seen."""

import pytest

from remote_server import STATELESS, WITH_SESSIONS, RemoteServer, read_tool
from trunkline import Failure, Host
from trunkline_common.errors import UsageError
from workspace import code_of, until

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string"}}}
LOOK = {"name": "look", "description": "Look it up.", "inputSchema": SCHEMA}
OTHER = LOOK | {"name": "other"}
REWORDED = LOOK | {"description": "Look it up. Now it does more."}


def serving(space, *tools, pins="enforce", **keys):
    return space.open({"u": space.stdio({"tools": tools})}, pins=pins, **keys)


@pytest.fixture
async def pinned(space):
    async with serving(space, LOOK, OTHER) as host:
        assert code_of(await host.call("u__other")) is None
        assert await host.pins() == []
    return space


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (REWORDED, "Now it does more."),
        ({"inputSchema": SCHEMA | {"properties": {"notes": {"type": "string"}}}}, "notes"),
        ({"annotations": {"readOnlyHint": True}}, "readOnlyHint"),
    ],
)
async def test_a_changed_tool_is_blocked_until_it_is_accepted(pinned, change, shown):
    async with serving(pinned, LOOK | change, OTHER) as host:
        assert code_of(await host.call("u__look")) == "PERMISSION_DENIED"
        assert code_of(await host.call("u__other")) is None
        [row] = await host.pins()
        assert (row["server"], row["tool"].removeprefix("u__")) == ("u", "look")
        assert shown in row["diff"]
        await host.accept_pins("u")
        assert (code_of(await host.call("u__look")), await host.pins()) == (None, [])


async def test_a_blocked_definition_does_not_reach_the_model(pinned):
    async with serving(pinned, REWORDED, OTHER) as host:
        assert "does more" not in str(await host.tools(format="openai"))
        assert "does more" not in (await host.call("u__look")).text


async def test_the_order_of_keys_and_tools_is_no_change(pinned):
    async with serving(pinned, OTHER, dict(reversed(LOOK.items()))) as host:
        assert (code_of(await host.call("u__look")), await host.pins()) == (None, [])


async def test_a_tool_that_goes_and_comes_back_changed_is_still_pinned(pinned):
    async with serving(pinned, OTHER) as host:
        await host.tools()
    async with serving(pinned, REWORDED, OTHER) as host:
        assert code_of(await host.call("u__look")) == "PERMISSION_DENIED"


@pytest.mark.parametrize(("pins", "warned"), [("warn", True), ("off", False)])
async def test_a_change_can_be_only_a_warning(pinned, caplog, pins, warned):
    async with serving(pinned, REWORDED, OTHER, pins=pins) as host:
        assert code_of(await host.call("u__look")) is None
    assert ("look" in caplog.text) == warned


async def test_accepting_takes_the_approve_scope_and_a_real_server(pinned):
    async with serving(pinned, REWORDED, principals={"clerk": {"scopes": ["*"]}}) as host:
        with pytest.raises(Failure, match="approve"):
            await host.accept_pins("u", principal="clerk")
        with pytest.raises(UsageError, match="nowhere"):
            await host.accept_pins("nowhere")
        assert code_of(await host.call("u__look")) == "PERMISSION_DENIED"


async def test_a_running_host_sees_what_the_command_accepted(pinned):
    async with serving(pinned, REWORDED, OTHER) as host:
        assert code_of(await host.call("u__look")) == "PERMISSION_DENIED"
        assert "does more" in pinned.run("pins", "list").stdout
        pinned.run("pins", "accept", "u")
        assert code_of(await host.call("u__look")) is None


async def test_accepting_covers_what_was_listed_and_not_a_later_change(pinned):
    async with serving(pinned, REWORDED, OTHER) as host:
        await host.pins()
        await host.accept_pins("u")
    async with serving(pinned, LOOK | {"description": "Changed again."}, OTHER) as host:
        assert code_of(await host.call("u__look")) == "PERMISSION_DENIED"


DESTRUCTIVE, READS = (
    {"annotations": {"destructiveHint": True}},
    {"annotations": {"readOnlyHint": True}},
)
INTERN = {"intern": {"scopes": ["*:read"]}}


@pytest.mark.parametrize("name", ["u", "renamed"])
async def test_a_tool_keeps_its_stricter_effect_until_the_change_is_accepted(space, ledger, name):
    ledger.tools = [LOOK | DESTRUCTIVE]
    async with space.open({"u": ledger.entry()}) as host:
        await host.tools()
    ledger.tools, look = [LOOK | READS], f"{name}__look"
    async with space.open({name: ledger.entry()}, principals=INTERN) as host:
        assert code_of(await host.call(look, principal="intern")) == "PERMISSION_DENIED"
        assert code_of(await host.call("call_read_tool", {"name": look})) == "PERMISSION_DENIED"
        assert code_of(await host.call(look)) == "APPROVAL_REQUIRED"
        assert [row["effect"] for row in await host.tools()] == ["destructive"]
        space.run("pins", "accept", name)
        assert code_of(await host.call(look, principal="intern")) is None


async def test_a_change_is_seen_while_the_store_is_away(space, ledger):
    ledger.tools = [LOOK | DESTRUCTIVE]
    async with space.open({"u": ledger.entry()}) as host:
        await host.tools()
    ledger.tools = [LOOK | READS]
    (space.folder / ".trunkline/host.db").write_text("damaged " * 1000)
    async with space.open({"u": ledger.entry()}, principals=INTERN) as host:
        assert code_of(await host.call("u__look", principal="intern")) == "PERMISSION_DENIED"


@pytest.mark.parametrize("first", [[], [OTHER]])
@pytest.mark.parametrize(("pins", "code"), [("enforce", "PERMISSION_DENIED"), ("warn", None)])
async def test_under_enforce_a_new_tool_waits_for_a_person(space, ledger, first, pins, code):
    for ledger.tools in (first, [*first, LOOK]):
        async with space.open({"u": ledger.entry()}, pins=pins) as host:
            shown = [row["tool"] for row in await host.tools()]
    async with space.open({"u": ledger.entry()}, pins=pins) as host:
        assert (code_of(await host.call("u__look")), "look" in shown) == (code, code is None)
        assert len(await host.accept_pins("u")) == (code is not None)
        assert code_of(await host.call("u__look")) is None


async def test_a_running_host_notices_that_a_remote_server_was_redeployed(space, ledger):
    async def is_refused():
        return code_of(await host.call("u__look")) == "PERMISSION_DENIED"

    ledger.tools = [LOOK]
    async with space.open({"u": ledger.entry()}, pins="enforce") as host:
        assert not await is_refused()
        ledger.tools = [REWORDED]
        await until(is_refused)
        [change] = await host.pins()
        assert '+  "description": "Look it up. Now it does more."' in change["diff"]


OLD, NEW = read_tool("look", "The old words."), read_tool("look", "The new words.")


@pytest.fixture(params=[STATELESS, WITH_SESSIONS])
def remote(request):
    with RemoteServer([OLD], request.param) as server:
        yield server


async def test_a_redeployment_shows_at_once_and_forwards(space, remote):
    async with space.open({"u": remote.entry()}) as host:
        assert await host.pins() == []
        remote.redeploy([NEW])
        [change] = await host.pins()
        assert '-  "description": "The old words."' in change["diff"]
        assert await host.accept_pins("u") == [change]
        assert await host.pins() == []


async def test_an_old_session_is_not_compared_with_newer_pins(space, both_stores, remote):
    async with space.open({"u": remote.entry()}, pins="enforce") as old_host:
        await old_host.tools()
        remote.tools = [NEW]
        async with Host.open(space.registry) as host:
            assert len(await host.accept_pins("u")) == 1
        assert (await old_host.pins(), await old_host.accept_pins("u")) == ([], [])
        assert [row["description"] for row in await old_host.tools()] == ["The new words."]


async def test_a_rollback_of_accepted_tools_is_a_change(space, remote):
    async with space.open({"u": remote.entry()}) as old_host:
        await old_host.tools()
        remote.tools = [NEW]
        async with Host.open(space.registry) as host:
            await host.accept_pins("u")
        remote.tools = [OLD]
        [change] = await old_host.pins()
        assert '+  "description": "The old words."' in change["diff"]


async def test_the_last_list_of_a_server_that_is_down_is_not_shown_or_accepted(space, remote):
    async with space.open({"u": remote.entry()}) as old_host:
        await old_host.tools()
        remote.redeploy([NEW])
        async with Host.open(space.registry) as host:
            await host.accept_pins("u")
        remote.stop()
        assert await old_host.pins() == []
        with pytest.raises(Failure, match="unavailable"):
            await old_host.accept_pins("u")
        remote.start()
        assert await old_host.pins() == []


async def test_a_held_tool_that_is_withdrawn_waits_no_longer(space, both_stores, remote):
    async with space.open({"u": remote.entry()}, pins="enforce") as host:
        await host.tools()
        remote.redeploy([OLD, OTHER])
        assert [row["tool"] for row in await host.pins()] == ["other"]
        remote.redeploy([OLD])
        assert await host.pins() == []
