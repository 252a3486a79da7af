"""Which identical writes are one write, and which are separate."""

import asyncio
import shutil
import threading
from pathlib import Path

import pytest
import sqlalchemy as sa

import trunkline.store
from ledger import Ledger, Reply
from trunkline.store.rows import now
from trunkline.store.tables import calls
from trunkline_common.database import Database
from trunkline_common.json_values import digest
from workspace import chat, code_of, error_in, until

pytestmark = pytest.mark.usefixtures("both_stores")

PAY = {"amount": 5}
NO_RETRIES = {"retries": 0}


def lost():
    return Reply(status=502, body="")


async def overlapping(ledger, advance, first, second):
    """The results of two calls. The second arrives 2 s into the first one's write."""
    ledger.replies.append(Reply(gate=(gate := threading.Event())))
    tasks = [asyncio.create_task(first)]
    await until(lambda: ledger.calls)
    advance(2)
    tasks.append(asyncio.create_task(second))
    await asyncio.sleep(0)
    advance(1.5)
    gate.set()
    return await asyncio.gather(*tasks)


@pytest.mark.parametrize(("tool", "key"), [("u__pay", None), ("u__pay_once", "k")])
async def test_a_retry_in_another_host_gets_the_result_and_says_so(
    space, ledger, advance, tool, key
):
    servers = {"u": ledger.entry()}
    async with space.open(servers) as one, space.open(servers) as other:
        first, retry = await overlapping(
            ledger, advance, one.call(tool, PAY, key=key), other.call(tool, PAY)
        )
        joined, sent = await other.calls()
        assert (first.text, retry.text, first.earlier_call) == ("effect 1", "effect 1", None)
        assert retry.raw["_meta"]["trunkline/not_run_again"] == {
            "how": "joined",
            "call_id": sent["id"],
        }
        assert joined["note"] == f"joined to {sent['id']}"
        assert (await other.call(tool, PAY)).text == "effect 2"


@pytest.mark.parametrize(("settings", "key"), [({"repeatable": True}, None), ({}, "another")])
async def test_a_repeatable_tool_or_a_key_is_never_joined(space, ledger, advance, settings, key):
    async with space.open({"u": ledger.entry(tools={"pay": settings})}) as host:
        await overlapping(
            ledger, advance, host.call("u__pay", PAY), host.call("u__pay", PAY, key=key)
        )
    assert ledger.effects.total() == 2


async def test_a_retried_message_repeats_none_of_its_later_writes(space, ledger, advance):
    message = chat(("u__pay", PAY), ("u__pay", {"amount": 6}), ("u__pay", PAY))
    async with space.open({"u": ledger.entry()}) as host:
        first, retry = await overlapping(ledger, advance, host.route(message), host.route(message))
    assert (first, ledger.effects.total()) == (retry, 3)


async def test_a_retry_is_joined_while_the_server_is_still_starting(space, advance):
    async with space.open({"u": space.stdio({"delay": 0.5})}) as host:
        together = [asyncio.create_task(host.call("u__pay", PAY)) for _ in range(2)]
        await asyncio.sleep(0)
        advance(2)
        retry = asyncio.create_task(host.call("u__pay", PAY))
        await asyncio.sleep(0)
        advance(1.5)
        assert {result.text for result in await asyncio.gather(*together, retry)} == {"done"}
    assert len(space.noted("effect")) == 2


async def test_the_twin_of_a_lost_idempotent_write_is_a_write_of_its_own(space, ledger):
    ledger.replies.append(lost())
    async with space.open({"u": ledger.entry()}, limits=NO_RETRIES) as host:
        for _ in range(2):
            await host.route(chat(("u__pay_once", PAY), ("u__pay_once", PAY)), key="k")
        assert await host.calls(unsettled=True) == []
    assert ledger.effects.total() == 2


async def test_a_held_twin_of_one_message_runs_once_the_first_is_settled(space, ledger):
    ledger.replies.append(lost())
    twice = chat(("u__pay", PAY), ("u__pay", PAY))
    async with space.open({"u": ledger.entry()}) as host:
        first, _ = map(error_in, await host.route(twice, key="k"))
        await host.settle(first["call_id"], applied=True)
        await host.route(twice, key="k")
    assert ledger.effects.total() == 2


async def test_a_held_key_can_still_be_run_again_by_a_person(space, ledger):
    ledger.replies.append(lost())
    async with space.open({"u": ledger.entry()}) as host:
        for key in ("first", "second"):
            assert code_of(await host.call("u__pay", PAY, key=key)) == "OUTCOME_UNKNOWN"
        for _ in range(2):
            again = await host.call("u__pay", PAY, key="second", repeat=lambda _: True)
            assert again.text == "effect 2"


async def test_keys_follow_a_server_and_never_pass_to_another(space, ledger):
    async def pay(**servers):
        async with space.open(servers) as host:
            await host.route(chat(*((f"{name}__pay", PAY) for name in servers)), key="k")
        return ledger.effects.total(), other.effects.total()

    def entry(server, token="token-0001"):
        return server.entry(headers={"Authorization": f"Bearer {token}"})

    with Ledger() as other:
        assert await pay(a=entry(ledger)) == (1, 0)
        assert await pay(a=entry(ledger, "token-0002")) == (1, 0)
        assert await pay(renamed=entry(ledger, "token-0002")) == (1, 0)
        assert await pay(b=entry(other)) == (1, 1)
        assert await pay(b=entry(ledger), renamed=entry(other)) == (1, 1)


@pytest.mark.parametrize("name", ["u", "renamed"])
async def test_a_hold_and_a_key_of_schema_0003_still_match(space, ledger, db, tmp_path, name):
    old = tmp_path / "migrations"
    migrations = Path(trunkline.store.__file__).with_name("migrations")
    shutil.copytree(migrations, old, ignore=lambda _, names: [n for n in names if n >= "0004"])
    held, keyed = (digest(["local", "u", "pay", {"amount": amount}]) for amount in (1, 2))
    row = {"started": now(), "lease": now(), "principal": "local", "attempts": 1}
    row |= {"tool": "u__pay", "server": "u"}
    result = {"content": [{"type": "text", "text": "paid before"}]}
    database = Database.open(db, name="host", migrations=old)
    with database.write() as conn:
        for values in (
            {"id": "call_1", "status": "OUTCOME_UNKNOWN", "holds": held},
            {
                "id": "call_2",
                "status": "ok",
                "replay_key": digest([keyed, "k", 0]),
                "result": result,
            },
        ):
            conn.execute(sa.insert(calls), row | values)
    database.close()
    async with space.open({name: ledger.entry()}, store=str(db)) as host:
        assert (await host.call(f"{name}__pay", {"amount": 1})).error.details["call_id"] == "call_1"
        again = await host.call(f"{name}__pay", {"amount": 2}, key="k")
        assert (code_of(again) or again.text) == ("paid before" if name == "u" else "CONFLICT")
    assert not ledger.calls


async def test_a_retried_message_is_joined_though_the_clocks_may_differ(
    space, ledger, advance, monkeypatch
):
    monkeypatch.setattr("trunkline.store.journal.CLOCK", "another machine")
    message = chat(("u__pay", PAY), ("u__pay", {"amount": 6}))
    ledger.replies.append(Reply(gate=(gate := threading.Event())))
    async with space.open({"u": ledger.entry()}) as host:
        first = asyncio.create_task(host.route(message))
        await until(lambda: ledger.calls)
        advance(2)
        retry = asyncio.create_task(host.route(message))
        await asyncio.wait([retry], timeout=0.5)
        gate.set()
        assert await first == await retry
    assert ledger.effects.total() == 2


async def test_a_rename_together_with_a_new_setting_frees_no_hold(space, ledger):
    ledger.replies.append(lost())
    for name, headers in (("old", {}), ("new", {"X-Region": "eu"})):
        async with space.open({name: ledger.entry(headers=headers)}) as host:
            assert code_of(await host.call(f"{name}__pay", PAY)) == "OUTCOME_UNKNOWN"
    assert ledger.effects.total() == 1


async def test_a_write_in_doubt_is_not_called_unchanged_when_its_server_is_down(space):
    with Ledger() as ledger:
        ledger.replies.append(lost())
        async with space.open({"u": ledger.entry()}, limits=NO_RETRIES) as host:
            await host.call("u__pay_once", PAY, key="k")
    async with space.open({"u": ledger.entry()}) as host:
        assert code_of(await host.call("u__pay_once", PAY, key="k")) == "OUTCOME_UNKNOWN"


async def test_a_server_that_replaces_another_gets_no_result_or_approval_of_it(space, ledger):
    def tenant(name):
        return space.open(
            {name: ledger.entry(headers={"X-Api-Key": f"key-of-{name}"})}, approve="*_once"
        )

    async with tenant("staging") as host:
        await host.call("staging__pay", PAY, key="k")
        await host.approve((await host.call("staging__pay_once", PAY)).error.details["approval_id"])
    async with tenant("prod") as host:
        assert code_of(await host.call("prod__pay_once", PAY)) == "APPROVAL_REQUIRED"
        assert code_of(await host.call("prod__pay", PAY, key="k")) == "CONFLICT"
        assert (await host.call("prod__pay", PAY, key="new")).text == "effect 2"


async def test_a_server_that_takes_a_removed_ones_settings_keeps_the_holds_of_both(space, ledger):
    def entry(version):
        return ledger.entry(headers={"X-Version": version})

    ledger.replies += [lost(), lost()]
    async with space.open({"u": entry("1"), "trial": entry("2")}) as host:
        for amount, name in enumerate(("u", "trial")):
            await host.call(f"{name}__pay", {"amount": amount})
    async with space.open({"u": entry("2")}) as host:
        for amount in range(2):
            assert code_of(await host.call("u__pay", {"amount": amount})) == "OUTCOME_UNKNOWN"
    assert ledger.effects.total() == 2
