"""Code from the agent's model, and from an IDE."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial

import pytest
from mcp import types

from ide import ERAS, connect, running_gateway, token_of
from scripted_model import ScriptedModel, calls, plans, says
from workspace import until

JOB = calls(("skills__job", {}))


def code(source):
    return "run_code", {"code": source}


def effects(space):
    return [effect["arguments"].get("amount", "wipe") for effect in space.noted("effect")]


@asynccontextmanager
async def agent(space, *turns, expose="code"):
    with ScriptedModel(main=[*turns, says("That is all.")]) as model:
        async with space.open(models=model.settings(), expose=expose, embeddings="off") as host:
            yield host, model


async def test_the_agent_is_offered_code_only_when_it_is_exposed(space):
    for expose in ("code", "search"):
        async with agent(space, expose=expose) as (host, model):
            await host.ask("Pay", mode="react")
        [request] = model.sent("main")
        assert ("run_code" in request.tools) == ("run_code" in request.text) == (expose == "code")


async def test_a_run_waits_for_an_approval_in_its_code_and_goes_on(space):
    writes = "u__pay(amount=1), u__wipe(table='t'), u__pay(amount=1)"
    source = f"import asyncio\nawait asyncio.gather({writes})"
    async with agent(space, calls(code(source))) as (host, _):
        run = await host.ask("Pay", mode="react")
        assert run.state == "WAITING_APPROVAL"
        await host.approve((await host.approvals())[0]["id"])
        run = await host.resume(run.id)
    assert (run.state, run.answer, run.warnings) == ("FINISHED", "That is all.", [])
    assert effects(space) == [1, "wipe", 1]


async def test_mended_code_and_direct_calls_repeat_no_write_of_the_run(space):
    broken = "for n in (1, 1, 2, 3):\n    await u__pay(amount=n if n < 3 else m)"
    direct = ("call_tool", {"name": "u__pay", "arguments": {"amount": 3}})
    turns = calls(code(broken)), calls(code(broken.replace("else m", "else n"))), calls(direct)
    async with agent(space, *turns) as (host, model):
        run = await host.ask("Pay", mode="react")
    assert effects(space) == [1, 1, 2, 3]
    assert "Not run again" in model.sent("main")[2].results[-1]
    assert "Done once" in run.answer and "Not done" not in run.answer


async def test_identical_writes_of_one_message_are_separate(space):
    pay = "await u__pay(amount=1)"
    direct = ("call_tool", {"name": "u__pay", "arguments": {"amount": 1}})
    async with agent(space, calls(code(pay), direct, code(pay), code(f"{pay}\n2"))) as (host, _):
        await host.ask("Pay", mode="react")
    assert effects(space) == [1] * 4


async def test_code_that_only_reads_sees_what_has_changed_since(space):
    look = calls(code("await u__count()"))
    async with agent(space, look, calls(code("await u__pay(amount=1)")), look) as (host, _):
        await host.ask("Pay", mode="react")
    assert [call["name"] for call in space.noted("call")] == ["count", "pay", "count"]


async def test_the_user_is_told_of_code_that_stopped_partway_and_of_their_rules(space):
    source = "await u__pay(amount=1)\nawait u__pay(amount=50)\nawait u__pay(amount=2)"
    async with agent(space, calls(code("def (")), calls(code(source))) as (host, _):
        run = await host.ask("Pay", mode="react", require=["args.amount < 10"])
    assert effects(space) == [1]
    assert "Done: u__pay(amount=1)" in run.answer and "Not done: u__pay(amount=50)" in run.answer
    assert run.answer.count("Not done: run_code") == 1


@pytest.mark.parametrize("again", ["", "\n# written anew"])
async def test_go_on_in_a_later_turn_repeats_no_write_and_a_new_request_does(space, again):
    source = "await u__pay(amount=1)\nawait u__pay(amount=2, acts=['die'])\nawait u__pay(amount=3)"
    look, stop = calls(code("await u__count()")), says("That is all.")
    turns = calls(code(source)), stop, look, calls(code(source + again)), stop, calls(code(source))
    async with agent(space, *turns) as (host, _):
        run = await host.ask("Pay", mode="react")
        [lost] = await host.calls(unsettled=True)
        await host.settle(lost["id"], applied=True)
        run = await host.ask("Go on", mode="react", conversation=run.conversation)
        assert effects(space) == [1, 2, 3] and "were not made again" in run.answer
        await host.ask("Pay again", mode="react", conversation=run.conversation)
    assert effects(space) == [1, 2, 3] * 2


def add_job(space, **more):
    """It pays 1, 2 and 3, and 2 fails once."""
    (folder := space.folder / "skills" / "job").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\n")
    arguments = {"amount": "${{ item }}", "acts": "${{ item == 2 ? ['fail'] : [] }}"}
    step = {"id": "pay", "each": [1, 2, 3], "tool": "u__pay", "arguments": arguments, **more}
    (folder / "workflow.yaml").write_text(json.dumps({"steps": [step]}))
    space.defaults["skills"] = ["skills"]


@pytest.mark.parametrize("optional", [False, True])
@pytest.mark.parametrize("first", [JOB, calls(code("await skills__job()"))], ids=["direct", "code"])
async def test_go_on_in_a_later_turn_continues_a_workflow_once(space, first, optional):
    add_job(space, optional=optional)
    async with agent(space, first, says("It failed."), JOB, JOB) as (host, _):
        run = await host.ask("Pay", mode="react")
        run = await host.ask("Go on", mode="react", conversation=run.conversation)
    assert effects(space) == [1, 2, 3] and "were not made again" in run.answer


async def test_go_on_in_a_later_turn_continues_the_workflow_of_a_sub_agent(space):
    add_job(space)
    done, plan = says("That is all."), plans({"id": "a", "goal": "Run the job"})
    with ScriptedModel(main=[JOB, done, done, JOB, done], planner=[plan]) as model:
        async with space.open(models=model.settings(), embeddings="off") as host:
            run = await host.ask("Pay", mode="plan")
            run = await host.ask("Go on", mode="plan", conversation=run.conversation)
    assert effects(space) == [1, 2, 3] and "were not made again" in run.answer


async def test_work_that_failed_long_ago_starts_anew(space, advance):
    add_job(space)
    async with agent(space, JOB, says("It failed."), JOB) as (host, _):
        run = await host.ask("Pay", mode="react")
        advance(2 * 86_400)
        await host.ask("Pay for the new month", mode="react", conversation=run.conversation)
    assert effects(space) == [1, 1, 2, 3]


async def test_go_on_after_a_cancelled_request_repeats_no_write(space):
    program = calls(code("await u__pay(amount=1)\nawait u__count(acts=['hang'])"))
    async with agent(space, says("Hello."), program, program) as (host, _):
        conversation = (await host.ask("Hello", mode="react")).conversation
        first = asyncio.create_task(host.ask("Pay", mode="react", conversation=conversation))
        await until(lambda: len(space.noted("call")) == 2)
        first.cancel()
        await asyncio.wait([first])
        await host.ask("Go on", mode="react", conversation=conversation)
    assert effects(space) == [1]


async def test_code_stops_when_an_edit_takes_code_mode_away(space):
    space.configure(expose="code", embeddings="off")
    source = "await u__pay(amount=1, acts=['await release'])\nawait u__pay(amount=2)"
    async with connect(space.registry, "old") as ide:
        running = asyncio.create_task(ide.code("run_code", code=source))
        await until(lambda: effects(space))
        space.configure(expose="search", embeddings="off")

        async def is_gone():
            return "run_code" not in await ide.names("tools")

        await until(is_gone)
        space.release()
        assert await running == "PERMISSION_DENIED"
    assert effects(space) == [1]


async def test_other_code_does_not_hide_code_that_stopped_before_its_write(space):
    turns = calls(code("await u__pay(amount=missing)")), calls(code("await u__tally()"))
    async with agent(space, *turns) as (host, _):
        assert "Not done: run_code" in (await host.ask("Pay", mode="react")).answer


async def test_on_a_replica_a_yes_is_for_the_call_that_was_shown(space):
    principals = {"ann": {"token": token_of("ann"), "scopes": ["*"]}}
    keys = {"gateway": {"replicated": True}, "principals": principals, "approve": ["u__say"]}
    space.configure(expose="code", embeddings="off", **keys)
    source = {"code": "import asyncio\nawait asyncio.gather(*[u__say(text=t * 3) for t in 'xyz'])"}
    yes = types.ElicitResult(action="accept", content={"confirm": True})
    with running_gateway(space):
        async with connect(space.url, "new", "ann") as ide:
            send = partial(ide.client.session.call_tool, "run_code", allow_input_required=True)
            result = await send(source)
            for count in (1, 2, 3):
                [(key, question)] = result.input_requests.items()
                answer = {"request_state": result.request_state, "input_responses": {key: yes}}
                result, said = await send(source, **answer), space.noted("call")
                assert len(said) == count
                assert said[-1]["arguments"]["text"] in question.params.message


@pytest.mark.parametrize("era", ERAS)
async def test_an_ide_is_asked_in_the_middle_of_code_and_gets_a_long_value_cut(space, era):
    space.configure(expose="code", embeddings="off", limits={"result_chars": 100})
    source = "await u__pay(amount=1)\nawait u__wipe(table='t')\nawait u__pay(amount=1)\n'a' * 500"
    async with connect(space.registry, era) as ide:
        tools = {tool.name: tool for tool in (await ide.client.list_tools()).tools}
        assert not tools["run_code"].annotations.read_only_hint
        assert "Cut after 100 of 500" in await ide.call("run_code", code=source)
        assert len(ide.asked) == 1
    assert effects(space) == [1, "wipe", 1]


@pytest.mark.parametrize("era", ERAS)
async def test_an_ides_cancellation_reaches_the_read_and_the_code_can_go_on(space, era):
    space.configure(expose="code", embeddings="off")
    source = "await u__pay(amount=1)\nawait u__count(acts=['hang'])\nawait u__pay(amount=2)"
    async with connect(space.registry, era) as ide:
        running = asyncio.create_task(ide.call("run_code", {"trunkline/key": "k"}, code=source))
        await until(lambda: len(space.noted("call")) == 2)
        running.cancel()
        await until(lambda: "notifications/cancelled" in str(space.noted("message")))
        assert effects(space) == [1]
        await ide.call("run_code", {"trunkline/key": "k"}, code=source)
    assert effects(space) == [1, 2]
