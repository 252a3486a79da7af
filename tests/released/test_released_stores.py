"""Each store that a release really wrote opens whole. `record.py` saved them."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from released_stores import FOLDER, NEW_TICKET, PAYMENT, STORES, write_project
from trunkline import Host
from workspace import Workspace, code_of

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def space(tmp_path, release):
    write_project(space := Workspace(tmp_path))
    (tmp_path / ".trunkline").mkdir()
    for store in STORES:
        with closing(sqlite3.connect(tmp_path / ".trunkline" / f"{store}.db")) as conn:
            conn.executescript(
                (release / f"{store}.sql").read_text().replace(FOLDER, str(tmp_path))
            )
    return space


@pytest.fixture
def answers(release, tmp_path):
    return json.loads((release / "answers.json").read_text().replace(FOLDER, str(tmp_path)))


@pytest.fixture
def at_that_time(answers, monkeypatch):
    """Holds and approvals expire, so the host's clock is set back to just after the recording."""
    age = datetime.now(UTC) - datetime.fromisoformat(answers["time"])
    monkeypatch.setattr("trunkline.store.rows._clock", lambda zone: datetime.now(zone) - age)


pytestmark = pytest.mark.usefixtures("at_that_time")


def only_fields_of(old, new):
    """The new value without the fields that were added since the old one."""
    if isinstance(old, dict) and isinstance(new, dict):
        old.pop("stale", None)  # a watchlist ages, and one with no date is always stale
        return {key: only_fields_of(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(only_fields_of, old, new))
    return new


async def assert_same_answers(host, answers, store):
    for tool, arguments, old in answers[store]:
        new = (await host.call(f"{store}__{tool}", arguments)).data
        assert only_fields_of(old, new) == old


def effects(space):
    return [effect["arguments"] for effect in space.noted("effect")]


async def test_the_record_approvals_runs_and_memories_are_all_there(space, answers):
    async with Host.open(space.registry) as host:
        assert only_fields_of(answers["calls"], await host.calls()) == answers["calls"]
        approvals = await host.approvals(all=True)
        assert only_fields_of(answers["approvals"], approvals) == answers["approvals"]
        for row in [*approvals, *await host.calls(), *await host.runs(), *await host.memories()]:
            assert row["person"] == row["principal"]
        for old in answers["runs"].values():
            new = await host.run_record(old["id"])
            assert (new.state, new.goal, new.question) == (
                old["state"],
                old["goal"],
                old["question"],
            )
            assert new.transitions == old["transitions"]
        assert [memory["text"] for memory in await host.memories()] == ["I prefer short answers"]


async def test_an_open_hold_still_holds_and_a_key_still_replays(space):
    async with Host.open(space.registry) as host:
        [unknown] = await host.calls(unsettled=True)
        held = await host.call("u__pay", {"amount": 2, "acts": ["die"]})
        assert (code_of(held), held.error.details["call_id"]) == ("OUTCOME_UNKNOWN", unknown["id"])
        replayed = await host.call("u__pay", {"amount": 1}, key="paid")
        assert replayed.text == "done" and replayed.earlier_call
        await host.settle(unknown["id"], applied=True)
        assert await host.calls(unsettled=True) == []
    assert effects(space) == []


async def test_a_hold_or_key_from_before_persons_blocks_everyone_in_its_role(space):
    async with Host.open(space.registry) as host:
        held = await host.call("u__pay", {"amount": 2, "acts": ["die"]}, person="u-1")
        keyed = await host.call("u__pay", {"amount": 1}, key="paid", person="u-1")
        assert (code_of(held), code_of(keyed)) == ("OUTCOME_UNKNOWN", "CONFLICT")
        assert effects(space) == []
        for person in ("local", "u-1"):  # a key from after the upgrade is one person's
            assert (
                await host.call("u__pay", {"amount": 1}, key="new", person=person)
            ).text == "done"
    assert effects(space) == [{"amount": 1}] * 2


async def test_a_waiting_approval_still_lets_its_call_run_once(space):
    async with Host.open(space.registry) as host:
        [waiting] = [one for one in await host.approvals() if one["arguments"] == {"table": "logs"}]
        await host.approve(waiting["id"])
        assert (await host.call("u__wipe", {"table": "logs"})).text == "done"
        assert code_of(await host.call("u__wipe", {"table": "logs"})) == "APPROVAL_REQUIRED"
    assert effects(space) == [{"table": "logs"}]


async def test_waiting_runs_continue_and_repeat_no_write(space, answers):
    for_approval, for_input = (
        answers["runs"]["waits_for_approval"],
        answers["runs"]["waits_for_input"],
    )
    async with Host.open(space.registry) as host:
        await host.approve(for_approval["approval_ids"][0])
        assert (await host.resume(for_approval["id"])).answer.endswith("\ndrafts is cleared.")
        assert effects(space) == [{"table": "drafts"}]  # the release had made the payment
        run = await host.resume(for_input["id"], "notes", approve=lambda _: True)
        if run.state == "WAITING_INPUT":  # a skill that writes is confirmed first
            run = await host.resume(run.id, "yes", approve=lambda _: True)
        assert run.answer.endswith("\nnotes is cleared.")
    assert effects(space) == [{"table": "drafts"}, {"amount": 3}, {"table": "notes"}]


async def test_tickets_keep_their_comments_index_and_numbers(space, answers):
    async with Host.open(space.registry) as host:
        await assert_same_answers(host, answers, "tickets")
        again = await host.call("tickets__create_ticket", NEW_TICKET, key="ticket")
        another = await host.call("tickets__create_ticket", NEW_TICKET, key="another")
        assert (again.data["key"], another.data["key"]) == ("HELP-3", "HELP-4")


async def test_documents_are_found_and_a_restricted_one_stays_restricted(space, answers):
    async with Host.open(space.registry) as host:
        await assert_same_answers(host, answers, "knowledge")
        listed = await host.call("knowledge__list_documents", {}, principal="intern")
        assert "badges" in listed.text and "bonus" not in listed.text


async def test_purchasing_records_are_whole_and_a_payment_is_not_approved_twice(space, answers):
    async with Host.open(space.registry) as host:
        await assert_same_answers(host, answers, "suppliers")
        again = await host.call("suppliers__approve_payment", PAYMENT, approve=lambda _: True)
        assert code_of(again) == "CONFLICT"
