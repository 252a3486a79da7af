"""Persons in one role: what each owns, who may decide, and approvals that stand for a time."""

import asyncio
import json
from datetime import timedelta

import pytest

from scripted_model import ScriptedModel, calls, says
from trunkline import Host
from trunkline_common.errors import Failure, UsageError
from workspace import code_of, until

pytestmark = pytest.mark.usefixtures("both_stores")

ROLES = {
    "eng": {"scopes": ["*", "approve"], "self_approve": False},
    "ops": {"scopes": ["*"]},
}
HOUR = timedelta(hours=1)


def as_(person, principal="eng"):
    return {"principal": principal, "person": person}


async def wipe(host, who, table="a", **options):
    return await host.call("u__wipe", {"table": table}, **who, **options)


async def request(host, who, table="a"):
    result = await wipe(host, who, table)
    assert code_of(result) == "APPROVAL_REQUIRED"
    return result.error.details["approval_id"]


async def test_a_colleague_decides_and_the_server_is_told_who_asked_and_who_approved(space):
    server = space.stdio(forward_principal=True, tools={"inspect": {"approve": True}})
    async with space.open({"u": server}, principals=ROLES) as host:
        id_ = (await host.call("u__inspect", **as_("u-1"))).error.details["approval_id"]
        for role in ("eng", "ops"):  # another role of theirs does not help
            with pytest.raises(Failure, match="u-1 may not decide on their own calls"):
                await host.approve(id_, **as_("u-1", role))
        with pytest.raises(Failure, match="needs the scope `approve`"):
            await host.approve(id_, **as_("u-2", "ops"))
        assert (await host.approve(id_, **as_("u-2")))["decided_by"] == "u-2"
        for other in (as_("u-2"), as_("u-1", "ops")):
            assert code_of(await host.call("u__inspect", **other)) == "APPROVAL_REQUIRED"
        told = json.loads((await host.call("u__inspect", **as_("u-1"))).text)["meta"]
        [row] = await host.calls(status="ok")
        assert (await host.call_record(row["id"]))["decided_by"] == "u-2"
    caller = told["trunkline/principal"]
    assert (caller["name"], caller["person"], caller["approved_by"]) == ("eng", "u-1", "u-2")
    assert (row["principal"], row["person"]) == ("eng", "u-1")


async def test_keys_holds_rates_memories_and_the_record_are_each_persons_own(space):
    roles = {"ops": {"scopes": ["*"], "calls_per_minute": 4}}
    one, two = as_("u-1", "ops"), as_("u-2", "ops")
    async with space.open(principals=roles) as host:
        for who in (one, two, one):
            await host.call("u__pay", {"amount": 1}, key="k", **who)
        assert len(space.noted("effect")) == 2
        lost = {"amount": 2, "acts": ["die"]}
        results = [await host.call("u__pay", lost, **who) for who in (one, two, one, one)]
        assert list(map(code_of, results)) == [
            "OUTCOME_UNKNOWN",
            None,
            "OUTCOME_UNKNOWN",
            "UNAVAILABLE",
        ]
        call_id = results[0].error.details["call_id"]
        for refused in (
            host.call_record(call_id, **two),
            host.settle(call_id, applied=True, **two),
        ):
            with pytest.raises(Failure):
                await refused
        assert {row["person"] for row in await host.calls(by="ops", **two)} == {"u-2"}
        assert [len(await host.calls(by=by)) for by in ("u-1", "u-2", "ops")] == [5, 2, 7]
        memory = await host.remember("Answer in Chinese", **one)
        assert await host.memories(**two) == []
        with pytest.raises(Failure, match="u-2 has no memory"):
            await host.forget(memory, **two)


async def test_a_run_is_continued_only_by_its_person_in_its_role(space):
    with ScriptedModel(main=[calls(("u__wipe", {"table": "a"})), says("Wiped.")]) as model:
        async with space.open(principals=ROLES, models=model.settings()) as host:
            run = await host.ask("Wipe it", **as_("u-1"))
            await host.approve(run.approval_ids[0], **as_("u-2"))
            assert await host.runs(**as_("u-2")) == []
            for refused in (
                host.run_record(run.id, **as_("u-2")),
                host.resume(run.id, **as_("u-2")),
                host.resume(run.id, **as_("u-1", "ops")),
                host.ask("And?", conversation=run.conversation, **as_("u-2")),
            ):
                with pytest.raises(Failure):
                    await refused
            run = await host.resume(run.id, **as_("u-1"))
    assert (run.state, run.principal, run.person) == ("FINISHED", "eng", "u-1")
    assert {call["person"] for call in run.calls} == {"u-1"}


async def test_a_rule_sees_the_person_and_a_name_cannot_pass_for_another(space):
    async with space.open(
        rules=[{"tools": "u__pay", "require": "args.to == principal.person"}]
    ) as host:
        for person, code in (("王-1", None), ("u-2", "PERMISSION_DENIED")):
            assert (
                code_of(await host.call("u__pay", {"to": "王-1", "amount": 1}, person=person))
                == code
            )
        for name in ("", " u-1", "u-1\u200b", "u\n1", "x" * 321):
            with pytest.raises(UsageError, match="A person's name is"):
                await host.calls(person=name)


async def test_a_standing_approval_covers_one_persons_tool_under_the_rules_until_it_ends(
    space, advance
):
    rules = [{"tools": "u__wipe", "require": "args.table != 'users'"}]
    async with space.open(principals=ROLES, approve=["write"], rules=rules) as host:
        rejected, waiting, first = [await request(host, as_("u-1"), table) for table in "rwa"]
        await host.reject(rejected, **as_("u-2"))
        await host.approve(first, duration=HOUR, **as_("u-2"))
        assert await host.approvals(**as_("u-2")) == []
        assert [row["id"] for row in await host.approvals(standing=True, **as_("u-1"))] == [first]
        codes = [
            code_of(await wipe(host, as_("u-1"), t)) for t in ("b", "a", "a", "w", "r", "users")
        ]
        assert codes == [None] * 4 + ["PERMISSION_DENIED"] * 2
        assert {row["approval_id"] for row in await host.calls(status="ok")} == {first}
        assert (
            code_of(await host.call("u__pay", {"amount": 1}, **as_("u-1"))) == "APPROVAL_REQUIRED"
        )
        for other in (as_("u-2"), as_("u-1", "ops")):
            await request(host, other)
        advance(3601)
        assert await request(host, as_("u-1"), "w") != waiting
        assert await host.approvals(standing=True) == []
        for wrong in (timedelta(), timedelta(days=31)):
            with pytest.raises(UsageError, match="30 d at most"):
                await host.approve(waiting, duration=wrong)


async def test_a_withdrawal_blocks_nothing_and_never_lifts_anothers_rejection(space):
    asker, colleague, outsider = as_("u-1"), as_("u-2"), as_("u-3", "ops")
    async with space.open(principals=ROLES) as host:
        first = await request(host, asker)
        for other in (colleague, outsider):
            with pytest.raises(Failure, match="withdraw"):
                await host.withdraw(first, **other)
        assert (await host.withdraw(first, **asker))["withdrawn_by"] == "u-1"
        with pytest.raises(Failure, match="was withdrawn by u-1"):
            await host.approve(first, **colleague)
        assert (await host.reject(await request(host, asker), **asker))["status"] == "withdrawn"

        await host.reject(rejected := await request(host, asker), **colleague)
        for take_back in (host.withdraw, host.reject):
            with pytest.raises(Failure, match="only the person who rejected it"):
                await take_back(rejected, **asker)
        await host.withdraw(rejected, **colleague)

        await host.approve(standing := await request(host, asker), duration=HOUR, **colleague)
        assert (await wipe(host, asker)).text == "done"
        with pytest.raises(Failure, match="needs the scope `approve`"):
            await host.withdraw(standing, **outsider)
        assert (await host.withdraw(standing, **as_("u-4")))["decided_by"] == "u-2"
        await request(host, asker)
    assert len(space.noted("effect")) == 1


async def test_an_hour_that_one_gave_oneself_ends_with_self_approve(space):
    async with space.open(principals=ROLES) as host:
        assert (await wipe(host, as_("u-1", "ops"), approve=lambda _: HOUR)).text == "done"
        assert (await wipe(host, as_("u-1", "ops"), "b")).text == "done"
        unused = await request(host, as_("u-2", "ops"))
        await host.approve(unused, duration=HOUR, **as_("u-2", "ops"))
        assert len(await host.approvals(standing=True)) == 2
    async with space.open(principals={"ops": ROLES["eng"]}) as host:
        assert await host.approvals(standing=True) == []
        await request(host, as_("u-1", "ops"), "c")
        assert await request(host, as_("u-2", "ops")) != unused


@pytest.mark.parametrize(
    ("decision", "code"),
    [("approve", None), ("reject", "PERMISSION_DENIED"), ("withdraw", "PERMISSION_DENIED")],
)
async def test_a_decision_elsewhere_ends_an_open_question(space, decision, code):
    async def never_answer(_):
        await asyncio.Event().wait()

    async with space.open() as host, Host.open(space.registry) as elsewhere:
        call = asyncio.create_task(wipe(host, {}, approve=never_answer))
        [waiting] = await until(elsewhere.approvals)
        await getattr(elsewhere, decision)(waiting["id"])
        assert code_of(await asyncio.wait_for(call, 30)) == code
    assert len(space.noted("effect")) == (code is None)


def test_the_commands_take_a_person_and_a_length_of_time(space):
    space.configure(principals=ROLES)
    asker = ("--as", "eng", "--person", "u-1")
    id_ = space.json("call", "u__wipe", "table=a", *asker, status=3)["error"]["approval_id"]
    assert (
        "Write 30m, 1h or 7d"
        in space.run("approvals", "approve", id_, "--for", "1", status=2).stderr
    )
    assert "u-1 may call u__wipe" in space.run("approvals", "approve", id_, "--for", "1.5H").stderr
    assert space.run("call", "u__wipe", "table=b", *asker).stdout == "done\n"
    assert "must ask again" in space.run("approvals", "withdraw", id_, *asker).stderr
    space.run("call", "u__wipe", "table=a", *asker, status=3)
