"""What an edit to the registry takes away applies, even if the edit is refused."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest
import yaml

from identity import URL, whoami
from trunkline import Host
from trunkline.registry import watcher
from trunkline.registry.loader import load_registry
from trunkline.runtime import configuration
from trunkline.runtime.runtime import Runtime
from trunkline.web.access import AccessMiddleware
from workspace import code_of, eventually, until

ANN = {"ann": {"token": "ann-token", "scopes": ["*"]}}
BOB = {"bob": {"token": "bob-token", "scopes": ["*", "approve"]}}
MISTAKES = {
    "store": {"store": "other.db"},
    "rule": {"rules": [{"tools": "*", "require": "this is ( not"}]},
    "mask": {"record": {"mask": ["(unclosed"]}},
    "key": {"aprove": []},
    "value": {"limits": {"retries": "many"}},
    "variable": {"temporal": {"address": "${NOT_SET_ANYWHERE}"}},
    "access": {"gateway": {"origins": ["*"]}},
}


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(watcher, "_POLL_SECONDS", 0.02)


class Running:
    """A host and a access that follow edits."""

    def __init__(self, runtime, access, caplog):
        self.runtime, self.host, self.access, self.caplog = runtime, Host(runtime), access, caplog

    async def who(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(self.access)) as client:
            response = await client.post("http://127.0.0.1:8000/mcp", headers=headers)
        return response.text if response.is_success else response.status_code

    async def comes_to(self, token, expected):
        async def has():
            return await self.who(token) == expected

        await until(has)

    async def refuses(self, text):
        """Returns once that text has been dealt with: it is refused twice, one after the other."""
        path = self.runtime.policy.registry.path
        for _ in range(2):
            self.caplog.clear()
            # In one step, because the first refusal may still be reading the file.
            (draft := path.with_suffix(".draft")).write_text(text)
            draft.replace(path)
            await until(lambda: "the edit is refused" in self.caplog.text)


@pytest.fixture
def running(space, caplog):
    @asynccontextmanager
    async def run(servers=None, **keys):
        space.configure(servers, **keys)
        async with Runtime.open(space.registry) as runtime:
            access = AccessMiddleware(whoami, lambda: runtime.policy.registry, "127.0.0.1", 8000)
            async with runtime.following_edits(access.check, access.review):
                yield Running(runtime, access, caplog)

    return run


def text_of(space, servers=None, **keys):
    return yaml.safe_dump({"servers": servers or {"u": space.stdio()}, **keys}, sort_keys=False)


@pytest.mark.parametrize("mistake", MISTAKES)
async def test_a_refused_edit_takes_away_and_gives_nothing(space, running, mistake):
    async with running(principals=ANN | BOB) as site:
        added = {"eve": {"token": "eve-token", "scopes": ["*"]}}
        space.configure(principals=ANN | added, **MISTAKES[mistake])
        await site.comes_to("bob-token", 401)
        assert [await site.who("ann-token"), await site.who("eve-token")] == ["ann", 401]
        assert (await site.host.call("u__say", {"text": "hi"}, principal="ann")).text == "hi"
        space.configure(principals=ANN | added)
        await site.comes_to("eve-token", "eve")


@pytest.mark.parametrize(
    "bob",
    [
        None,
        {"token": "ann-token"},
        {"token": "密码"},
        {"token": ["bob-token"]},
        {"token": "rotated", "scopes": 5},
        {"tokn": "rotated"},
        BOB["bob"] | {"enabled": False},
        BOB["bob"] | {"disabled": True},
    ],
)
async def test_a_token_ends_whatever_is_wrong_with_its_entry(space, running, bob):
    async with running(principals=ANN | BOB) as site:
        space.configure(principals=ANN | {"bob": bob})
        await site.comes_to("bob-token", 401)
        assert [await site.who("ann-token"), await site.who("rotated")] == ["ann", 401]


async def test_deleting_the_last_lines_is_no_half_saved_file(space, running):
    async with running(principals=BOB) as site:
        await site.refuses(space.registry.read_text().partition("  bob:")[0])
        assert await site.who("bob-token") == await site.who() == 401


async def test_a_half_saved_file_or_a_typo_takes_nothing_away(space, running):
    async with running(principals=ANN | BOB) as site:
        whole, before = space.registry.read_text(), site.runtime.policy.registry
        for text in (
            "",
            "servers: [",
            whole[: whole.index("    command")],
            whole[: whole.index("bob:") + 2],
            whole + "rules: [\n",
            whole.replace("principals", "principls"),
            whole.replace("principals", "users"),
            whole.replace("servers", "severs"),
            whole.replace("scopes", "scpoes").replace("command", "comand"),
            whole.replace("'*'", "*"),
        ):
            await site.refuses(text)
            assert site.runtime.policy.registry is before, text


async def test_a_token_ends_in_a_file_that_is_not_yaml_and_does_not_come_back(space, running):
    (space.folder / ".env").write_text("ANN=ann-token\n")
    async with running(principals={"ann": {"token": "${ANN}"}} | BOB) as site:
        text = space.registry.read_text().replace("token: bob", "# token: bob")
        await site.refuses(text + "rules: [\n")
        await site.refuses("")
        assert [await site.who("ann-token"), await site.who("bob-token")] == ["ann", 401]
        (space.folder / ".env").write_text("")
        await site.comes_to("ann-token", 401)


async def test_a_refused_edit_closes_an_open_gateway_and_limits_local(space, running):
    async with running() as site:
        await site.refuses(text_of(space, principals=ANN | {"local": {"scopes": "*:read"}}, x=1))
        assert await site.who() == await site.who("ann-token") == 401
        assert code_of(await site.host.call("u__pay", {"amount": 1})) == "PERMISSION_DENIED"


async def test_the_other_limits_of_a_refused_edit_apply(space, running):
    async with running({"u": space.stdio(), "v": space.stdio()}, principals=ANN | BOB) as site:
        edited = text_of(
            space,
            {"u": space.stdio(tools={"count": {"enabled": False}}), "w": space.stdio()},
            principals={
                "ann": ANN["ann"] | {"scopes": ["u:read", "audit"], "dney": ["u__inspect"]},
                **BOB,
            },
            rules=[{"tools": "u__say", "require": "args.text != 'no'"}, {"tools": "*"}],
            approve=["write"],
        )
        await site.refuses(edited)

        async def code(tool, who="ann", **arguments):
            return code_of(await site.host.call(tool, arguments, principal=who))

        assert list(site.runtime.catalog.sources) == ["u"]
        assert not site.runtime.policy.principals.named("ann").has("audit")
        assert await code("u__say", text="yes") is None
        assert await code("u__say", text="no") == await code("u__inspect") == "PERMISSION_DENIED"
        assert await code("u__pay", amount=1) == "PERMISSION_DENIED"
        assert await code("u__pay", "bob", amount=1) == "APPROVAL_REQUIRED"
        assert not site.runtime.policy.registry.settings.servers["u"].offers("count")


async def test_a_jwt_meets_a_new_order_new_claims_and_a_removed_issuer(space, running, issuer):
    gateway = {"url": URL, "issuer": {"url": issuer.url}}
    staff, temp = {"staff": {"claims": {"sub": "*"}}}, {"temp": {"claims": {"sub": "t*"}}}
    tom, sue, sam = (issuer.token(sub=sub) for sub in ("tom", "sue", "sam"))
    async with running(principals=staff | temp, gateway=gateway) as site:
        assert await site.who(tom) == "staff"
        space.configure(principals=temp | staff, gateway=gateway)
        await site.comes_to(tom, "temp")
        wider = {"temp": {"claims": {"sub": ["t*", "sue"]}}}
        space.configure(principals=wider | staff, gateway=gateway, **MISTAKES["key"])
        await site.comes_to(sue, 403)
        assert await site.who(sam) == "staff"
        space.configure(principals=temp | staff)  # refused, because claims need an issuer
        await site.comes_to(sam, 401)
        assert await site.who() == 401


async def test_an_edit_before_the_first_poll_is_seen(space):
    space.configure(principals=BOB)
    registry = load_registry(space.registry)
    space.configure(principals=ANN)
    runtime = Runtime(registry, lazy=True)
    async with runtime.following_edits():
        await until(lambda: "bob" not in runtime.policy.principals.all)
    await runtime.store.close()


async def test_edits_are_followed_after_an_unexpected_error(space, running, monkeypatch, caplog):
    def broken(*_):
        raise RuntimeError("a bug")

    async with running(principals=ANN | BOB) as site:
        with monkeypatch.context() as patch:
            patch.setattr(site.runtime.catalog, "set_workflows", broken)
            space.configure(principals=ANN)
            await until(lambda: "could not be reloaded" in caplog.text)
            patch.setattr(configuration, "recover_registry", broken)
            space.configure(principals=ANN, **MISTAKES["key"])
            await site.comes_to("ann-token", 403)
        space.configure(principals=BOB)
        await site.comes_to("bob-token", "bob")


async def test_a_file_that_never_rests_does_not_hold_an_edit_back(space, running):
    async with running(principals=ANN | BOB) as site:
        space.configure(principals=ANN)
        async with asyncio.timeout(30):
            while await site.who("bob-token") == "bob":
                (space.folder / ".env").touch()
                await asyncio.sleep(0.001)


def test_chat_follows_edits(space, monkeypatch):
    monkeypatch.setenv("LOG_LEVEL", "info")
    space.configure(principals=ANN)
    log = space.folder / "chat.log"
    with log.open("w") as stderr:
        chat = space.start("chat", "--as", "ann", stdin=subprocess.PIPE, stderr=stderr)
    eventually(lambda: "> " in log.read_text(), 60)
    space.configure(principals=BOB)
    eventually(lambda: "reloaded" in log.read_text())
    chat.communicate(b"hello\n", timeout=30)
    assert "There is no principal 'ann'" in log.read_text()


async def test_an_included_server_outlasts_a_typo_but_not_its_include(space, running):
    ide = {"mcpServers": {"inc": space.stdio(env={"A": "b"})}}
    (space.folder / "ide.json").write_text(json.dumps(ide))
    own = {"inc": {"timeout": 9}}
    async with running(own, include=["ide.json"]) as site:
        before = site.runtime.policy.registry
        await site.refuses(text_of(space, own, include=["ide.json"], aprove=[]))
        assert site.runtime.policy.registry is before
        await site.refuses(text_of(space, own, aprove=[]))
        assert not site.runtime.catalog.sources
