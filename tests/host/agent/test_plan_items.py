"""A plan's step with `each`: later plans, what the models are told, and what the user is told."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from old_runs import open_store
from scripted_model import ScriptedModel, plans, says
from trunkline.store.runs import RunTable
from workspace import until

BAD = (9, "fail", "fail")


def step(id_, tool, arguments=None, **more):
    return {"id": id_, "tool": f"u__{tool}", "arguments": arguments or {}, **more}


def pay_each(*items, id_="pay", **more):
    """An item is an amount, or an amount and what the server does each time that it gets it."""
    pairs = [item if isinstance(item, tuple) else (item,) for item in items]
    each = [{"amount": amount, "acts": acts} for amount, *acts in pairs]
    arguments = {"amount": "${{ item.amount }}", "acts": "${{ item.acts }}"}
    return step(id_, "pay", arguments, each=each, **more)


def pay_one(id_, amount):
    return step(id_, "pay", {"amount": amount, "acts": []})


@asynccontextmanager
async def planning(space, *planner, window=128_000, **keys):
    with ScriptedModel(window, planner=planner, main=[says("That is all.")]) as model:
        async with space.open(models=model.settings(context_window=window), **keys) as host:
            yield host, model


def paid(space):
    return [effect["arguments"]["amount"] for effect in space.noted("effect")]


async def test_identical_items_are_separate_writes_and_the_run_is_not_saved_for_each(
    space, monkeypatch
):
    save, saves = RunTable.save, []
    monkeypatch.setattr(RunTable, "save", lambda *given: saves.append(1) or save(*given))
    job = plans(pay_each(*[1] * 30), pay_one("more", 1))
    async with planning(space, job) as (host, model):
        run = await host.ask("Pay", mode="plan")
    assert paid(space) == [1] * 31 and len(saves) < 20
    assert run.answer == "That is all."
    assert "`each`" in model.sent("planner")[0].instructions


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([[pay_each(1, 2, BAD, 1, 3)]] * 2, [1, 2, 9, 1, 3]),
        ([[pay_each(1, 2, 8, 1, 3)]], [1, 2, 8, 1, 3]),
        ([[pay_each(8, 1, 3)]], [1, 2, 8, 1, 3]),
        ([[pay_each(3, 1, 8, 2, 1, id_="new")]], [1, 2, 3, 8, 1]),
        ([[pay_each(BAD, 1, 2, 1, 3)], [pay_each(1, 3)]], [1, 2, 1, 3]),
        ([[pay_one("a", 2), pay_one("b", 1), pay_one("c", 3) | {"needs": "b"}]], [1, 2, 1, 3]),
    ],
    ids=["unchanged", "all again", "the rest", "reordered", "replaced twice", "single steps"],
)
async def test_a_later_plan_repeats_no_done_item_and_loses_none(space, later, expected):
    planner = [plans(pay_each(1, 2, BAD, 1, 3)), *(plans(*steps) for steps in later)]
    async with planning(space, *planner) as (host, model):
        run = await host.ask("Pay", mode="plan")
    assert run.state == "FINISHED" and paid(space) == expected
    assert "These items of pay are done, and stay done (2)" in model.sent("planner")[1].text
    assert '[1] {"amount": 2, "acts": []}' in model.sent()[0].text
    assert "was not sent." not in run.answer


async def test_the_user_learns_of_items_that_a_later_plan_dropped(space):
    async with planning(space, plans(pay_each(1, BAD, 3, 4)), plans(pay_each(4))) as (host, _):
        run = await host.ask("Pay", mode="plan")
    assert paid(space) == [1, 4]
    assert "Not done: u__pay(amount=3" in run.answer
    assert "Not done: u__pay(amount=4" not in run.answer


async def test_a_dropped_item_is_not_hidden_by_another_write_for_the_same_item(space):
    fee = pay_each(3, id_="fee") | {"arguments": {"amount": "${{ item.amount * 10 }}"}}
    async with planning(space, plans(pay_each(1, BAD, 3)), plans(fee)) as (host, _):
        run = await host.ask("Pay", mode="plan")
    assert paid(space) == [1, 30] and "Not done: u__pay(amount=3," in run.answer


async def test_an_item_that_a_later_plan_sends_is_not_reported_as_unsent(space):
    first = plans(pay_each(1, (2, "die"), 3), step("n", "pay", {"amount": "none"}))
    async with planning(space, first, plans(pay_each(3, id_="rest"))) as (host, _):
        run = await host.ask("Pay", mode="plan")
    assert paid(space) == [1, 2, 3] and "Not done: u__pay(amount=3" not in run.answer


async def test_the_user_learns_of_the_items_after_an_unknown_one(space):
    async with planning(space, plans(pay_each(1, (2, "die"), *range(10, 40)))) as (host, _):
        run = await host.ask("Pay", mode="plan")
    assert paid(space) == [1, 2]
    assert "- Done: u__pay(amount=1" in run.answer and "- Unknown: u__pay(amount=2" in run.answer
    assert "- Not done: u__pay(amount=10" in run.answer and "20 more items" in run.answer
    assert "${{" not in run.answer


async def test_a_plan_that_was_cut_off_repeats_no_item(space):
    async with planning(space, plans(pay_each(1, 1, (2, "hang"), 3))) as (host, _):
        first = asyncio.create_task(host.ask("Pay", mode="plan"))
        await until(lambda: len(paid(space)) == 3)
        first.cancel()
        await asyncio.wait([first])
        run = await host.resume((await host.runs())[0]["id"])
    assert paid(space) == [1, 1, 2]
    assert run.answer.count("- Done: u__pay(amount=1") == 2
    assert run.answer.count("- Not done") == 1 and "- Not done: u__pay(amount=3" in run.answer


async def test_items_are_sent_unmasked_after_an_approval_and_are_stored_masked(space):
    record = {"mask": r"card-\d|4111\d+", "mask_results": True}
    wipe = step("w", "wipe", {"table": "${{ string(item) }}"}, each="['card-1', 411122]")
    async with planning(space, plans(wipe), record=record) as (host, _):
        run = await host.ask("Wipe", mode="plan")
        for _ in range(2):
            assert run.state == "WAITING_APPROVAL"
            await host.approve((await host.approvals())[0]["id"])
            run = await host.resume(run.id)
    assert run.state == "FINISHED"
    assert [one["arguments"]["table"] for one in space.noted("effect")] == ["card-1", "411122"]
    with open_store(space) as db:
        stored = str(db.execute("SELECT data FROM host_runs").fetchall())
    assert "card-1" not in stored and "411122" not in stored


async def test_the_items_of_a_replaced_step_are_stored_masked(space):
    record = {"mask": r"card-\d", "mask_results": True}
    acts = "${{ item == 'card-2' ? ['fail'] : [] }}"
    arguments = {"amount": 1, "to": "${{ item }}", "acts": acts}
    pay = step("pay", "pay", arguments, each=["card-1", "card-2", "card-3"])
    async with planning(space, plans(pay), plans(step("n", "count")), record=record) as (host, _):
        assert (await host.ask("Pay", mode="plan")).state == "FINISHED"
    with open_store(space) as db:
        assert "card-" not in str(db.execute("SELECT data FROM host_runs").fetchall())


async def test_the_items_share_the_room_and_the_model_is_told_what_was_cut(space):
    arguments = {"text": "${{ item[0] }}", "times": "${{ item[1] }}"}
    few = step("few", "say", arguments, each=[["a", 50_000], ["short", 1], ["b", 50_000]])
    many = step("many", "say", {"text": "${{ string(item) }}", "times": 50}, each=list(range(120)))
    async with planning(space, plans(few, many), window=8000) as (host, model):
        await host.ask("Say", mode="plan")
    text = model.sent()[0].text
    assert "a" * 2000 + " [cut]" in text and "b" * 2000 + " [cut]" in text and ": short\n" in text
    assert "more items were done, and their results are not shown]" in text
    assert not model.too_long
