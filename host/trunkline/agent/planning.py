"""A plan: the planner submits steps, code runs them, and only what failed is planned again."""

from functools import partial

from pydantic import TypeAdapter, ValidationError

from trunkline.agent import prompts, react, subagents
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.context import ask_main
from trunkline.agent.data import Answer, Message, Part
from trunkline.agent.places import note_replan, place_in_plan, work_of
from trunkline.agent.requests import ModelFault, Offered, Request, head_of
from trunkline.agent.states import Move, State, Stop
from trunkline.calls.call import Call
from trunkline.calls.exposure import describe, tokens_of
from trunkline.guard.arguments import parse_arguments
from trunkline.skills.runner import StepRunner, check_tools
from trunkline.skills.steps import Step, StepOutcome, problems
from trunkline.sources.result import Result
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object, compact_json

_TEXT = {"type": "string"}
_STEP = {
    "id": _TEXT,
    "tool": _TEXT,
    "arguments": {"type": "object"},
    "goal": {"type": "string", "description": "In place of a tool: a task for a sub-agent."},
    "needs": {"type": "array", "items": _TEXT},
    "optional": {"type": "boolean"},
    "timeout": {"type": "number"},
}
_STEPS = {"type": "array", "items": {"type": "object", "properties": _STEP, "required": ["id"]}}
SUBMIT = Offered(
    "submit_plan",
    "Hand in the steps.",
    {"type": "object", "properties": {"steps": _STEPS}, "required": ["steps"]},
)
_PLANNER = """\
Plan the user's task as the fewest steps, and call submit_plan. Code runs them, side by side \
unless one `needs` another. An argument may hold ${{ steps.ID.field }}, a field of an earlier \
result, or ${{ steps.ID.text }}. Where what to do depends on reading a result, give a `goal`.
The tools that a step may name:"""
_FOUND_TOOLS = 20
_SHARE_FOR_TOOLS = _SHARE_FOR_RESULTS = 0.4


async def plan(drive: ActiveRun) -> Move:
    run = drive.run
    if run.planned:
        return await answer(drive)
    message = await _ask_planner(drive)
    for call in message.calls:
        call.answer = Answer(text="Call submit_plan.", status=Code.UNKNOWN_TOOL)
    run.plan_talk += [message] if message.parts else []
    submitted = next((call for call in message.calls if call.name == SUBMIT.name), None)
    for call in [] if submitted else message.calls:
        question = parse_arguments(call.text).get("question")
        if call.name == prompts.ASK_USER.name and isinstance(question, str):
            call.answer, run.question = Answer(text="The user's answer follows."), question
            return Move(State.WAITING_INPUT, "the planner asks the user")
    try:
        if submitted is None:
            run.plan_talk += [] if message.calls else [Message.of("host", "Call submit_plan.")]
            raise Failure(Code.INVALID_ARGUMENT, "The planner submitted no plan.")
        run.plan = await _accepted(drive, submitted)
    except Failure as refusal:
        if submitted:
            submitted.answer = Answer(text=f"Refused, and nothing was run: {refusal.message}")
        return _again(drive, refusal.message)
    submitted.answer, run.planned = Answer(text="Accepted."), True
    return Move(State.CALLING_TOOL, "the plan is: " + ", ".join(step.id for step in run.plan))


async def run_plan(drive: ActiveRun) -> Move:
    run, runner = drive.run, _runner(drive)
    await runner.run()
    if waiting := runner.having("waiting"):
        run.approval_ids = [str(as_object(o.error).get("approval_id")) for _, o in waiting]
        return Move(State.WAITING_APPROVAL, ", ".join(s.id for s, _ in waiting) + " needs approval")
    return Move(State.VALIDATING_RESULT, "every step has an outcome")


async def validate(drive: ActiveRun) -> Move:
    run, runner = drive.run, _runner(drive)
    failures = runner.having("failed", required=True)
    if any(as_object(o.error).get("code") != Code.PERMISSION_DENIED for _, o in failures):
        run.planned = False
        told = f"{_outcomes(drive, 'planner')}\nSubmit steps in place of those that failed or are "
        run.plan_talk.append(Message.of("host", told + "blocked. The others stand."))
        return _again(drive, "; ".join(f"{step.id} failed: {o.text[:200]}" for step, o in failures))
    told = f"The steps that were run for this, and their results:\n{_outcomes(drive, 'main')}"
    run.context.history.append(Message.of("host", f"{told}\nNow answer the user."))
    return Move(State.PLANNING, "a step was refused" if failures else "the plan has run")


async def answer(drive: ActiveRun) -> Move:
    reply = await ask_main(drive, ())
    text = reply.message.text.strip()
    if not text:
        raise Stop(
            "The model gave no answer.", f"`trunkline runs show {drive.run.id}` has the steps."
        )
    reply.message.parts = [part for part in reply.message.parts if part.kind != "call"]
    drive.run.context.history.append(reply.message)
    drive.run.answer = text
    react.warn_if_cut(drive, reply)
    return Move(State.VERIFYING, "the model answers")


async def _ask_planner(drive: ActiveRun) -> Message:
    run, models, exposure = drive.run, drive.deps.models, drive.deps.exposure
    if why := models.missing("planner"):
        raise Stop("It needs a planner.", why)
    await drive.deps.catalog.discover(retry=False)
    tools = await exposure.permitted(drive.actor)
    room = models.settings("planner").context_window * _SHARE_FOR_TOOLS
    if exposure.uses_search(tools) or sum(map(tokens_of, tools)) > room:
        found = await exposure.search(drive.actor, run.goal[:20_000], _FOUND_TOOLS, wait=True)
        tools = [drive.deps.catalog.tools[one["name"]] for one in found["tools"]]
    listed = [
        compact_json(describe(tool)) for tool in tools if (room := room - tokens_of(tool)) > 0
    ]
    context, history = run.context, run.context.history
    asked = max(
        n for n, m in enumerate(history) if m.role == "user" and m.text.startswith(run.goal)
    )
    earlier = [f"{m.role}: {m.text[:1000]}" for m in history[:asked][-6:] if m.text]
    unknown = [f"OUTCOME_UNKNOWN, never to be repeated: {one}" for one in context.unknown.values()]
    task = "\n".join(filter(None, [context.summary, *earlier, *unknown, history[asked].text]))
    talk = [Message.of("user", task), *run.plan_talk]
    request = Request(
        "\n".join([run.instructions, _PLANNER, *listed]), talk, [SUBMIT, prompts.ASK_USER]
    )
    try:
        return react.tidied(await models.ask("planner", request, run.usage), talk)
    except ModelFault as fault:
        raise Stop(f"The planner failed: {fault}", "Check `models`, or use --mode react.") from None


async def _accepted(drive: ActiveRun, submitted: Part) -> list[Step]:
    """Finished steps are facts: a new plan can neither change nor repeat them."""
    run, given = drive.run, parse_arguments(submitted.garbled or submitted.text).get("steps")
    try:
        adapter = TypeAdapter(list[Step])
        steps = (
            adapter.validate_json(given)
            if isinstance(given, str)
            else adapter.validate_python(given)
        )
    except ValidationError as error:
        wrong = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        raise Failure(Code.INVALID_ARGUMENT, f"steps: {'; '.join(wrong)}") from None
    done = {
        s.id: s
        for s in run.plan
        if s.id in run.outcomes and run.outcomes[s.id].status in ("ok", "unknown")
    }
    for step in steps:
        if (old := done.get(step.id)) and work_of(old) != work_of(step):
            raise Failure(Code.CONFLICT, f"The step {step.id} has run, and cannot be changed.")
    new = [step for step in steps if step.id not in done]
    merged = [*done.values(), *new]
    if wrong := [f"{merged[place].id}: {said}." for place, said in problems(merged, ())]:
        raise Failure(Code.INVALID_ARGUMENT, " ".join(wrong[:5]))
    if run.usage.steps + len(new) > run.budget.steps:
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"Only {run.budget.steps - run.usage.steps} more steps are allowed.",
        )
    await check_tools(drive.deps.catalog, drive.actor.principal, new)
    run.usage.steps += len(new)
    note_replan(run, list(done), steps)
    run.outcomes, run.sent = {id_: run.outcomes[id_] for id_ in done}, {}
    return merged


def _again(drive: ActiveRun, why: str) -> Move:
    run = drive.run
    if run.replans >= drive.deps.registry.settings.limits.replans:
        raise Stop(
            f"{run.replans + 1} plans did not work. Last: {why}",
            "A person should look at that step.",
        )
    run.replans += 1
    return Move(State.NEED_REPLAN, why)


def _runner(drive: ActiveRun) -> StepRunner:
    run, tools = drive.run, drive.deps.catalog.tools

    def writes(step: Step) -> bool:
        return step.tool not in tools or tools[step.tool].is_write

    async def call(step: Step, arguments: Json) -> Result:
        """The key goes by the write itself, so under a new id it is still not repeated."""
        part = Part(kind="call", name=step.tool or "", id=step.id, text=compact_json(arguments))
        if writes(step):
            part.signature = await drive.signature_of(part.name, arguments)
            part.place = await place(step, part.signature, 0)
        await drive.assign_key(part)
        caller = drive.caller(part.key, shorten=False)
        result = await drive.call(Call(caller, part.name, arguments, step.id))
        drive.take_in(part.name, result)
        if writes(step):
            drive.note_write(part.name, part, result)
        return result

    async def place(step: Step, signature: str, nth: int) -> int:
        found = place_in_plan(run, signature, step.id, nth)
        await drive.save()
        return found

    async def delegate(step: Step, goal: str) -> StepOutcome:
        open_ = sum(bool(s.goal) for s in run.plan if s.id not in run.outcomes)
        budget = subagents.share(run, max(open_, 1))
        name = f"{step.id}/{run.replans}"
        child = await subagents.delegate(drive, name, goal, budget, place=partial(place, step))
        return subagents.outcome_of(child)

    return StepRunner(
        run.plan, {}, run.outcomes, run.sent, call, delegate, writes, drive.save, run.began
    )


def _outcomes(drive: ActiveRun, role: str) -> str:
    run = drive.run
    window = drive.deps.models.settings("planner" if role == "planner" else "main").context_window
    share = _SHARE_FOR_RESULTS if role == "main" else _SHARE_FOR_RESULTS / 4
    room, lines = int(window * share) // max(len(run.plan), 1), list[str]()
    for step in run.plan:
        outcome = run.outcomes[step.id]
        head = head_of(outcome.text, room)
        cut = " [cut]" * (len(head) < len(outcome.text))
        code = as_object(outcome.error).get("code", outcome.status)
        mark = react.REPLAYED if outcome.earlier_call else ""
        lines.append(f"{step.id} ({step.tool or 'sub-agent'}): {code}: {mark}{head}{cut}")
    return "\n".join(lines)
