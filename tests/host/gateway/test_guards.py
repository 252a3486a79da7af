"""Approvals, held writes, keys and edits to the registry, as a gateway's client meets them."""

import asyncio
import json

import pytest

from ide import ERAS, USES_OLD_FEATURES, connect, principal, refusal, running_gateway
from workspace import Workspace, until

pytestmark = USES_OLD_FEATURES
each_client = pytest.mark.parametrize("client_kind", ERAS)


def configure(space, ann=("*",), **servers):
    people = principal("ann", *ann) | principal("bob", self_approve=False)
    space.configure({"u": space.stdio(), **servers}, principals=people, expose="all")


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("team"))
    configure(space)
    with running_gateway(space):
        yield space


def effects(space, word):
    return sum(word in entry["arguments"].values() for entry in space.noted("effect"))


async def edit(space, ide, **changes):
    """Returns once the client has been told that its tools changed."""
    ide.notifications.clear()
    configure(space, **changes)
    await until(lambda: "tools" in ide.notifications)


@each_client
async def test_approval_is_asked_in_the_client_and_only_a_yes_runs_the_call(team, client_kind):
    async with connect(team.url, client_kind, "ann") as ann:
        assert await ann.call("u__wipe", table=f"yes {client_kind}") == "done"
        assert f"yes {client_kind}" in ann.asked[0]
        assert [field["type"] for field in ann.schema["properties"].values()] == [
            "boolean",
            "string",
        ]
        assert ann.schema["required"] == ["confirm"]
        for answer, code in (
            ({"action": "decline"}, "PERMISSION_DENIED"),
            ({"action": "accept", "content": {"confirm": False}}, "PERMISSION_DENIED"),
            ({"action": "accept", "content": {}}, "APPROVAL_REQUIRED"),
            ({"action": "cancel"}, "APPROVAL_REQUIRED"),
        ):
            ann.answer = answer
            assert await ann.code("u__wipe", table=f"{answer} {client_kind}") == code
            assert effects(team, f"{answer} {client_kind}") == 0
    assert effects(team, f"yes {client_kind}") == 1


@each_client
async def test_a_client_that_cannot_or_may_not_approve_is_not_asked(team, client_kind):
    async with connect(team.url, client_kind, "ann", able=False) as ann:
        assert await ann.code("u__wipe", table="unasked") == "APPROVAL_REQUIRED"
    async with connect(team.url, client_kind, "bob") as bob:
        assert await bob.code("u__wipe", table="unasked") == "APPROVAL_REQUIRED"
        assert not bob.asked
    assert effects(team, "unasked") == 0


@each_client
async def test_a_held_write_runs_again_only_on_a_yes(team, client_kind):
    payment = {"to": f"held {client_kind}", "amount": 5, "acts": ["die"]}
    async with connect(team.url, client_kind, "ann") as ann:
        assert await ann.code("u__pay", **payment) == "OUTCOME_UNKNOWN"
        yes, ann.answer = ann.answer, {"action": "decline"}
        assert await ann.code("u__pay", **payment) == "OUTCOME_UNKNOWN"
        assert effects(team, f"held {client_kind}") == 1
        ann.answer = yes
        assert await ann.call("u__pay", **payment) == "done"
        assert ["Run it again?" in question for question in ann.asked] == [True, True]
    assert effects(team, f"held {client_kind}") == 2


@each_client
async def test_a_write_with_the_same_key_is_sent_once(team, client_kind):
    async with connect(team.url, client_kind, "ann") as ann:

        def pay(key):
            return ann.call("u__pay", {"trunkline/key": key}, to=f"keyed {client_kind}", amount=1)

        assert [*await asyncio.gather(pay("a"), pay("a")), await pay("a")] == ["done"] * 3
        assert effects(team, f"keyed {client_kind}") == 1
        await pay("b")
        assert effects(team, f"keyed {client_kind}") == 2


@each_client
async def test_a_revoked_scope_stops_even_a_call_that_waits_for_its_approval(team, client_kind):
    async with connect(team.url, client_kind, "ann") as ann:
        await ann.listen()
        ann.may_answer.clear()
        waiting = asyncio.create_task(ann.code("u__wipe", table="revoked"))
        await until(lambda: ann.asked)
        await edit(team, ann, ann=["u:read"])
        try:
            ann.may_answer.set()
            assert await waiting == "PERMISSION_DENIED"
            assert await ann.code("u__pay", to="revoked", amount=1) == "PERMISSION_DENIED"
            assert "u__pay" not in await ann.names("tools")
        finally:
            await edit(team, ann)
    assert effects(team, "revoked") == 0


async def test_a_call_that_is_running_survives_an_edit_that_replaces_its_server(team):
    async with connect(team.url, "new", "ann") as ann:
        await ann.listen()
        call = asyncio.create_task(ann.call("u__pay", to="slow", amount=1, acts=["await release"]))
        await until(lambda: effects(team, "slow"))
        await edit(team, ann, u=team.stdio(env={"EDITED": "yes"}))
        assert json.loads(await ann.call("u__inspect"))["env"]["EDITED"] == "yes"
        team.release()
        assert await call == "done"
        await edit(team, ann)


async def test_a_bad_edit_keeps_the_old_registry_and_says_so(team):
    async with connect(team.url, "old", "ann") as ann:
        team.registry.write_text(team.registry.read_text() + "aprove: []\n")
        await until(lambda: "aprove" in (team.folder / "gateway.log").read_text())
        assert await ann.call("u__say", text="still here") == "still here"
        await edit(team, ann, ann=["u:*"])  # a good edit after it is taken
        await edit(team, ann)


async def test_what_a_server_that_is_down_may_have_is_unavailable_not_missing(team):
    async with connect(team.url, "old", "ann") as ann:
        await edit(team, ann, gone={"command": "no-such-program"})
        assert "u__say" in await ann.names("tools")
        assert "gone is down" in (team.folder / "gateway.log").read_text()
        assert await refusal(ann.read("gone://memo")) == "UNAVAILABLE"
        assert await refusal(ann.client.get_prompt("gone__greet")) == "UNAVAILABLE"
        assert await refusal(ann.client.get_prompt("u__greet")) == "NO_DATA"
        await edit(team, ann)
