"""A workflow's `goal` step, which the skills below hand up to the agent."""

from trunkline.agent import subagents
from trunkline.agent.data import Budget, RunData
from trunkline.agent.drive import Hooks, Tools
from trunkline.agent.runs import Runs
from trunkline.calls.call import Caller
from trunkline.skills.steps import Outcome


async def delegate_for(runs: Runs, tools: Tools, caller: Caller, name: str, goal: str) -> Outcome:
    """Inside a run, the sub-agent is under that run's constraints and rules."""
    limits, parent = tools.registry.settings.limits, caller.run_id or "workflow"
    budget, inherited = Budget(steps=limits.steps, seconds=limits.seconds, tokens=limits.tokens), {}
    if row := await tools.store.read(lambda t: t.runs.get(parent)):
        run = RunData.model_validate_json(row["data"])
        budget = subagents.share(run, 2)
        inherited = run.model_dump(include={"constraints", "require", "refused"})
    id_, who = subagents.child_id(parent, name), caller.principal.name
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
    return subagents.outcome_of(await runs.driver.delegate(child, Hooks(caller.approve)))
