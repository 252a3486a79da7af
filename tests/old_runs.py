"""Made-up tasks in every mode, and a script that records how an earlier version stores their runs.

    PYTHONPATH=OLD/host:OLD/common python tests/old_runs.py tests/host/agent/stored_runs/NAME.jsonl

OLD is a checkout of that version. Each line of the file is one moment of one task: the stored
runs, and the writes that had been made, with their keys.
"""

import asyncio
import json
import sqlite3
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import yaml

from scripted_model import ScriptedModel, calls, plans, says
from trunkline import Host
from trunkline.store import runs
from workspace import Workspace

PAY, WIPE = ("u__pay", {"amount": 5}), ("u__wipe", {"table": "card-1"})
FAILS_ONCE = ("u__pay", {"amount": 6, "acts": ["fail"]})
QUESTION = ("ask_user", {"question": "Go on?"})
MASKED = {"record": {"mask": r"card-\d", "mask_results": True}}
WINDOW = 8000


@dataclass
class Scenario:
    text: str
    effects: list
    """The amount of each payment, and the table of each wipe, once the run has finished."""
    moments: list
    """The states in which the script stops the run, each with how often it has been in it."""
    ask: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    main: list = field(default_factory=lambda: [says("Done.")])
    planner: list = field(default_factory=list)


def step(id_, call, **more):
    return {"id": id_, "tool": call[0], "arguments": call[1], **more}


_REACT = [calls(FAILS_ONCE), calls(FAILS_ONCE, PAY), calls(PAY), calls(WIPE), calls(QUESTION)]
SCENARIOS = {
    "react": Scenario(
        "Pay",
        [6, 5, "card-1"],
        [("CALLING_TOOL", 2), ("VALIDATING_RESULT", 3), ("WAITING_INPUT", 1), ("FINISHED", 1)],
        {"mode": "react"},
        main=[*_REACT, says("Done.")],
    ),
    "masked": Scenario(
        "Pay with card-2",
        [5, "card-1"],
        [("WAITING_APPROVAL", 1)],
        {"mode": "react"},
        MASKED,
        main=[calls(PAY), calls(WIPE), says("Done.")],
    ),
    "plan": Scenario(
        "Pay",
        [5, 6, 7, "card-1"],
        [("WAITING_INPUT", 1), ("NEED_REPLAN", 1), ("WAITING_APPROVAL", 1)],
        {"mode": "plan"},
        planner=[
            calls(QUESTION),
            plans(step("a", PAY), step("b", FAILS_ONCE, needs=["a"])),
            plans(
                step("again", PAY),
                step("c", FAILS_ONCE, needs=["again"]),
                {"id": "d", "goal": "Delegated: pay 7", "needs": ["c"]},
                step("e", WIPE, needs=["d"]),
                step("f", ("u__count", {}), needs=["e"]),
            ),
        ],
    ),
    "sub-agent": Scenario(
        "Pay",
        [7],
        [("VALIDATING_RESULT", 1)],
        {"mode": "plan"},
        planner=[plans({"id": "a", "goal": "Delegated: pay 7"})],
    ),
    "skill": Scenario(
        "Charge a fee",
        [5],
        [("WAITING_INPUT", 1), ("WAITING_INPUT", 2), ("VALIDATING_RESULT", 1), ("VERIFYING", 1)],
    ),
    "failed skill": Scenario("Charge a fee of 500", [5], [("VALIDATING_RESULT", 1)]),
    "file": Scenario(
        "List the errors", [], [("VALIDATING_RESULT", 1)], {"document": "ok\n" * 4300}
    ),
}
_WORKFLOW = {
    "inputs": {"amount": {"type": "number"}},
    "examples": ["Charge a fee of {amount}"],
    "steps": [
        step("limit", ("u__count", {}), check="inputs.amount < 100", otherwise="Which amount?"),
        step("pay", ("u__pay", {"amount": "${{ inputs.amount }}"}), needs=["limit"]),
    ],
    "report": "Done.",
}


@contextmanager
def configured(space, scenario):
    """The model's reply depends only on the request, so it fits a run at any moment."""

    def playing(script):
        def reply(request):
            turns = script
            if request.messages[0].text.startswith("Delegated"):
                turns = [calls(("u__pay", {"amount": 7})), says("Paid.")]
            played = sum(1 for message in request.messages if message.role == "model")
            return turns[min(played, len(turns) - 1)]

        return [reply]

    folder = space.folder / "skills" / "charge"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text("---\nname: charge\ndescription: Charge a fee.\n---\n")
    (folder / "workflow.yaml").write_text(yaml.safe_dump(_WORKFLOW))
    with ScriptedModel(main=playing(scenario.main), planner=playing(scenario.planner)) as model:
        models = model.settings(context_window=WINDOW)
        space.configure(models=models, skills=["skills"], embeddings="off", **scenario.settings)
        yield model


async def finish(host, id_):
    """Approve and answer whatever the run asks."""
    run = await host.resume(id_)
    for _ in range(8):
        if run.state in ("FINISHED", "FAILED"):
            break
        for approval in await host.approvals():
            await host.approve(approval["id"])
        run = await host.resume(id_, "5" if run.form else "yes")
    return run


def effects(space):
    made = [effect["arguments"] for effect in space.noted("effect")]
    return [arguments.get("amount") or arguments["table"] for arguments in made]


def open_store(space):
    return closing(sqlite3.connect(space.folder / ".trunkline/host.db", isolation_level=None))


class Killed(Exception):
    pass


async def run_until_killed(space, scenario, must_die):
    """`must_die` takes the state and the move of each save. Return the calls that were made."""
    table = getattr(runs, "RunTable", None) or runs.Runs
    save, made = table.save, []

    def save_or_die(self, id_, owner, state, data, move):
        if must_die(state, move):
            raise Killed
        return save(self, id_, owner, state, data, move)

    async with Host.open(space.registry) as host:
        pipeline = host._runtime.pipeline if hasattr(host, "_runtime") else host._path
        run_call = pipeline.run

        async def note_call(call):
            result = await run_call(call)
            is_own = call.caller.key.startswith("run_")  # and not a step of a workflow
            if is_own and not (result.error and result.error.details):
                made.append([call.name, call.arguments, call.caller.key])
            return result

        pipeline.run = note_call
        with patch.object(table, "save", save_or_die), suppress(Killed, ExceptionGroup):
            await finish(host, (await host.ask(scenario.text, **scenario.ask)).id)
    return made


async def record(name, wanted_state, times):
    states = []

    def is_past_the_moment(state, move):
        if states.count(wanted_state) == times:
            return True
        if move:
            states.append(state)
        return False

    with tempfile.TemporaryDirectory() as folder:
        space = Workspace(Path(folder))
        with configured(space, SCENARIOS[name]):
            made = await run_until_killed(space, SCENARIOS[name], is_past_the_moment)
        with open_store(space) as db:
            stored = [json.loads(data) for (data,) in db.execute("SELECT data FROM host_runs")]
    if name == "file":  # the pieces' own runs are large, and are not needed again
        stored = [run for run in stored if run["parent"] is None]
    return {"scenario": name, "moment": f"{wanted_state} {times}", "runs": stored, "calls": made}


if __name__ == "__main__":
    with Path(sys.argv[1]).open("w") as file:
        for name, scenario in SCENARIOS.items():
            for moment in scenario.moments:
                line = asyncio.run(record(name, *moment))
                print(json.dumps(line, separators=(",", ":")), file=file)
