"""Workflows: concurrent steps, and continuing after a wait, a failure or a kill."""

import asyncio
from contextlib import suppress

import pytest
import yaml

from scripted_model import ScriptedModel, Turn, calls, says
from trunkline.store.progress import ProgressTable
from workspace import chat, code_of, until

JOB = "skills__job"


def step(id_, tool, arguments=None, **more):
    return {"id": id_, "tool": f"u__{tool}", "arguments": arguments or {}, **more}


def with_job(space, *steps, workflow=None, **keys):
    folder = space.folder / "skills" / "job"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\nDo it.\n")
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps, **(workflow or {})}))
    return space.open(skills=["skills"], **keys)


def effects(space):
    return [effect["arguments"].get("amount", "wipe") for effect in space.noted("effect")]


async def test_steps_run_concurrently_and_a_late_optional_one_makes_the_result_partial(space):
    async with with_job(
        space,
        *(step(f"s{n}", "say", {"text": str(n), "acts": ["meet"]}) for n in range(3)),
        step("late", "count", {"acts": ["hang"]}, optional=True, timeout=0.2),
        step("never", "pay", {"amount": 1}, when="has(steps.late)"),
        step("echo", "say", {"text": "${{ inputs.text }}${{ steps.s2.text }}"}),
        workflow={"inputs": {"text": {"type": "string"}}},
    ) as host:
        result = (await host.call(JOB, {"text": "${{ 1 + 1 }}"})).data
    assert result["partial"]
    assert result["steps"]["never"] == {"status": "skipped"}
    assert result["steps"]["echo"]["result"] == "${{ 1 + 1 }}2"


async def test_a_workflow_that_waits_continues_in_another_host_even_if_it_reads_the_time(space):
    steps = (
        step("pay", "pay", {"amount": 1}),
        step("wipe", "wipe", {"table": "${{ string(now) }}"}, needs=["pay"]),
    )
    async with with_job(space, *steps) as host:
        waiting = (await host.call(JOB)).error
        assert waiting.code == "APPROVAL_REQUIRED"
    async with with_job(space, *steps) as host:
        await host.approve(waiting.details["approval_id"])
        assert code_of(await host.call(JOB)) is None
        assert effects(space) == [1, "wipe"]
        assert code_of(await host.call(JOB)) == "APPROVAL_REQUIRED"
    assert effects(space) == [1, "wipe", 1]


async def test_after_a_failure_and_then_a_kill_no_write_is_repeated(space, monkeypatch):
    def die(self, *arguments):
        if 2 in effects(space):
            raise OSError("killed before it could save")
        return save(self, *arguments)

    save, second = ProgressTable.save, {"amount": 2, "acts": ["fail"]}
    steps = step("a", "pay", {"amount": 1}), step("b", "pay", second, needs=["a"])
    async with with_job(space, *steps) as host:
        assert "not repeated by the same call: a" in (await host.call(JOB)).error.message
        with monkeypatch.context() as patch, suppress(ExceptionGroup):
            patch.setattr(ProgressTable, "save", die)
            await host.call(JOB)
        assert effects(space) == [1, 2]
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == [1, 2]


@pytest.mark.parametrize("key", [None, "once"])
async def test_a_write_whose_check_failed_is_not_repeated(space, key):
    checked = step("pay", "pay", {"amount": 1}, check="steps.pay.text == 'paid'")
    async with with_job(space, checked) as host:
        for _ in range(2):
            assert code_of(await host.call(JOB, key=key)) == "NO_DATA"
    assert effects(space) == [1]


async def test_a_workflow_stopped_during_a_write_continues_once_that_is_settled(space):
    hung = step("a", "pay", {"amount": 1, "acts": ["hang"]})
    async with with_job(space, hung, step("b", "pay", {"amount": 2}, needs=["a"])) as host:
        first = asyncio.create_task(host.call(JOB))
        await until(lambda: effects(space))
        first.cancel()
        await asyncio.wait([first])
        assert code_of(await host.call(JOB)) == "OUTCOME_UNKNOWN"
        [lost] = await host.calls(unsettled=True)
        await host.settle(lost["id"], applied=True)
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == [1, 2]


async def test_a_goal_that_failed_after_a_write_is_tried_again_without_it(space):
    pay = calls(("u__pay", {"amount": 1}))
    with ScriptedModel(main=[pay, Turn(status=400), pay, says("Paid.")] * 2) as model:
        async with with_job(space, {"id": "pay", "goal": "Pay"}, models=model.settings()) as host:
            for paid in ([1], [1, 1]):
                assert code_of(await host.call(JOB)) == "DOWNSTREAM_ERROR"
                assert (await host.call(JOB)).data["steps"]["pay"]["result"] == "Paid."
                assert effects(space) == paid


async def test_a_skill_grants_nothing(space):
    steps = step("look", "count"), step("pay", "pay", {"amount": 1})
    async with with_job(
        space, *steps, principals={"ann": {"scopes": ["skills:*", "u:read"]}}
    ) as host:
        assert code_of(await host.call(JOB, principal="ann")) == "PERMISSION_DENIED"
    assert not space.noted("call")


async def test_waiting_for_a_person_counts_against_no_time_limit(space):
    async def slowly(question):
        await asyncio.sleep(2.5)
        return True

    steps = [
        step("wipe", "wipe", {"table": "t"}, timeout=2),
        step("then", "pay", {"amount": 1}, needs="wipe"),
    ]
    async with with_job(space, *steps, workflow={"deadline": 2}) as host:
        await host.call("u__tally")  # the store and the server are started
        assert code_of(await host.call(JOB, approve=slowly)) is None


PAY = step("pay", "pay", {"amount": 1})


async def test_identical_steps_and_identical_calls_are_separate_writes(space, both_stores):
    async with with_job(space, PAY, PAY | {"id": "again"}) as host:
        await asyncio.gather(host.call(JOB), host.call(JOB))
        await host.route(chat((JOB, {}), (JOB, {})))
    assert effects(space) == [1] * 8


@pytest.mark.parametrize(("key", "how"), [(None, "joined"), ("k", "replayed")])
async def test_a_retry_of_a_running_one_gets_its_result(space, both_stores, advance, key, how):
    slow = step("slow", "pay", {"amount": 2, "acts": ["await release"]}, needs="pay")
    async with with_job(space, PAY, slow) as host:
        first = asyncio.create_task(host.call(JOB, key=key))
        await until(lambda: 2 in effects(space))
        advance(2)
        retry = asyncio.create_task(host.call(JOB, key=key))
        await asyncio.sleep(0)
        advance(1.5)
        space.release()
        assert (await first).earlier_call is None
        assert (await retry).raw["_meta"]["trunkline/not_run_again"]["how"] == how
        assert (await retry).data["steps"]["slow"]["result"] == "done"
    assert effects(space) == [1, 2]


@pytest.mark.parametrize("killed", [False, True])
async def test_a_write_is_resumed_with_the_arguments_that_it_was_sent_with(space, killed):
    rate = step("rate", "count", {"acts": ["fail"]}, optional=True)
    arguments = {"amount": "${{ has(steps.rate) ? 2 : 1 }}", "acts": ["hang" if killed else "die"]}
    async with with_job(space, rate, step("pay", "pay", arguments)) as host:
        first = asyncio.create_task(host.call(JOB))
        await until(lambda: effects(space))
        if killed:
            first.cancel()
        await asyncio.wait([first])
        assert code_of(await host.call(JOB)) == "OUTCOME_UNKNOWN"
        [lost] = await host.calls(unsettled=True)
        await host.settle(lost["id"], applied=True)
        assert (await host.call(JOB)).data["steps"]["pay"]["not_run_again"]
    assert effects(space) == [1]


async def test_one_approval_of_a_workflow_lasts_until_it_is_finished(space):
    wipe = step("wipe", "wipe", {"table": "t"}, needs="pay")
    async with with_job(space, PAY, wipe, approve=["destructive", JOB]) as host:
        for done in ([], [1]):
            waiting = (await host.call(JOB)).error
            assert effects(space) == done
            await host.approve(waiting.details["approval_id"])
        assert code_of(await host.call(JOB)) is None
        assert code_of(await host.call(JOB)) == "APPROVAL_REQUIRED"
    assert effects(space) == [1, "wipe"]


async def test_the_sub_agent_of_a_workflow_counts_in_its_run(space):
    script = [calls((JOB, {})), says("A summary."), says("Done.")]
    with ScriptedModel(main=script) as model:
        async with with_job(space, {"id": "look", "goal": "Look"}, models=model.settings()) as host:
            run = await host.ask("Go", mode="react")
    assert (run.answer, run.usage["requests"]) == ("Done.", len(model.requests))


async def test_a_workflow_with_a_key_does_not_get_past_its_approval(space):
    async with with_job(space, PAY, approve=[JOB]) as host:
        waiting = [(await host.call(JOB, key="k")).error for _ in range(2)]
        await host.reject(waiting[1].details["approval_id"])
        assert code_of(await host.call(JOB, key="k")) == "PERMISSION_DENIED"
    assert not effects(space)


async def test_a_step_that_was_rejected_is_evaluated_again(space):
    rate = step("rate", "count", {"acts": ["fail"]}, optional=True)
    wipe = step("wipe", "wipe", {"table": "${{ has(steps.rate) ? 'new' : 'old' }}"})
    async with with_job(space, rate, wipe) as host:
        await host.reject((await host.call(JOB)).error.details["approval_id"])
        assert code_of(await host.call(JOB)) == "PERMISSION_DENIED"
        assert 'table="new"' in (await host.call(JOB)).error.message


async def test_one_lost_write_stands_for_one_of_two_identical_steps(space):
    lost = {"amount": 1, "acts": ["die"]}
    async with with_job(space, step("a", "pay", lost), step("b", "pay", lost)) as host:
        first = (await host.call("u__pay", lost)).error
        assert code_of(await host.call(JOB)) == "OUTCOME_UNKNOWN"
        await host.settle(first.details["call_id"], applied=True)
        assert code_of(await host.call(JOB)) is None
    assert effects(space) == [1, 1]


async def test_the_effect_of_an_inner_workflow_is_known_before_any_server_has_started(space):
    inner = space.folder / "skills" / "inner"
    inner.mkdir(parents=True)
    (inner / "SKILL.md").write_text("---\nname: inner\ndescription: Pays.\n---\nDo it.\n")
    (inner / "workflow.yaml").write_text(yaml.safe_dump({"steps": [PAY]}))
    async with with_job(space, {"id": "inner", "tool": "skills__inner"}) as host:
        assert (code_of(await host.call(JOB)), effects(space)) == (None, [1])


async def test_a_workflow_that_continues_shows_nothing_that_its_caller_may_no_longer_read(space):
    steps = (
        step("look", "say", {"text": "a salary"}, optional=True),
        step("w", "wipe", {"table": "t"}),
    )
    async with with_job(space, *steps) as host:
        await host.approve((await host.call(JOB)).error.details["approval_id"])
    local = {"local": {"scopes": ["*"], "deny": ["u__say"]}}
    async with with_job(space, *steps, principals=local) as host:
        result = await host.call(JOB)
    assert result.data["partial"] and "salary" not in result.text


async def test_a_read_whose_server_is_down_is_not_stated_as_a_write(space):
    servers = {"u": space.stdio(), "gone": {"command": "no-such-program"}}
    steps = step("look", "count"), {"id": "more", "tool": "gone__look", "optional": True}
    with ScriptedModel(main=[calls((JOB, {})), says("Looked.")]) as model:
        async with with_job(space, *steps, servers=servers, models=model.settings()) as host:
            assert (await host.ask("Go", mode="react")).answer == "Looked."


async def test_the_calls_of_a_sub_agent_name_the_workflows_call_as_their_parent(space):
    script = [calls(("u__say", {"text": "hi"}), ("u__pay", {"amount": 1})), says("Paid.")]
    steps = step("look", "count"), {"id": "pay", "goal": "Pay"}
    with ScriptedModel(main=script) as model:
        async with with_job(space, *steps, models=model.settings()) as host:
            assert code_of(await host.call(JOB)) is None
            rows = {row["tool"]: row for row in await host.calls()}
    workflow = rows.pop(JOB)
    assert workflow["parent"] is None
    parents = {tool: row["parent"] for tool, row in rows.items()}
    assert parents == dict.fromkeys(["u__count", "u__say", "u__pay"], workflow["id"])


async def test_a_step_after_an_optional_one_that_is_blocked_by_a_wait_also_waits(space):
    wipe = step("wipe", "wipe", {"table": "t"})
    look = step("look", "count", needs="wipe", optional=True)
    async with with_job(space, wipe, look, PAY | {"needs": "look"}) as host:
        statuses = (await host.call(JOB)).error.details["steps"]
    assert statuses == {"wipe": "waiting", "look": "blocked", "pay": "blocked"}


async def test_a_failed_check_of_an_inner_workflow_asks_for_no_input_that_the_outer_lacks(space):
    inner = space.folder / "skills" / "inner"
    inner.mkdir(parents=True)
    (inner / "SKILL.md").write_text("---\nname: inner\ndescription: Checks.\n---\nDo it.\n")
    checked = step("look", "count", check="inputs.size < 5", otherwise="Too large.")
    flow = {"inputs": {"size": {"type": "number"}}, "steps": [checked]}
    (inner / "workflow.yaml").write_text(yaml.safe_dump(flow))
    call = {"id": "inner", "tool": "skills__inner", "arguments": {"size": 9}}
    async with with_job(
        space, call, workflow={"examples": ["Do the job"]}, embeddings="off"
    ) as host:
        run = await host.ask("Do the job")
    assert run.state == "FAILED" and "Too large." in run.reason
