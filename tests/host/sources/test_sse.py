import pytest
from mcp.server.mcpserver import MCPServer
from starlette.applications import Starlette

from loopback import serving
from old_server import OldServer
from workspace import code_of, until


@pytest.fixture
async def old():
    server = OldServer()
    async with serving(Starlette(routes=server.routes)) as server.origin:
        server.entry = {"url": f"{server.origin}/sse", "trusted": True}
        yield server


@pytest.mark.parametrize("transport", ["sse", None])
async def test_the_sdks_own_sse_server_is_reached(space, transport):
    server = MCPServer("old", log_level="ERROR")

    @server.tool()
    def double(number: int) -> int:
        return 2 * number

    async with (
        serving(server.sse_app()) as origin,
        space.open({"s": {"url": f"{origin}/sse", "transport": transport}}) as host,
    ):
        assert (await host.call("s__double", {"number": 21})).text == "42"


async def test_it_follows_a_redirect_and_is_never_probed(space, old):
    old.endpoint = "/moved"
    async with space.open({"s": {**old.entry, "transport": "sse"}}) as host:
        assert (await host.call("s__pay")).text == "完成"
    assert old.methods == ["initialize", "notifications/initialized", "tools/list", "tools/call"]


async def test_a_server_that_cannot_be_used_is_down_with_the_reason(space, old):
    old.endpoint = f"{old.origin.replace('127.0.0.1', 'localhost')}/messages"
    servers = {
        "only_http": {**old.entry, "transport": "http"},
        "foreign": {**old.entry, "transport": "sse"},
        "nowhere": {"url": f"{old.origin}/typo"},
    }
    async with space.open(servers) as host:
        errors = {row["name"]: row["error"] for row in await host.servers()}
    assert "refused to start a session" in errors["only_http"]
    assert "another origin" in errors["foreign"]
    assert "HTTP 404" in errors["nowhere"]
    assert (len(old.sessions), old.methods) == (1, [])


@pytest.mark.parametrize(
    ("fate", "code", "ran"),
    [
        ("hang up", "OUTCOME_UNKNOWN", ["pay"]),
        (502, "OUTCOME_UNKNOWN", []),
        (401, "PERMISSION_DENIED", []),
        (404, None, ["pay"]),
        (400, "UNAVAILABLE", []),
        (429, "UNAVAILABLE", []),
    ],
)
async def test_a_write_is_unknown_only_if_it_may_have_run(space, old, fate, code, ran):
    old.next_calls = [fate]
    async with space.open({"s": old.entry}) as host:
        assert (code_of(await host.call("s__pay")), old.ran) == (code, ran)
        assert code_of(await host.call("s__look")) is None


async def test_a_read_is_tried_again_on_a_new_stream(space, old):
    old.next_calls = ["hang up"]
    async with space.open({"s": old.entry}) as host:
        assert (await host.call("s__look")).text == "完成"
    assert old.ran == ["look", "look"]


async def test_a_write_after_the_stream_has_ended_runs_once(space, old):
    async with space.open({"s": old.entry}) as host:
        await host.servers()
        old.hang_up()

        async def started_again():
            await host.servers()
            return old.methods.count("initialize") == 2

        await until(started_again)
        assert code_of(await host.call("s__pay")) is None
    assert old.ran == ["pay"]
