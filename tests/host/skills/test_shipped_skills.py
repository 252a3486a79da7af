"""The skills in skills/, on the sample company."""

import pytest
import yaml
from typer.testing import CliRunner

from trunkline import Host
from trunkline_suppliers.cli import app
from workspace import ROOT


@pytest.fixture
def company(space, monkeypatch):
    """The sample registry, on keywords alone. Servers that are named are down."""

    def opened(*down):
        settings = yaml.safe_load((ROOT / "registry.yaml").read_text(encoding="utf-8"))
        servers = {
            name: settings["servers"][name] for name in ("tickets", "knowledge", "suppliers")
        }
        for name in ("tickets", "knowledge"):
            servers[name]["args"] += ["--embeddings", "off"]
        for name in down:
            servers[name]["command"] = "no-such-program"
        (space.folder / "examples").symlink_to(ROOT / "examples")
        space.configure(servers, skills=[str(ROOT / "skills")], embeddings="off")
        return Host.open(space.registry)

    return opened


async def answer(host, text):
    run = await host.ask(text)
    assert run.state == "FINISHED", run.question or run.reason
    assert "could not be written" not in run.answer
    return run.answer


async def test_each_skill_answers_with_its_sources_or_asks_a_question(company):
    async with company() as host:
        fixes, _, others = (
            await answer(host, "How was ERR_TOKEN_EXPIRED fixed before?")
        ).partition("Related, but not fixes:")
        assert fixes.count("OPS-1  ") == 1 and "opened UDP 123" in fixes and "sign-in.md" in fixes
        assert "OPS-2 " not in fixes and "(duplicate, see OPS-1)" in others
        assert "登录故障.md" in await answer(host, "ERR_TOKEN_EXPIRED 以前是怎么解决的？")
        assert "OPS-" not in await answer(host, "How was ERR_TOKEN_REVOKED fixed before?")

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


async def test_a_server_that_is_down_is_never_read_as_nothing_found(company):
    async with company("tickets", "suppliers") as host:
        report = await answer(host, "How was ERR_TOKEN_EXPIRED fixed before?")
        assert "chronyc" in report and "Could not be checked:\n- tickets__" in report
        assert "No ticket records" not in report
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
