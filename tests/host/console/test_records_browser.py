"""Reading the record, and settling an unknown write, in a real browser."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from playwright.sync_api import expect

from browser import PRINCIPALS, check_accessible, press, serve_console, tab_to
from trunkline import Host
from workspace import Workspace, until

LOST = {"amount": 5, "acts": ["die"]}
SLOW = {"amount": 7, "acts": ["await release"]}


async def make_calls(space):
    """The id of each, by what it shows."""
    ids = {}
    async with Host.open(space.registry) as host:

        async def call(name, tool, arguments=None, **options):
            result = await host.call(tool, arguments, principal="clerk", **options)
            ids[name] = (await host.calls(principal="clerk", tool=tool, limit=1))[0]["id"]
            return result.error and result.error.details

        asked = await call("rejected", "u__wipe", {"table": "<script>orders</script>" * 9})
        await host.reject(asked["approval_id"], reason="<b>Too risky</b>", principal="manager")
        for name in ("first", "replay"):
            await call(name, "u__tally", key="k")
        await call("failed", "u__say", {"text": "x", "acts": ["fail"]})
        await call("late", "u__pay", SLOW)
        await host.settle(ids["late"], applied=False, principal="manager")
        space.release()
        await until(lambda: host.calls(principal="clerk", tool="u__pay", status="ok"))
        ids["lost"] = (await call("skill", "skills__job"))["call_id"]
        await call("held", "u__pay_once", LOST | {"request_id": "r"})
        await host.ask("Sing a song", principal="clerk")
    return ids


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("records"))
    (folder := space.folder / "skills" / "job").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\nDo it.\n")
    step = {"id": "pay", "tool": "u__pay_once", "arguments": LOST | {"request_id": "r"}}
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": [step]}))
    servers = {"u": space.stdio(tools={"pay": {"timeout": 0.3}})}
    space.configure(servers, principals=PRINCIPALS, skills=["skills"])
    with ThreadPoolExecutor() as pool:  # Playwright may have this thread's event loop
        ids = pool.submit(asyncio.run, make_calls(space)).result(60)
    with serve_console(space) as site:
        site.ids = ids
        yield site


def test_a_rejected_replayed_or_settled_call_tells_what_happened(site, visit):
    page = visit("clerk", f"calls/{site.ids['rejected']}")
    history = page.locator(".call-history li")
    expect(page.locator("h1")).to_have_text("Wipe Rejected")
    expect(history.last).to_contain_text("manager rejected it. Reason: <b>Too risky</b>")
    expect(history.last.locator("time")).to_be_visible()
    check_accessible(page)
    history.last.get_by_role("link", name="See the request").click()
    expect(page.locator("main")).to_contain_text("Too risky")

    page.goto("calls?tool=TALLY")
    expect(page.locator("tbody .badge")).to_have_text(["Not run again", "OK"])
    page.get_by_role("link", name="Tally").first.click()
    expect(history.last).to_contain_text("It was not run again")
    check_accessible(page)
    page.get_by_role("link", name="See the first call").click()
    expect(page).to_have_url(f"{site.url}calls/{site.ids['first']}")

    page.goto(f"calls/{site.ids['late']}")
    told = ["clerk made", "no answer came", "manager said that it did not happen", "came late"]
    expect(history).to_contain_text(told)
    expect(page.get_by_role("alert")).to_contain_text("disagrees")
    check_accessible(page)
    page.goto(f"calls/{site.ids['failed']}")
    expect(page.get_by_role("alert")).to_contain_text("the tape is jammed")
    check_accessible(page)


def test_an_approver_settles_a_write_and_all_that_waited_for_it_leaves_the_filter(site, visit):
    clerk = visit("clerk", "calls?status=OUTCOME_UNKNOWN")
    expect(clerk.locator("tbody tr")).to_have_count(3)
    for name in ("held", "skill"):
        clerk.goto(f"calls/{site.ids[name]}")
        check_accessible(clerk)
        clerk.get_by_role("link", name="Settle “Pay once”").click()
        expect(clerk.get_by_text("Someone else must answer this.")).to_be_visible()

    manager = visit("manager", "inbox")
    expect(manager.get_by_role("link", name="Did “Pay once” happen?")).to_be_visible()
    assert manager.goto(f"calls/{site.ids['held']}").status == 404
    manager.goto("calls?status=OUTCOME_UNKNOWN")
    manager.get_by_role("link", name="Pay once").click()
    check_accessible(manager)
    tab_to(manager, manager.get_by_role("button", name="It did not happen"))
    manager.keyboard.press("Enter")
    expect(manager.locator("h1")).to_have_text("Pay once Did not happen")
    expect(manager.locator("main")).not_to_contain_text("may have happened")
    check_accessible(manager)

    clerk.goto("calls?status=OUTCOME_UNKNOWN")
    expect(clerk.get_by_text("No call matches")).to_be_visible()
    check_accessible(clerk)
    clerk.goto("calls")
    expect(clerk.locator("tbody .badge")).to_contain_text(
        ["Held back", "Did not happen", "Stopped"]
    )
    clerk.goto("inbox")
    expect(clerk.get_by_text("Nothing is waiting")).to_be_visible()


def test_the_lists_filter_in_the_readers_zone_and_hold_their_columns(visit):
    page = visit("auditor", "calls", timezone_id="Pacific/Kiritimati")
    for name in ("runs", "calls"):
        page.goto(name)
        page.get_by_label("Person").fill("CLE")
        page.get_by_label("From").fill("2020-01-01")
        press(page, "Filter")
        expect(page.get_by_text("time zone Pacific/Kiritimati")).to_be_visible()
        for width in (360, 768):
            page.set_viewport_size({"width": width, "height": 900})
            check_accessible(page)
            assert page.locator("td.first").first.bounding_box()["width"] > 170
    page.get_by_label("To", exact=True).fill("2019-01-01")
    press(page, "Filter")
    expect(page.get_by_label("To", exact=True)).to_be_focused()
    check_accessible(page)
    plain = visit("auditor", "calls", java_script_enabled=False)
    assert "time zone UTC" in plain.locator("main").inner_text()
