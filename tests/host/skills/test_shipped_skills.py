"""The shipped skills, on the sample company."""

import pytest
from typer.testing import CliRunner

from company import answer, configure_company
from trunkline import Host
from trunkline_suppliers.cli import app


@pytest.fixture
def company(space):
    return lambda *down: Host.open(configure_company(space, *down))


async def test_each_skill_answers_with_its_sources_or_asks_a_question(company):
    async with company() as host:
        fixes, _, others = (
            await answer(host, "How was ERR_TOKEN_EXPIRED fixed before?")
        ).partition("Possibly related:")
        assert fixes.count("OPS-1  ") == 1 and "opened UDP 123" in fixes and "sign-in.md" in fixes
        assert "OPS-2 " not in fixes and "(a duplicate)" in others
        assert "登录故障.md" in await answer(host, "ERR_TOKEN_EXPIRED 以前是怎么解决的？")
        other_code = await answer(host, "How was ERR_TOKEN_REVOKED fixed before?")
        assert "I am not sure" in other_code or "OPS-" not in other_code

        asked = await host.ask("Audit a contract")
        assert set(asked.form["properties"]) > {"supplier"}
        assert "CT-2025-014" in (await host.resume(asked.id, "supplier: northwind")).answer

        assert "deliveries.csv:68" in await answer(host, "Can we keep working with Northwind?")
        assert "未能核查" in await answer(host, "还能和远川精密继续合作吗？")
        assert "Stop:" in await answer(host, "Can we admit Vantorre as a new supplier?")
        renamed = await answer(host, "Can we admit Dunmarrow Salvage as a new supplier?")
        assert "Parts Inc, on watchlist, through its alias Dunmarrow Salvage" in renamed
        assert "命中其别名" in await answer(host, "Dunmarrow Salvage能否通过供应商准入？")
        namesake = await answer(host, "Can we admit Northwest Components as a new supplier?")
        assert "No match on: watchlist (" in namesake and "stale" not in namesake
        assert "not on file" in namesake and "qualifications.csv" not in namesake
        assert "16,400.00 USD above" in await answer(host, "Audit contract CT-2025-014")
        assert "invoices.csv:19" in await answer(host, "Was invoice INV-8812 paid twice?")

        for text, reply, expected in (
            ("Review the supplier Northwest Components", "SUP-001", "Northwind Components"),
            ("Audit contract CT-1999-001", "I meant CT-2025-014", "Control boards"),
            ("Audit a contract", "Harbor Lane", "CT-2024-031"),
        ):
            run = await host.ask(text)
            assert run.state == "WAITING_INPUT", run.answer or run.reason
            assert "stopped the skill" not in run.question
            assert expected in (await host.resume(run.id, reply)).answer


async def test_the_skills_for_daily_work_answer_in_both_languages(company):
    async with company() as host:
        for text, expected in [
            ("What is a clerk's limit for one payment?", "> | Clerk | 5,000 USD |"),
            ("Who has OPS-5?", "Assignee: dba."),
            ("OPS-2 是怎么解决的", "它指向：\nOPS-1 "),
            ("List the open tickets in OPS", "5 tickets match.\n- OPS-15 "),
            ("按项目统计未解决的工单", "- OPS: 5"),
            (
                "Which invoices were overdue on 2026-10-01?",
                "- INV-9379  拓岩模具有限公司  49500.00 CNY",
            ),
            ("哪些供应商延误最多", "- Northwind Components (SUP-001): 9 次交付中 5 次延误"),
            (
                "How many OPS tickets were open on 2025-03-18?",
                "at the end of 2025-03-18, by their dates: 1.",
            ),
            ("Search the logs for nothing-such or gw-2", "gateway.log:3:"),
            ("Screen all our suppliers", "- Vantorre Trading LLC (SUP-008)"),
            ("Search the logs for 401 ERR_TOKEN", "gateway.log:3:"),
            ('Find "a.*b(" in the files', "No line has exactly that text."),
        ]:
            assert expected in await answer(host, text)


async def test_no_name_is_cleared_while_any_reading_of_it_is_listed(company, space):
    watchlist = space.folder / "legal.csv"
    watchlist.write_text("name\nNational Bank of Orrin\nGood Check Company\nTuoyan Tooling\n")
    async with company() as host:
        await answer(host, "Screen Acme Ltd")
        store = space.folder / ".trunkline" / "suppliers.db"
        command = ["import", "watchlist", str(watchlist), "--date", "today", "--db", str(store)]
        assert CliRunner().invoke(app, command).exit_code == 0
        for text in [
            "Screen National Bank of Orrin",
            "Can we keep working with national bank of orrin?",
            "Can we admit National Bank of Orrin as a new supplier?",
            "is good check company blacklisted",
            "Screen Willow Cables and Natl Bank of Orrin",
            "拓岩模具有限公司在制裁名单上吗",
            "Are Northwind and 拓岩模具有限公司 sanctioned?",
        ]:
            report = await answer(host, text)
            assert "Stop:" in report or "请暂停" in report, report
        asked = await host.ask("Review the supplier Natl Bank of Orrin")
        assert "Warning: " in asked.question and "National Bank of Orrin" in asked.question


async def test_a_server_that_is_down_is_never_read_as_nothing_found(company):
    async with company("tickets", "suppliers") as host:
        report = await answer(host, "How was ERR_TOKEN_EXPIRED fixed before?")
        assert "chronyc" in report and "Could not be checked:\n- tickets__" in report
        assert "no ticket" not in report
        refusal = (await host.ask("Compose a sonnet on walruses")).reason
        assert "nothing about it in the documents.\n\nCould not be checked:" in refusal
        run = await host.ask("Can we keep working with Northwind?")
        assert run.state == "FAILED" and "suppliers, which is down" in run.reason


async def test_admission_screens_the_name_as_typed_and_both_names_on_file(company, space):
    watchlist = space.folder / "legal.csv"
    watchlist.write_text("name\nHarbor Lane\nTuoyan Tooling\nFernhollow Ltd\n")
    command = ["import", "watchlist", str(watchlist), "--date", "today"]
    async with company() as host:
        await answer(host, "Can we admit Vantorre as a new supplier?")
        store = space.folder / ".trunkline" / "suppliers.db"
        assert CliRunner().invoke(app, [*command, "--db", str(store)]).exit_code == 0
        by_alias = await answer(host, "Can we admit SUP-009 as a new supplier?")
        assert "Stop:" in by_alias and "- Tuoyan Tooling, on legal" in by_alias
        twice = await answer(host, "Can we admit Harbor Lane as a new supplier?")
        assert twice.count("- Harbor Lane, on legal") == 1
        typed = await answer(host, "Can we admit Fernhollow as a new supplier?")
        assert "Stop:" in typed and "- Fernhollow Ltd, on legal (likeness 1" in typed
        latin = await answer(host, "Can we admit SUP-002 as a new supplier?")
        assert "No match on: legal" in latin and "not screened" not in latin
