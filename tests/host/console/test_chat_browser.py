"""Chat in a real Chromium, on the sample company. The tests share one server and one browser."""

import re
import threading

import pytest
from playwright.sync_api import expect

from browser import PRINCIPALS, check_accessible, company_servers, press, say, serve_console
from scripted_model import ScriptedModel, calls, says
from workspace import Workspace, eventually

pytestmark = pytest.mark.xdist_group("chat_browser")

PHONE = {"viewport": {"width": 360, "height": 700}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("chat"))
    servers = company_servers(space, "tickets", "knowledge", "suppliers")
    with ScriptedModel() as model:
        space.configure(
            servers | {"u": space.stdio()},
            shipped_skills=True,
            embeddings="off",
            principals=PRINCIPALS,
            models=model.settings(),
        )
        with serve_console(space) as site:
            site.model = model
            yield site


def test_each_turn_stays_after_a_reply_a_change_of_subject_and_a_reload(visit):
    page = visit("ada")
    say(page, "Review Northwind and Quillmere")
    expect(page.locator(".question ol > li")).to_have_count(2)
    check_accessible(page)
    press(page, "Quillmere Plastics GmbH")
    expect(page.locator(".turn .prose").first).to_be_visible()
    expect(page.get_by_role("link", name="Review Northwind and Quillmere")).to_be_visible()
    say(page, "I need a supplier review")
    expect(page.locator(".turn").get_by_label("Supplier")).to_be_focused()
    say(page, "What is the status of OPS-3?")
    typed = [
        "Review Northwind and Quillmere",
        "Quillmere Plastics GmbH",
        "I need a supplier review",
        "What is the status of OPS-3?",
    ]
    for _ in range(2):
        expect(page.locator(".turn").last).to_contain_text("Alert when a gateway clock drifts")
        expect(page.locator(".user-message")).to_have_text(typed)
        expect(page.locator(".question")).to_contain_text(["Which supplier?", "Which supplier?"])
        expect(page.locator(".turn").nth(1)).to_contain_text("was not answered")
        page.reload()
    assert not re.search(r"\w__\w|trunkline ", page.locator("main").inner_text())
    page.get_by_role("link", name="Timeline").first.click()
    expect(page.locator(".user-message")).to_have_text(typed[:2])
    check_accessible(page)


def test_a_source_opens_the_ticket_or_the_marked_passage(visit):
    page = visit("intern", **PHONE)
    say(page, "How was ERR_TOKEN_EXPIRED fixed before?")
    sources = page.get_by_role("list", name="Sources").get_by_role("link")
    expect(sources).to_contain_text(["OPS-1 ", "sign-in.md", "OPS-15 ", "OPS-2 "])
    check_accessible(page)
    sources.first.click()
    expect(page.locator("h1")).to_have_text("OPS-1 Portal sign-in fails with ERR_TOKEN_EXPIRED")
    expect(page.locator("main")).to_contain_text("opened UDP 123")
    check_accessible(page)
    page.get_by_role("link", name="Go back").click()
    sources.nth(1).click()
    expect(page.locator(".cited")).to_contain_text("Portal tokens live for 300 seconds")
    expect(page.locator(".cited ol > li")).to_have_count(4)
    assert "Have the user sign out and in" in page.locator(".cited").inner_text()
    check_accessible(page)
    page.goto(page.url.replace("Sign-in+fails", "Another"))
    expect(page.locator("main")).to_contain_text("The document has changed")
    expect(page.locator(".cited")).to_have_count(0)
    assert page.goto("source?uri=ticket:///OPS-9999").status == 404
    check_accessible(page)
    assert visit("manager").goto("source?uri=ticket:///OPS-1").status in (403, 404)


def test_a_draft_is_filed_with_yes_and_dropped_with_cancel(visit):
    page = visit("ada")
    say(page, "File a ticket about VPN drops")
    expect(page.get_by_role("list", name="Sources")).to_contain_text("IT-1 ")
    page.get_by_label("Message").fill("half a thought")
    press(page, "Cancel")
    expect(page.locator(".turn")).to_contain_text("cancelled. Nothing was changed.")
    expect(page.get_by_label("Message")).to_have_value("half a thought")
    say(page, "File a ticket: the lift is stuck")
    page.get_by_role("button", name="Yes").dblclick()
    expect(page.locator(".turn").last).to_contain_text(re.compile(r"Filed as \w+-\d+"))
    expect(page.locator(".user-message").last).to_have_text("Yes")
    expect(page.locator(".question")).to_contain_text(["VPN drops", "the lift is stuck"])


def test_an_example_is_sent_by_a_click_unless_it_has_a_placeholder(visit):
    page = visit("ada", **PHONE)
    check_accessible(page)
    page.get_by_role("button", name="[supplier]").first.click()
    page.keyboard.press("Enter")
    expect(page.locator("#composer")).to_contain_text("Replace [supplier]")
    expect(page.get_by_label("Message")).to_have_value("Can we keep working with [supplier]?")
    page.get_by_role("button", name="How many tickets are unresolved?").click()
    expect(page.locator(".turn")).to_contain_text("tickets match")
    page.get_by_role("link", name="All conversations").click()
    page.get_by_role("searchbox").fill("UNRESOLVED how")
    page.keyboard.press("Enter")
    expect(page.locator(".conversations a")).to_have_text(["How many tickets are unresolved?"])
    check_accessible(page)


def test_stop_ends_a_turn_and_says_what_was_written(site, visit):
    go_on = threading.Event()
    site.model.play(main=[calls(("u__pay", {"amount": 7})), lambda _: go_on.wait(60) and says("X")])
    page = visit("ada")
    say(page, "Transfer seven coins")
    eventually(lambda: len(site.model.sent()) == 2)
    check_accessible(page)
    press(page, "Stop")
    expect(page.locator(".turn")).to_contain_text("stopped before it finished")
    go_on.set()
    expect(page.locator(".writes li")).to_have_text(re.compile(r"Pay\s+Done"))
    expect(page.locator(".turn").get_by_role("button")).to_have_count(0)
    check_accessible(page)


def test_a_message_that_was_not_sent_stays_in_the_box(visit):
    page = visit("clerk", "chat/shared")
    other = page.context.new_page()
    other.goto(page.url)
    say(other, "Show ticket OPS-3")
    expect(other.locator(".turn")).to_contain_text("Finished")
    say(page, "Show ticket OPS-2")
    expect(page.locator("#composer")).to_contain_text("the conversation has changed")
    expect(page.locator(".user-message")).to_have_text(["Show ticket OPS-3"])
    press(other, "Sign out")
    expect(other.locator("[name=token]")).to_be_visible()
    press(page, "Send")
    expect(page.locator("#composer")).to_contain_text("your session has ended")
    expect(page.get_by_label("Message")).to_have_value("Show ticket OPS-2")
