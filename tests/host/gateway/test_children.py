"""When the gateway starts and stops its servers."""

import signal

import pytest

from ide import USES_OLD_FEATURES, connect, principal, start_gateway
from workspace import eventually, is_running, until

pytestmark = USES_OLD_FEATURES


def pids(space):
    return [entry["pid"] for entry in space.noted("start")]


async def test_known_servers_start_when_called_and_are_listed_again_first(space):
    space.configure({"u": space.stdio(), "v": space.stdio({"era": "old"})})
    async with connect(space.registry, "old") as me:
        names = await me.names("tools")
    assert len(pids(space)) == 2
    await until(lambda: not any(map(is_running, pids(space))))
    space.diary.unlink()
    async with connect(space.registry, "new") as me:
        assert await me.names("tools") == names
        assert await me.names("prompts") == await me.names("resources") == []
        assert not pids(space)
        assert await me.call("u__say", text="hi") == "hi"
    assert len(pids(space)) == 1
    methods = [entry["method"] for entry in space.noted("message")]
    assert methods == ["server/discover", "tools/list", "tools/call"]


async def test_an_idle_server_stops_and_starts_again_but_a_busy_one_stays(space):
    space.configure({"u": space.stdio(idle_seconds=0.3)})
    async with connect(space.registry, "new") as me:
        assert await me.call("u__say", text="long", acts=["report"]) == "long"
        assert len(space.noted("call")) == 1
        before = pids(space)
        await until(lambda: not any(map(is_running, before)))
        assert "u__say" in await me.names("tools")
        assert pids(space) == before
        assert await me.call("u__say", text="again") == "again"
        assert len(pids(space)) > len(before)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
async def test_no_child_outlives_the_gateway(space, ending):
    people = principal("ann") | principal("bob")
    space.configure({"u": space.stdio({"era": "old"})}, principals=people)
    gateway, url = start_gateway(space)
    for name in people:
        async with connect(url, "new", name, able=False) as ide:
            assert await ide.call("u__say", text=name) == name
    assert len(pids(space)) == 3  # one lists its tools, and each principal has their own
    gateway.send_signal(ending)
    gateway.wait(30)
    eventually(lambda: not any(map(is_running, pids(space))))
