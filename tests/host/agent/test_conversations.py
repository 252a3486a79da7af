"""What `ask` says that it understood, its sources, its questions and its refusals."""

import asyncio
import json
import os
import pty
import select

import pytest

from company import answer, configure_company
from scripted_model import ScriptedModel, calls, says
from trunkline import Failure, Host

REPORT = "the lift in block C is stuck"


async def tickets_titled(host, title):
    found = await host.call("tickets__search_tickets", {"query": title, "all_words": True})
    return [(ticket["project"], ticket["title"]) for ticket in found.data["tickets"]]


async def test_the_first_line_says_what_was_understood_and_the_next_what_was_not_applied(space):
    async with Host.open(configure_company(space)) as host:
        run = await host.ask("how many open tickets in OPS come from Lisbon and are not high")
        first, second, *_ = run.answer.splitlines()
        assert first.startswith("Understood as: list and count tickets (state: unresolved; project")
        assert "Lisbon" in second and "not high" in second
        assert run.understood["inputs"] == {
            "show": "count",
            "state": "unresolved",
            "project": "OPS",
        }
        assert run.understood["not_applied"] == ["come from Lisbon and are not high"]
        assert [call["tool"] for call in run.calls] == [
            "skills__list-tickets",
            "tickets__count_tickets",
        ]
        assert {call["tool"] for call in run.lookups} == {
            "tickets__find_mentions",
            "suppliers__find_mentions",
        }
        assert (await answer(host, "OPS-3是什么状态")).startswith(
            "理解为：查看工单（工单：OPS-3）。"
        )
        assert "“2025”" in (await answer(host, "Screen Acme Ltd for sanctions in 2025"))


async def test_the_sources_are_what_the_answer_cites_and_no_more(space):
    async with Host.open(configure_company(space)) as host:
        run = await host.ask("How was ERR_TOKEN_EXPIRED fixed before?")
        assert run.sources[0] == {
            "title": "OPS-1 Portal sign-in fails with ERR_TOKEN_EXPIRED",
            "uri": "ticket:///OPS-1",
        }
        [passage] = [one for one in run.sources if one["uri"].startswith("knowledge:///")]
        assert passage["title"] in run.answer
        review = await host.ask("Review Northwind")
        assert all(source["title"] in review.answer for source in review.sources)
        assert {"title": "deliveries.csv:68", "uri": "deliveries.csv#line=68"} in review.sources
        assert (await host.ask("how many tickets are open")).sources == []


async def test_a_models_sources_are_the_results_that_it_names(space):
    search = calls(("tickets__search_tickets", {"query": "ERR_TOKEN_EXPIRED"}))
    with ScriptedModel(main=[search, says("OPS-15 is still open.")]) as model:
        async with Host.open(configure_company(space, models=model.settings())) as host:
            run = await host.ask("What is left to do about tokens?", mode="react")
    assert [source["uri"] for source in run.sources] == ["ticket:///OPS-15"]
    assert run.understood is None


async def test_a_refusal_is_a_reply_in_the_users_language_with_things_to_try(space):
    async with Host.open(configure_company(space)) as host:
        run = await host.ask("Compose a sonnet on walruses")
        assert (run.state, run.declined, run.understood) == ("FAILED", True, None)
        assert run.reason.startswith("I can't do that here, and I found nothing about it in the")
        assert "\n- Can we keep working with [supplier]?" in run.reason
        chinese = await host.ask("推荐一部恐怖电影")
        assert "您可以这样问：\n- " in chinese.reason and "You can" not in chinese.reason
        assert (await answer(host, "thanks!")) == "You're welcome."
        assert (await host.ask("yes")).reason == "No question is open, so I did nothing."
    done = space.run("ask", "Block Northwind", status=1)
    assert done.stdout.startswith("I can't do that here.\n")


async def test_a_new_request_ends_an_open_question_and_starts_a_run_of_its_own(space):
    async with Host.open(configure_company(space)) as host:
        for number, (text, skill) in enumerate(
            [
                ("What is the status of OPS-3?", "show-ticket"),
                ("what is a clerk's limit for one payment", "answer-from-documents"),
                ("还有多少工单没解决", "list-tickets"),
            ]
        ):
            asked = await host.ask("I need a supplier review", conversation=f"c{number}")
            assert asked.question == "Which supplier?"
            run = await host.ask(text, conversation=asked.conversation)
            assert (run.goal, run.understood["skill"]) == (text, skill) and run.id != asked.id
            assert (await host.run_record(asked.id)).declined


async def test_one_of_several_is_chosen_by_its_position_or_not_at_all(space):
    async with Host.open(configure_company(space)) as host:
        for text, reply, name in [
            ("Review Northwind and Quillmere", "the second", "Quillmere Plastics GmbH"),
            ("评估一下青禾和拓岩", "第一个", "青禾包装有限公司"),
            ("Review Northwynd", "yes", "Northwind Components"),
        ]:
            asked = await host.ask(text)
            assert "\n1. " in asked.question
            run = await host.ask(reply, conversation=asked.conversation)
            assert run.id == asked.id and run.understood["inputs"] == {"supplier": name}
        asked = await host.ask("Which invoices were overdue on 03/04/2026?")
        assert "YYYY-MM-DD" in asked.question
        assert (await host.resume(asked.id, "取消")).reason == "All right, I did nothing."


async def test_a_ticket_is_filed_once_and_only_after_a_yes(space):
    async with Host.open(configure_company(space)) as host:
        duplicate = await host.ask("File a ticket: sign-in fails with ERR_TOKEN_EXPIRED")
        assert "Likely duplicates:\n- OPS-1 " in duplicate.question
        assert "Project: OPS" in duplicate.question

        for number, replies in enumerate([["no", "yes"], ["Review Northwind", "yes"]]):
            await host.ask(f"Open a ticket: {REPORT}", conversation=f"c{number}")
            for reply in replies:
                run = await host.ask(reply, conversation=f"c{number}")
            assert run.declined and await tickets_titled(host, REPORT) == []

        asked = await host.ask(f"Open a ticket: {REPORT}")
        changed = await host.ask("in IT, please", conversation=asked.conversation)
        assert "Project: IT" in changed.question and await tickets_titled(host, REPORT) == []
        filed = await host.ask("好的", conversation=asked.conversation)
        assert f"Filed as {filed.sources[0]['title']}." in filed.answer
        assert (await host.ask("yes", conversation=asked.conversation)).declined
        assert (await host.resume(filed.id, "yes")).answer == filed.answer
        assert await tickets_titled(host, REPORT) == [("IT", REPORT)]

        refused = await host.ask(f"Open a ticket: {REPORT}", principal="intern")
        assert refused.declined and "You may not use tickets__create_ticket" in refused.reason


async def test_a_reply_that_is_more_than_a_yes_or_no_files_nothing(space):
    async with Host.open(configure_company(space)) as host:
        for reply in ("No! Block D", "No, the lift in block D is stuck", "不用了，已经修好了"):
            asked = await host.ask(f"Open a ticket: {REPORT}")
            run = await host.ask(reply, conversation=asked.conversation)
            assert run.declined and ("did nothing" in run.reason or "没有做" in run.reason)
        asked = await host.ask(f"Open a ticket: {REPORT}")
        for reply in ("Yes, but block D", "yes, please file the ticket"):
            run = await host.ask(reply, conversation=asked.conversation)
            assert run.id == asked.id and "plain yes or no" in run.question
        assert await tickets_titled(host, REPORT) == []
        await host.ask("yes", conversation=asked.conversation)
        assert [title for _, title in await tickets_titled(host, REPORT)] == [REPORT]


async def test_a_yes_counts_only_for_the_draft_that_was_shown(space):
    async with Host.open(configure_company(space)) as host:
        asked = await host.ask(f"Open a ticket: {REPORT}")
        replies = (host.resume(asked.id, reply) for reply in ("in IT, please", "yes"))
        changed, accepted = await asyncio.gather(*replies, return_exceptions=True)
        filed = await tickets_titled(host, REPORT)
        if isinstance(accepted, Failure):
            assert "Project: IT" in changed.question and filed == []
        else:  # the yes came first
            assert [project for project, _ in filed] != ["IT"]


async def test_a_draft_is_whole_or_refused(space):
    record = {"mask": [r"\b\d{16}\b"], "mask_results": True}
    async with Host.open(configure_company(space, record=record)) as host:
        refused = await host.ask("File a ticket: refund to card 4111222233334444 bounced")
        assert refused.declined and "masked" in refused.reason
        story = "the lift stopped between floors and " * 80 + "nobody came"
        asked = await host.ask(f"File a ticket: {story}")
        key = (await host.resume(asked.id, "yes")).sources[0]["title"]
        ticket = (await host.call("tickets__get_ticket", {"key": key})).data
        assert ticket["description"] == story and story.startswith(ticket["title"][:-1] + " ")


async def test_the_users_own_skill_wins_over_a_shipped_one_that_fits_as_well(space):
    folder = space.folder / "skills" / "late"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: late\ndescription: Ours.\n---\n")
    flow = {
        "inputs": {"supplier": {"type": "string"}},
        "entities": {"supplier": "name"},
        "cues": ["{supplier} + late"],
        "steps": [{"id": "lookup", "tool": "suppliers__get_status"}],
    }
    (folder / "workflow.yaml").write_text(json.dumps(flow))
    async with Host.open(configure_company(space, skills=["skills"])) as host:
        run = await host.ask("Was Northwind Components late?")
    assert [call["tool"] for call in run.calls] == ["skills__late", "suppliers__get_status"]


async def test_a_lookup_shows_a_caller_nothing_that_they_may_not_see(space):
    async with Host.open(configure_company(space, approve=["suppliers__find_mentions"])) as host:
        run = await host.ask("What is the status of PROC-1?", principal="intern")
        assert "late for the third time" not in str(run.as_json())
        assert [call["tool"] for call in run.lookups] == ["tickets__find_mentions"]
        assert await host.approvals() == []
        assert run.warnings[0].startswith("suppliers__find_mentions could not be asked")


def test_at_a_terminal_a_question_is_answered_in_place(space):
    configure_company(space)
    ours, theirs = pty.openpty()
    process = space.start(
        "ask", "I need a supplier review", stdin=theirs, stdout=theirs, stderr=theirs
    )
    screen = b""
    for expected, typed in [(b"Which supplier?\r\n> ", b"northwind\n"), (b"55.6%", b"")]:
        while expected not in screen:
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 4096)
        os.write(ours, typed)
    assert process.wait(60) == 0
    os.close(ours)
    os.close(theirs)


async def test_a_ticket_that_was_filed_is_reported_although_its_skill_is_gone(space):
    approve = ["tickets__create_ticket"]
    async with Host.open(configure_company(space, approve=approve)) as host:
        asked = await host.ask(f"Open a ticket: {REPORT}")
        [approval] = (await host.resume(asked.id, "yes")).approval_ids
        await host.approve(approval)
    async with Host.open(configure_company(space, approve=approve, shipped_skills=False)) as host:
        run = await host.resume(asked.id)
        found = await host.call("tickets__search_tickets", {"query": REPORT, "all_words": True})
    [ticket] = found.data["tickets"]
    assert run.state == "FINISHED" and ticket["key"] in run.answer


def write_echo_skill(space, *, pays=None):
    """Its check fails for the default word. `pays` is "before" or "after" that check."""
    folder = space.folder / "skills" / "echo"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: echo\ndescription: Ours.\n---\n")
    say = {
        "id": "said",
        "tool": "u__say",
        "arguments": {"text": "${{ inputs.word }}"},
        "check": "inputs.word != 'nothing'",
        "otherwise": "Which word?",
    }
    pay = {"id": "paid", "tool": "u__pay", "arguments": {"amount": 5}}
    steps = {
        None: [say],
        "before": [pay, say | {"needs": ["paid"]}],
        "after": [say, pay | {"needs": ["said"]}],
    }
    flow = {
        "inputs": {"word": {"type": "string", "default": "nothing"}},
        "examples": ["Do the echo"],
        "steps": steps[pays],
    }
    (folder / "workflow.yaml").write_text(json.dumps(flow))


async def test_a_failed_check_asks_for_an_input_that_was_left_out(space):
    write_echo_skill(space)
    async with space.open(skills=["skills"]) as host:
        run = await host.ask("Do the echo")
        assert "Which word?" in run.question
        assert "hello" in (await host.resume(run.id, "hello")).answer


@pytest.mark.parametrize(("pays", "state"), [("before", "FAILED"), ("after", "WAITING_INPUT")])
async def test_a_failed_check_never_leads_to_a_second_write(space, pays, state):
    write_echo_skill(space, pays=pays)
    async with space.open(skills=["skills"]) as host:
        run = await host.ask("Do the echo")
        assert run.state == state
        assert pays == "after" or "Done" in run.reason
        for reply in ("marzipan", "yes"):
            await host.ask(reply, conversation=run.conversation)
    assert len(space.noted("effect")) == 1


async def test_a_servers_english_refusal_is_summed_up_in_the_users_language(space):
    async with Host.open(configure_company(space)) as host:
        chinese = await host.ask("审查合同 CT-9999")
        english = await host.ask("Audit contract CT-9999")
    assert chinese.question.startswith("没有找到相应的记录。服务器的说明：No contract has")
    assert english.question.startswith("No contract has")


async def test_a_run_keeps_its_request_and_each_question_with_its_reply_masked(space):
    record = {"mask": [r"\b\d{16}\b"], "mask_results": True}
    async with Host.open(configure_company(space, record=record)) as host:
        asked = await host.ask(f"Open a ticket: {REPORT}")
        assert [choice.kind for choice in asked.choices] == ["yes", "no"]
        again = await host.resume(asked.id, "Yes, but card 4111222233334444")
        run = await host.resume(asked.id, "Review Northwind")
        stored = await host._runtime.store.read(lambda t: t.runs.get(run.id))
    assert (run.goal, run.task) == (f"Open a ticket: {REPORT}", "Review Northwind")
    assert run.display["verdict"]["level"] == "bad" and run.display["verdict"]["text"] in run.answer
    assert [(one.question, one.reply) for one in run.exchanges] == [
        (asked.question, "Yes, but card ***"),
        (again.question, "Review Northwind"),
    ]
    assert "4111222233334444" not in stored.data
