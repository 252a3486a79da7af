"""A workflow's step with `each`: its list, its results, and continuing when it is partly done."""

import asyncio
import json
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import Ledger, Reply
from library_server import library_servers
from trunkline.skills.workflow import Workflow, find_problems
from trunkline.skills.workflows import WorkflowProgress
from trunkline.store.progress import ProgressTable
from workspace import Workspace, code_of, until

JOB = "skills__job"
LIST = {"inputs": {"list": {}}}


def step(id_, tool, arguments=None, **more):
    return {"id": id_, "tool": f"u__{tool}", "arguments": arguments or {}, **more}


def pay_each(*items, **more):
    """An item is an amount, or an amount and what the server does each time that it gets it."""
    pairs = [item if isinstance(item, tuple) else (item,) for item in items]
    each = [{"amount": amount, "acts": acts} for amount, *acts in pairs]
    arguments = {"amount": "${{ item.amount }}", "acts": "${{ item.acts }}"}
    return step("pay", "pay", arguments, each=each, **more)


def say_each(*items, **more):
    pairs = [item if isinstance(item, tuple) else (item,) for item in items]
    each = [{"text": text, "acts": acts} for text, *acts in pairs]
    arguments = {"text": "${{ item.text }}", "acts": "${{ item.acts }}"}
    return step("say", "say", arguments, each=each, **more)


def with_job(space, *steps, workflow=None, name="job", **keys):
    folder = space.folder / "skills" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: A job.\n---\nDo it.\n")
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps, **(workflow or {})}))
    return space.open(skills=["skills"], **keys) if name == "job" else None


def effects(space):
    sent = [effect["arguments"] for effect in space.noted("effect")]
    return [arguments.get("amount", arguments.get("table")) for arguments in sent]


def texts(result, id_):
    return [entry.get("text") for entry in result.data["steps"][id_]["result"]["results"]]


async def test_reads_run_concurrently_and_their_results_are_in_the_order_of_the_list(space):
    text = {"text": "${{ item }}"}
    async with with_job(
        space,
        say_each(("a", "meet"), ("b", "meet"), "c", ("d", "meet")),
        step("counts", "count", each="${{ steps.say.results }}"),
        step("made", "say", text, each=["${{ string(steps.counts.results[3].n) }}", "x"]),
        step("some", "say", text, each="['a', 'b', 'c']", when="item != 'b'"),
        step("none", "pay", {"amount": "${{ item.amount }}"}, each=[]),
        step("skipped", "say", text, each=["a"], when="size(steps.none.results) > 0"),
        step("after", "say", text, each="steps.skipped.results"),
    ) as host:
        result = await host.call(JOB)
        rows = await host.calls(limit=100)
    assert texts(result, "say") == ["a", "b", "c", "d"]
    assert (texts(result, "made"), texts(result, "some")) == (["1", "x"], ["a", "c"])
    assert texts(result, "none") == [] and not result.data["partial"]
    assert result.data["steps"]["skipped"] == result.data["steps"]["after"] == {"status": "skipped"}
    [outer] = [row["id"] for row in rows if row["tool"] == JOB]
    children = {row["tool_call_id"] for row in rows if row["parent"] == outer}
    assert len(children) == 12 and {"some[0]", "some[2]"} < children


async def test_all_steps_together_make_sixteen_calls_at_a_time(space):
    held = {"text": "${{ string(item) }}", "acts": ["await release"]}
    steps = [step(f"s{n}", "say", held, each=[n * 10, n * 10 + 1]) for n in range(17)]
    async with with_job(space, *steps) as host:
        call = asyncio.create_task(host.call(JOB))
        await until(lambda: len(space.noted("call")) >= 16)
        await asyncio.sleep(0.1)
        assert len(space.noted("call")) == 16
        space.release()
        assert code_of(await call) is None


async def test_a_bad_list_or_item_is_refused_before_any_write(space):
    amount = {"amount": "${{ item.amount }}"}
    pay = step("pay", "pay", amount, each="inputs.list", when="item.due")
    good = {"amount": 1, "due": True}
    async with with_job(space, pay, workflow=LIST) as host:
        for given_list, message in [
            ("ab", "must give a list, and it gave a text"),
            (good, "it gave an object"),
            ([good] * 1001, "1,001 items, and the limit is 1,000"),
            ([good, {"due": True}], 'pay[1] ({"due": true}), before any item ran: An expression'),
            ([good, {"due": "yes"}], "`when` must be true or false"),
        ]:
            error = (await host.call(JOB, {"list": given_list})).error
            assert error.code == "INVALID_ARGUMENT" and message in error.message
    assert not space.noted("call")


async def test_an_item_without_a_value_is_not_taken_for_a_skipped_step(space):
    amount = {"amount": "${{ has(steps.rate) ? 1 : item.amount }}"}
    steps = step("rate", "count", when="false"), step("pay", "pay", amount, each=[{"sum": 1}])
    async with with_job(space, *steps) as host:
        assert code_of(await host.call(JOB)) == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (step("a", "say", {"text": "${{ item }}"}), "the step has no `each`"),
        (step("a", "count", each="item.rows"), "only in `arguments` and `when`"),
        (step("a", "count", each=[1], check="item > 0"), "can read steps.a.results"),
        (step("a", "count", each="steps.a.results"), "cycle"),
        (step("a", "count", each=[0] * 1001), "the limit is 1,000"),
        (step("a", "count", each=5), "must be a list"),
        ({"id": "a", "goal": "Pay ${{ item }}", "each": [1]}, "`each` needs a `tool`"),
    ],
)
def test_a_mistake_in_a_step_is_found_before_anything_runs(wrong, message):
    try:
        problems = str(list(find_problems(Workflow.model_validate({"steps": [wrong]}))))
    except ValueError as error:
        problems = str(error)
    assert message in problems


async def test_one_failed_read_fails_a_required_step(space):
    async with with_job(space, say_each("a", ("b", "fail"))) as host:
        error = (await host.call(JOB)).error
    assert 'At say[1] ({"acts": ["fail"], "text": "b"}), with 1 of 2 items done' in error.message


async def test_an_optional_step_keeps_the_reads_that_worked_and_is_not_taken_for_whole(space):
    say = say_each("a", ("b", "fail"), "c", ("d", "hang"), optional=True, timeout=1)
    paid = {"amount": 1, "to": "${{ item.text }}"}
    worked = "steps.say.results.filter(r, !has(r.item_error))"
    report = [{"each": "steps.say.results", "text": "Got ${{ item.text }}"}]
    async with with_job(
        space,
        say,
        step("all", "pay", paid, each="steps.say.results", optional=True),
        step("some", "pay", paid, each=worked),
        workflow={"report": report},
    ) as host:
        await host.call("u__count")  # the server is started
        data = (await host.call(JOB)).data
    assert data["partial"] and data["steps"]["say"]["status"] == "partial"
    assert data["steps"]["say"]["items"] == {"total": 4, "done": 2}
    assert data["report"].startswith(
        "Got a\nGot c\n\nCould not be checked:\n- u__say: 2 of 4 items"
    )
    assert "jammed" in data["report"] and "ran out of time" in data["report"]
    assert [effect["arguments"]["to"] for effect in space.noted("effect")] == ["a", "c"]


async def test_reads_that_need_approval_are_each_approved_once(space):
    async with with_job(space, say_each("a", "b", "c"), approve=["u__say"]) as host:
        for _ in range(3):
            await host.approve((await host.call(JOB)).error.details["approval_id"])
        assert texts(await host.call(JOB), "say") == ["a", "b", "c"]
    assert len(space.noted("call")) == 3


@pytest.mark.parametrize("key", [None, "once"])
async def test_a_failed_write_stops_the_later_ones_and_the_same_call_continues(space, key):
    async with with_job(space, pay_each(1, 1, (2, "fail"), 3)) as host:
        message = (await host.call(JOB, key=key)).error.message
        assert (
            "At pay[2] (" in message and "2 of 4 items done and the 1 after it not sent" in message
        )
        assert message.endswith("not repeated by the same call: pay (2 of 4 items).")
        assert effects(space) == [1, 1]
        shown = (await host.call(JOB, key=key)).data["steps"]["pay"]
        assert shown["items"] == {"total": 4, "done": 4, "not_run_again": 2}
        assert "not_run_again" not in shown and effects(space) == [1, 1, 2, 3]
        again = await host.call(JOB, key=key)
    assert len(effects(space)) == (4 if key else 8)
    assert bool(again.earlier_call) == ("not_run_again" in again.data["steps"]["pay"]) == bool(key)


async def test_a_partly_done_optional_step_is_continued_too(space):
    async with with_job(space, pay_each(1, (2, "fail"), 3, optional=True)) as host:
        data = (await host.call(JOB)).data
        assert data["partial"] and "1 of 3 items done" in data["report"]
        assert not (await host.call(JOB)).data["partial"]
    assert effects(space) == [1, 2, 3]


async def test_writes_whose_check_failed_are_not_repeated(space):
    async with with_job(space, pay_each(1, 2, check="size(steps.pay.results) == 3")) as host:
        for _ in range(2):
            assert code_of(await host.call(JOB)) == "NO_DATA"
    assert effects(space) == [1, 2]


async def test_each_write_waits_for_its_approval_and_the_first_list_is_kept(space):
    rate = step("rate", "count", {"acts": ["fail"]}, optional=True)
    each = "has(steps.rate) ? ['x'] : ['a', 'b', 'a']"
    async with with_job(
        space, rate, step("w", "wipe", {"table": "${{ item }}"}, each=each)
    ) as host:
        for done in ([], ["a"], ["a", "b"]):
            waiting = (await host.call(JOB)).error
            assert effects(space) == done and f"At w[{len(done)}]" in waiting.message
            await host.approve(waiting.details["approval_id"])
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == ["a", "b", "a"]


@pytest.mark.parametrize(("how", "applied"), [("timeout", True), ("cancel", False)])
async def test_an_unknown_item_holds_the_later_ones_until_it_is_settled(space, how, applied):
    limit = {"timeout": 1} if how == "timeout" else {}
    async with with_job(space, pay_each(1, (2, "hang"), 1, **limit)) as host:
        await host.call("u__count")  # the server is started
        first = asyncio.create_task(host.call(JOB))
        await until(lambda: effects(space) == [1, 2])
        if how == "cancel":
            first.cancel()
        else:
            assert "At pay[1] (" in (await first).error.message
        await asyncio.wait([first])
        error = (await host.call(JOB)).error
        assert error.code == "OUTCOME_UNKNOWN" and "1 of 3 items done and the 1" in error.message
        [lost] = await host.calls(unsettled=True)
        await host.settle(lost["id"], applied=applied)
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == ([1, 2, 1] if applied else [1, 2, 2, 1])


async def test_after_a_kill_no_item_is_repeated_even_if_its_replay_is_first_refused(space, advance):
    pay = pay_each(1, 2, 1, (3, "await release"), 4)
    with_job(space, pay)
    process = space.start("call", JOB, "{}")
    await until(lambda: len(effects(space)) == 4)
    process.kill()
    process.wait()
    space.release()
    advance(10)
    rule = {"tools": "u__pay", "require": "args.amount != 2"}
    async with with_job(space, pay, rules=[rule]) as host:
        error = (await host.call(JOB)).error
        assert error.code == "PERMISSION_DENIED" and "at least 1 of 5 items done" in error.message
    async with with_job(space, pay) as host:
        assert "At pay[3] (" in (await host.call(JOB)).error.message
        [lost] = await host.calls(unsettled=True)
        await host.settle(lost["id"], applied=True)
        assert (await host.call(JOB)).data["steps"]["pay"]["items"]["not_run_again"] == 4
    assert effects(space) == [1, 2, 1, 3, 4]


async def test_an_item_that_is_a_workflow_continues_where_it_stopped(space):
    first = step("first", "pay", {"amount": "${{ inputs.n }}"})
    acts = "${{ inputs.n == 2 ? ['fail'] : [] }}"
    second = step("second", "pay", {"amount": "${{ inputs.n * 10 }}", "acts": acts}, needs="first")
    with_job(space, first, second, workflow={"inputs": {"n": {}}}, name="inner")
    outer = {"id": "all", "each": [1, 2, 1], "tool": "skills__inner"}
    async with with_job(space, outer | {"arguments": {"n": "${{ item }}"}}) as host:
        assert code_of(await host.call(JOB)) == "DOWNSTREAM_ERROR"
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == [1, 10, 2, 20, 1, 10]


async def approve_until_done(host):
    while error := (result := await host.call(JOB)).error:
        await host.approve(error.details["approval_id"])
    return result


async def test_a_partial_list_that_a_write_has_used_stays_partial(space):
    worked = "steps.say.results.filter(r, !has(r.item_error))"
    wipe = step("w", "wipe", {"table": "${{ item.text }}"}, each=worked)
    report = [{"each": "steps.say.results", "text": "${{ has(item.text) ? item.text : 'none' }}"}]
    say = say_each("a", ("b", "fail"), "c", optional=True)
    async with with_job(space, say, wipe, workflow={"report": report}) as host:
        data = (await approve_until_done(host)).data
    assert data["partial"] and data["report"].startswith("a\nc\n\nCould not be checked")
    assert effects(space) == ["a", "c"]


async def test_a_step_that_was_skipped_for_lack_of_a_result_runs_once_that_comes(space):
    receipt = step("receipt", "pay", {"amount": 99}, when="has(steps.pay)")
    async with with_job(space, pay_each(1, (2, "fail"), 3, optional=True), receipt) as host:
        assert [(await host.call(JOB)).data["partial"] for _ in range(2)] == [True, False]
    assert effects(space) == [1, 2, 3, 99]


async def test_a_failed_write_whose_fallback_has_run_is_not_tried_again(space):
    first = step("first", "pay", {"amount": 1, "acts": ["fail"]}, optional=True)
    fallback = step("fallback", "pay", {"amount": 2}, when="!has(steps.first)")
    wipe = step("w", "wipe", {"table": "t"}, needs="fallback")
    async with with_job(space, first, fallback, wipe) as host:
        assert (await approve_until_done(host)).data["partial"]
    assert effects(space) == [2, "t"]


@pytest.mark.parametrize("optional", [False, True])
@pytest.mark.parametrize("key", [None, "once"])
async def test_an_inner_workflow_that_is_partly_done_is_continued(space, key, optional):
    with_job(space, pay_each(1, (2, "fail"), 3, optional=True), name="inner")
    async with with_job(space, {"id": "a", "tool": "skills__inner", "optional": optional}) as host:
        first = await host.call(JOB, key=key)
        assert first.data["partial"] if optional else first.error
        assert not (await host.call(JOB, key=key)).data["partial"]
    assert effects(space) == [1, 2, 3]


async def test_reads_of_inner_workflows_are_each_approved_once(space):
    say = step("say", "say", {"text": "${{ inputs.text }}"})
    with_job(space, say, workflow={"inputs": {"text": {}}}, name="inner")
    outer = {"id": "a", "tool": "skills__inner", "arguments": {"text": "${{ item }}"}}
    async with with_job(space, outer | {"each": ["a", "b"]}, approve=["u__say"]) as host:
        await asyncio.wait_for(approve_until_done(host), 30)
    assert len(space.noted("call")) == 2


async def test_resources_are_read_as_reads_and_their_content_is_not_recorded(space):
    uris = ["a://pages/1", "a://nothing", "a://pages/3"]
    read = {"id": "open", "tool": "read_resource", "arguments": {"uri": "${{ item }}"}}
    async with (
        library_servers() as servers,
        with_job(
            space, read | {"each": uris, "optional": True}, servers=servers, approve=["a__page"]
        ) as host,
    ):
        result = await asyncio.wait_for(approve_until_done(host), 30)
        rows = await host.calls(tool="read_resource", status="ok")
    assert texts(result, "open") == ["page 1", None, "page 3"]
    assert [row["answer"] for row in rows] == [None, None]


async def test_a_list_that_ran_for_long_can_be_continued(space, advance):
    async with with_job(space, pay_each(1, (2, "await release"), 3)) as host:
        first = asyncio.create_task(host.call(JOB))
        await until(lambda: effects(space) == [1, 2])
        advance(2 * 86_400)
        first.cancel()
        await asyncio.sleep(0)
        space.release()
        await asyncio.wait([first])
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == [1, 2, 3]


async def test_an_edit_can_stop_a_list_that_is_partly_done(space):
    async with with_job(space, pay_each(1, (2, "fail"), 3)) as host:
        assert code_of(await host.call(JOB)) == "DOWNSTREAM_ERROR"
    async with with_job(space, pay_each(1, (2, "fail"), 3, when="false")) as host:
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == [1]


async def test_a_blocked_write_whose_fallback_has_run_stays_blocked(space):
    async with with_job(
        space,
        step("look", "count", {"acts": ["fail"]}),
        step("card", "pay", {"amount": 1}, needs="look", optional=True),
        step("cash", "pay", {"amount": 2}, when="!has(steps.card)"),
    ) as host:
        assert [code_of(await host.call(JOB)) for _ in range(2)] == ["DOWNSTREAM_ERROR", None]
    assert effects(space) == [2]


async def test_a_failed_read_that_a_required_step_needs_is_always_tried_again(space):
    async with with_job(
        space,
        step("look", "count", {"acts": ["fail"]}, optional=True),
        step("log", "pay", {"amount": "${{ has(steps.look) ? 8 : 9 }}"}),
        step("use", "pay", {"amount": "${{ steps.look.n }}"}, needs="log"),
    ) as host:
        assert [code_of(await host.call(JOB)) for _ in range(2)] == ["INVALID_ARGUMENT", None]
    assert effects(space) == [9, 1]


async def test_a_call_that_only_meets_an_unknown_optional_write_says_so(space, advance):
    tell = step("tell", "pay", {"amount": 2, "acts": ["die"]}, needs="pay", optional=True)
    async with with_job(space, pay_each(1), tell) as host:
        await host.call(JOB)
        assert "were not made again" in (await host.call(JOB)).data["report"]
        advance(2 * 86_400)
        await host.call(JOB)
    assert effects(space) == [1, 2, 1, 2]


async def test_an_edit_applies_to_the_items_that_were_not_sent(space):
    def wiping(*tables, **more):
        return with_job(
            space, step("w", "wipe", {"table": "${{ item }}"}, each=list(tables), **more)
        )

    async with wiping("prod", "b") as host:
        assert code_of(await host.call(JOB)) == "APPROVAL_REQUIRED"
    async with wiping("a", "b", "c") as host:
        rejected = await host.call(JOB, approve=lambda asked: asked.arguments["table"] != "b")
        assert code_of(rejected) == "PERMISSION_DENIED"
    async with wiping("c", "a") as host:
        assert code_of(await host.call(JOB, approve=lambda _: True)) == "CONFLICT"
    async with wiping("a", "b", "c", when="item != 'b'") as host:
        assert code_of(await host.call(JOB, approve=lambda _: True)) is None
    assert effects(space) == ["a", "c"]


async def test_results_that_the_caller_may_no_longer_read_are_withheld(space):
    steps = (
        say_each("a salary", ("b", "fail"), optional=True),
        pay_each(1, 2, optional=True),
        step("w", "wipe", {"table": "t${{ size(steps.pay.results) }}"}),
    )
    async with with_job(space, *steps) as host:
        await host.approve((await host.call(JOB)).error.details["approval_id"])
    local = {"local": {"scopes": ["*"], "deny": ["u__say", "u__pay"]}}
    async with with_job(space, *steps, principals=local) as host:
        result = await host.call(JOB)
    assert result.data["steps"]["say"]["status"] == "failed"
    assert texts(result, "pay") == ["(withheld)"] * 2 and effects(space) == [1, 2, "t2"]


async def test_progress_is_not_saved_for_each_item(space, monkeypatch):
    save, saves = ProgressTable.save, []
    monkeypatch.setattr(ProgressTable, "save", lambda *given: saves.append(1) or save(*given))
    async with with_job(space, pay_each(*range(30))) as host:
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == list(range(30)) and len(saves) <= 3


def test_progress_from_before_each_still_loads():
    stored = {"nonce": "n", "outcomes": {"a": {"status": "ok"}}, "sent": {}}
    assert WorkflowProgress.model_validate_json(json.dumps(stored)).item_lists == {}


FAULTS = {
    "none": {},
    "failure": {"applies": False, "body": {"result": {"content": [], "isError": True}}},
    "refusal": {"applies": False, "status": 400},
    "lost answer": {"status": 500},
    "lost request": {"applies": False, "status": 500},
}


@settings(max_examples=8, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.integers(1, 3), min_size=2, max_size=6),
    st.lists(st.sampled_from(list(FAULTS)), min_size=2, max_size=6),
    st.sampled_from([None, "key"]),
)
def test_whatever_fails_each_item_is_written_once_and_in_order(amounts, faults, key):
    class OrderedLedger(Ledger):
        def call(self, name, arguments):
            self.last_applied = self.replies[0].applies if self.replies else True
            if self.last_applied:
                applied.append(arguments["amount"])
            return super().call(name, arguments)

    async def call_until_done(space, ledger):
        pay = step("pay", "pay", {"amount": "${{ item }}"}, each=amounts)
        async with with_job(space, pay, servers={"u": ledger.entry()}) as host:
            for _ in range(len(faults) + 1):
                if not (await host.call(JOB, key=key)).error:
                    return
                assert applied == amounts[: len(applied)]
                for lost in await host.calls(unsettled=True):
                    await host.settle(lost["id"], applied=ledger.last_applied)
        pytest.fail("it never finished")

    applied = []
    with tempfile.TemporaryDirectory() as folder, OrderedLedger() as ledger:
        ledger.replies.extend(Reply(**FAULTS[fault]) for fault in faults)
        asyncio.run(call_until_done(Workspace(Path(folder)), ledger))
    assert applied == amounts
