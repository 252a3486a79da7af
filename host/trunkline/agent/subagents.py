"""A sub-agent has its own context, a share of the budget, and its parent's rights and rules."""

from typing import Literal

from trunkline.agent.active_run import ActiveRun, AgentDeps, ParentLink, RunCallbacks
from trunkline.agent.data import Budget, RunData, RunWrites
from trunkline.agent.serialization import load_run
from trunkline.agent.states import State
from trunkline.calls.call import Caller
from trunkline.calls.client_names import stored_client_name
from trunkline.skills.steps import StepOutcome
from trunkline.skills.workflows import GoalStep
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import digest

_MAX_SUMMARY_CHARS = 4000


async def delegate(
    active: ActiveRun,
    name: str,
    goal: str,
    budget: Budget,
    mode: Literal["react", "direct"],
    link: ParentLink,
) -> RunData:
    """The same name leads to the same sub-agent, so one that has ended is not run again."""
    run = active.run
    child = RunData(
        id=_child_id(run.id, name),
        conversation=run.conversation,
        principal=run.principal,
        person=run.person,
        client=run.client,
        parent=run.id,
        goal=goal,
        budget=budget,
        mode=mode,
        writes=RunWrites(key_prefix=run.id),
    )
    _inherit_rules(child, run)
    child.context.unfinished = run.context.unfinished
    child.writes.batches = dict(run.writes.batches)
    child = await active.run_sub_agent(child, RunCallbacks(active.callbacks.approve), link)
    active.count_sub_agent(child)
    return child


async def make_for_workflow(deps: AgentDeps, caller: Caller, step: GoalStep) -> RunData:
    """If a run called the workflow, the sub-agent is under that run's budget and rules."""
    parent_id = caller.run_id or "workflow"
    id_ = _child_id(parent_id, step.name)
    masks = deps.policy().masks.of(caller.actor.person)
    child = RunData(
        id=id_,
        conversation=id_,
        principal=caller.actor.principal.name,
        person=caller.actor.person,
        client=stored_client_name(caller.actor.client, masks),
        parent=parent_id,
        goal=step.goal,
        budget=Budget.of(deps.registry.settings.limits),
        mode="react",
        writes=RunWrites(key_prefix=step.key_prefix),
    )
    if row := await deps.store.read(lambda t: t.runs.get(parent_id)):
        parent = load_run(row.data)
        child.budget = share_budget(parent, 2)
        _inherit_rules(child, parent)
    return child


def share_budget(run: RunData, sub_agents: int) -> Budget:
    """An equal share of what is left. One share of the tokens is kept for the parent's answer."""
    return Budget(
        steps=max((run.budget.steps - run.usage.steps) // sub_agents, 3),
        seconds=max(run.budget.seconds - run.usage.seconds, 1),
        tokens=max(run.budget.tokens - run.usage.tokens, 0) // (sub_agents + 1),
    )


def as_step_outcome(child: RunData) -> StepOutcome:
    """Only the sub-agent's summary goes back to its parent. Half of one must feed no later step."""
    if child.state is State.FINISHED:
        summary = (child.output.answer or "")[:_MAX_SUMMARY_CHARS]
        if not child.output.is_cut_off:
            return StepOutcome(status="ok", text=summary)
        message = f"The sub-agent's answer was cut off after: {summary}"
        return StepOutcome.of_failure(Failure(Code.DOWNSTREAM_ERROR, message))
    if child.state is State.WAITING_APPROVAL:
        message = "Not run: a step of a sub-agent must first be approved. Ask the user."
        failure = Failure(Code.APPROVAL_REQUIRED, message, approval_id=child.wait.approval_ids[0])
    else:
        message = child.output.reason or "The sub-agent gave no answer."
        failure = Failure(Code.DOWNSTREAM_ERROR, message)
    return StepOutcome.of_failure(failure)


def is_stopped(run: RunData, name: str) -> bool:
    """Whether that sub-agent failed only because its model was unavailable."""
    return _child_id(run.id, name) in run.stopped_sub_agents


def _child_id(parent_id: str, name: str) -> str:
    return f"sub_{digest([parent_id, name])[:24]}"


def _inherit_rules(child: RunData, parent: RunData) -> None:
    child.options.constraints = list(parent.options.constraints)
    child.options.model = parent.options.model
    child.options.require = list(parent.options.require)
    child.writes.refused_tools = dict(parent.writes.refused_tools)
