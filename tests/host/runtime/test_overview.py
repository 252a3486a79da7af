"""What the Servers page is told: changed tools by reader, and a refused edit."""

import pytest

from remote_server import RemoteServer, read_tool
from trunkline import Failure
from trunkline.runtime.overview import read_overview
from trunkline.runtime.runtime import Runtime

LOOK, RETIRED, FRESH = (read_tool(name, "Words.") for name in ("look", "retired", "fresh"))
ROLES = {"reader": {"scopes": ["u:read"], "deny": ["u__fresh"]}, "outsider": {"scopes": []}}


@pytest.fixture
def remote(space):
    with RemoteServer([LOOK, RETIRED]) as server:
        space.configure({"u": server.entry()}, principals=ROLES)
        yield server


async def changes(runtime, principal="local"):
    overview = await read_overview(runtime, runtime.actor(principal))
    return [(one.kind, one.name) for server in overview.changes for one in server.tools]


async def test_added_and_removed_tools_show_until_they_are_accepted(space, both_stores, remote):
    space.configure({"u": remote.entry()}, principals=ROLES)
    async with Runtime.open(space.registry) as runtime:
        assert await changes(runtime) == []
    remote.redeploy([LOOK, FRESH])
    async with Runtime.open(space.registry, lazy=True) as runtime:
        assert await changes(runtime) == [("added", "u__fresh"), ("removed", "u__retired")]
        assert await changes(runtime, "reader") == [("removed", "u__retired")]
        outside = await read_overview(runtime, runtime.actor("outsider"))
        assert (outside.servers, outside.changes) == ([], [])
        await runtime.pins.accept(runtime.actor("local"), "u")
        assert await changes(runtime) == []
        remote.redeploy([LOOK, FRESH, read_tool("retired", "Other words.")])
        assert await changes(runtime) == [("changed", "u__retired")]


async def test_a_change_that_was_not_seen_is_not_accepted(space, remote):
    async with Runtime.open(space.registry) as runtime:
        local = runtime.actor("local")
        await changes(runtime)
        remote.redeploy([LOOK])
        [seen] = (await read_overview(runtime, local)).changes
        remote.redeploy([read_tool("look", "Other words.")])
        with pytest.raises(Failure, match="changed since"):
            await runtime.pins.accept(local, "u", seen.digest)
        assert ("changed", "u__look") in await changes(runtime)


@pytest.mark.parametrize(
    "mistake", ["pins: ${HIDDEN_VALUE}", "principals: {a: {token:s3cret-value}}", "servers: ["]
)
async def test_a_refused_edit_names_its_line_and_no_secret(space, monkeypatch, mistake):
    monkeypatch.setenv("HIDDEN_VALUE", "s3cret-value")
    space.configure({})
    valid = space.registry.read_text()
    async with Runtime.open(space.registry) as runtime:
        space.registry.write_text(valid + mistake)
        await runtime.reload()
        [problem] = runtime.refused_edit.problems
        assert "registry.yaml:" in problem and "s3cret" not in problem
        space.registry.write_text(valid)
        await runtime.reload()
        assert runtime.refused_edit is None
