"""Runs that earlier versions stored. `old_runs.py` recorded them from those versions' own code."""

import json
from pathlib import Path

import pytest

from old_runs import SCENARIOS, configured, effects, finish, open_store
from trunkline import Host
from trunkline.agent.serialization import load_run

MOMENTS = {
    f"{file.stem}, {moment['scenario']}, {moment['moment']}": moment
    for file in sorted(Path(__file__).with_name("stored_runs").glob("*.jsonl"))
    for moment in map(json.loads, file.read_text().splitlines())
}


def insert_runs(space, runs):
    columns = ("id", "conversation", "principal", "goal", "state", "parent")
    names = ", ".join([*columns, "person", "data", "started", "updated"])
    with open_store(space) as db:
        for run in runs:
            values = [*(run[name] for name in columns), run["principal"], json.dumps(run)]
            db.execute(
                f"INSERT INTO host_runs ({names}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [*values, *["2026-01-01 00:00:00.000000"] * 2],
            )


@pytest.mark.parametrize("name", MOMENTS)
async def test_an_old_run_opens_and_finishes_with_no_write_repeated(space, name):
    moment = MOMENTS[name]
    scenario, old = SCENARIOS[moment["scenario"]], moment["runs"][0]
    with configured(space, scenario):
        async with Host.open(space.registry) as host:
            await host.runs()  # this creates the store
            for tool, arguments, key in moment["calls"]:
                await host.call(tool, arguments, key=key, approve=lambda _: True)
            insert_runs(space, moment["runs"])

            shown = await host.run_record(old["id"])
            assert shown.goal == old["goal"].replace("card-2", "***")  # 0.1.0 stored it unmasked
            for field in ("state", "mode", "question", "form", "approval_ids", "usage"):
                assert getattr(shown, field) == old[field]
            assert [step["id"] for step in shown.plan] == [step["id"] for step in old["plan"]]
            for approval_id in old["approval_ids"]:
                assert await host._runtime.agent.waiting_for(approval_id) == [old["id"]]

            run = await finish(host, old["id"])
            assert run.state == "FINISHED", run.reason
            assert "Done." in run.answer
            assert effects(space) == scenario.effects


@pytest.mark.parametrize("name", [name for name in MOMENTS if "react, FINISHED" in name])
async def test_a_conversation_continues_after_an_old_run(space, name):
    [old] = MOMENTS[name]["runs"]
    with configured(space, SCENARIOS["react"]) as model:
        async with Host.open(space.registry) as host:
            await host.runs()
            insert_runs(space, [old])
            await host.ask("Thanks", mode="react", conversation=old["conversation"])
    parts = [part for message in old["context"]["history"] for part in message["parts"]]
    assert model.sent()[0].results == [part["answer"]["text"] for part in parts if part["answer"]]


def stored_run(name):
    return json.loads(json.dumps(MOMENTS[f"last_of_format_1, {name}"]["runs"][0]))


def test_facts_that_were_only_in_sentences_become_fields():
    old = stored_run("failed skill, VALIDATING_RESULT 1")
    error = {"code": "NO_DATA", "message": "The step a stopped the skill: No such order."}
    old["context"]["history"][-1]["parts"][0]["answer"]["text"] = json.dumps({"error": error})
    old["context"]["ledger"] = ["WRITE u__pay({}): ok", "u__say({}): ok"]
    old["seen"] = ["sub_1"]
    run = load_run(json.dumps(old))
    assert run.mode_state.result.not_found == "No such order."
    assert [note.is_write for note in run.context.call_notes] == [True, False]
    assert [message.is_current_request for message in run.context.history] == [True, False]
    assert run.counted_sub_agents == ["sub_1"]


def test_an_old_run_opens_even_if_a_mask_changed_its_keys():
    old = stored_run("skill, VALIDATING_RESULT 1")
    old |= {"pending": {"***": "***"}, "last_result": {"***": "***"}, "work_is_masked": True}
    assert load_run(json.dumps(old)).work_is_masked
