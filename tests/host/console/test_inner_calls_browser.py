"""Code and its inner calls on the pages of a call, an approval and a run, in a real browser."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from browser import check_accessible, serve_console
from inner_calls import CODE, configure_code, run_code_twice
from scripted_model import ScriptedModel, calls
from trunkline import Host
from workspace import Workspace


async def make_record(space):
    ids = await run_code_twice(space)
    async with Host.open(space.registry) as host:
        ids.run = await host.ask("Do it all", mode="react", principal="ada")
    return ids


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("inner"))
    with ScriptedModel(main=[calls(("run_code", {"code": CODE}))]) as model:
        configure_code(space, models=model.settings())
        with ThreadPoolExecutor() as pool:  # Playwright may have this thread's event loop
            ids = pool.submit(asyncio.run, make_record(space)).result(60)
        with serve_console(space) as site:
            site.ids = ids
            yield site


def test_a_call_shows_its_code_and_leads_to_its_inner_calls_and_back(site, visit):
    page = visit("clerk", f"approvals/{site.ids.approval}")
    page.get_by_role("link", name="See all its steps").click()
    expect(page.locator("h1")).to_contain_text("Tidy")
    page.locator("main").get_by_role("link", name="Run code").click()
    lines = page.locator(".code span")
    expect(lines.first).to_have_text("# <script>alert(1)</script> \\x1b[2J \\u202e")
    expect(lines).to_have_count(9)
    expect(page.locator(".records .badge.bad")).to_have_text("Failed")
    expect(page.locator(".records .depth-1")).to_contain_text("Wipe")
    expect(page.locator(".left-out")).to_contain_text("15 more calls are not shown. OK · 15")
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".records tbody tr")).to_have_count(65)

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"calls/{site.ids.second}")
    expect(page.locator(".call-history")).to_contain_text("The code finished.")
    expect(page.locator("h2:has-text('of the earlier call') + table")).to_contain_text("Tally")
    check_accessible(page)


def test_a_run_and_its_chat_keep_the_call_that_waits_in_view(site, visit):
    page = visit("ada", f"runs/{site.ids.run.id}")
    expect(page.locator(".timeline .depth-2")).to_contain_text("Wipe Needs approval")
    expect(page.locator(".timeline .inner")).to_have_count(50)
    page.get_by_role("link", name="Open in chat").click()
    expect(page.locator(".steps li")).to_have_count(20)
    expect(page.locator(".steps li").last).to_contain_text("Wipe Needs approval")
    check_accessible(page)
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".timeline .inner")).to_have_count(66)
    check_accessible(page)
