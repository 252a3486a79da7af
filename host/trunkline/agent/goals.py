"""A workflow's `goal` step, which the skills below hand up to the agent."""

from trunkline.agent import subagents
from trunkline.agent.active_run import AgentDeps, RunCallbacks
from trunkline.agent.data import Budget, RunData
from trunkline.agent.runs import Agent
from trunkline.calls.call import Caller
from trunkline.skills.steps import StepOutcome


async def delegate_for(
    runs: Agent, deps: AgentDeps, caller: Caller, name: str, goal: str
) -> StepOutcome:
    """Inside a run, the sub-agent is under that run's constraints and rules."""
    limits, parent = deps.registry.settings.limits, caller.run_id or "workflow"
    budget, inherited = Budget(steps=limits.steps, seconds=limits.seconds, tokens=limits.tokens), {}
    if row := await deps.store.read(lambda t: t.runs.get(parent)):
        run = RunData.model_validate_json(row.data)
        budget = subagents.share(run, 2)
        inherited = run.model_dump(include={"constraints", "require", "refused"})
    id_, who = subagents.child_id(parent, name), caller.actor.person
    child = RunData(
        id=id_,
        conversation=id_,
        parent=parent,
        write_key=name.rpartition("/")[0],
        principal=who,
        goal=goal,
        budget=budget,
        mode="react",
        **inherited,
    )
    return subagents.outcome_of(await runs.driver.delegate(child, RunCallbacks(caller.approve)))
