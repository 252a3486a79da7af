"""Forms, their results and their approvals, in a real Chromium, on the sample company."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from browser import PRINCIPALS, check_accessible, company_servers, press, serve_console, tab_to
from workspace import Workspace, eventually

pytestmark = pytest.mark.xdist_group("forms_browser")

PHONE = {"viewport": {"width": 360, "height": 700}}
BUYER = {
    "token": "buyer-token",
    "scopes": ["*"],
    "self_approve": False,
    "attributes": {"limit": 100_000, "limit_currency": "USD"},
}
PAYMENT = {"Supplier ID": "SUP-010", "Invoice": "INV-9490", "Amount": "1850", "Currency": "USD"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("forms"))
    servers = company_servers(space, "tickets", "suppliers")
    space.configure(
        servers | {"u": space.stdio()},
        embeddings="off",
        principals=PRINCIPALS | {"buyer": BUYER},
        approve=yaml.safe_load(space.registry.read_text())["approve"],
    )
    with serve_console(space) as site:
        yield site


def submit(page, tool, values, button="Submit"):
    page.goto(f"tools/{tool}")
    fill(page, values)
    press(page, button)


def fill(page, values):
    for label, text in values.items():
        page.get_by_label(re.compile(rf"^{label}( optional)?$")).fill(text)


def ask_to_wipe(page, table, **more):
    submit(page, "u__wipe", {"Table": table, **more})
    expect(page.locator("article")).to_contain_text("Someone else must approve")


def card(page, text):
    return page.locator("article", has_text=text)


def wipes(site, table):
    return [one for one in site.space.noted("effect") if one["arguments"].get("table") == table]


@pytest.mark.parametrize("with_script", [True, False])
def test_clicking_approve_twice_approves_one_request_and_says_so(site, visit, with_script):
    clerk, (first, second) = visit("clerk"), (f"{n}-{with_script}" for n in ("one", "two"))
    ask_to_wipe(clerk, first)
    ask_to_wipe(clerk, second)
    manager = visit("manager", "inbox", java_script_enabled=with_script)
    button = card(manager, first).get_by_role("button", name="Approve", exact=True)
    expect(button).to_be_enabled()
    box = button.bounding_box()
    place = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    manager.mouse.dblclick(*place)
    expect(card(manager, first).get_by_role("status")).to_contain_text("manager approved it")
    expect(manager.locator("[aria-disabled]")).to_have_count(0)
    manager.mouse.click(*place)
    manager.goto("inbox")
    expect(card(manager, second)).to_contain_text("Waiting")
    assert len(eventually(lambda: wipes(site, first))) == 1 and not wipes(site, second)
    press(clerk, "Withdraw")
    expect(clerk.get_by_role("status")).to_contain_text("clerk withdrew it")


def test_a_payment_is_checked_before_approval_and_its_refusal_after_it_shows_as_failed(visit):
    buyer = visit("buyer")
    for wrong, error in [
        ({"Amount": "-5"}, "Enter a number above 0."),
        ({"Invoice": "INV-0"}, "has no invoice 'INV-0'."),
        ({"Supplier ID": "SUP-0"}, "No supplier has the id 'SUP-0'."),
        ({"Amount": "１８５"}, "is for 1,850.00 USD."),
    ]:
        submit(buyer, "suppliers__approve_payment", PAYMENT | wrong)
        expect(buyer.locator("[aria-invalid]")).to_have_accessible_name(next(iter(wrong)))
        expect(buyer.locator(".error")).to_contain_text(error)
        expect(buyer.locator("main")).not_to_contain_text(re.compile("list_payments|find_supplier"))
    check_accessible(buyer)
    manager = visit("manager", "inbox", **PHONE)
    expect(card(manager, "Approve payment")).to_have_count(0)

    submit(buyer, "suppliers__approve_payment", PAYMENT)
    expect(buyer.locator("article")).to_contain_text("Someone else must approve")
    manager.reload()
    payment = card(manager, "Approve payment")
    expect(payment.locator(".facts")).to_contain_text(re.compile(r"Supplier\s*\w+"))
    expect(payment.locator("dl").first).to_contain_text("1,850")
    expect(payment.locator("pre")).to_be_hidden()
    check_accessible(manager)

    ada = visit("ada", "tools/suppliers__set_supplier_status")
    fill(ada, {"Supplier ID": "SUP-010", "Reason": "An audit"})
    ada.get_by_label("Status").select_option("on_hold")
    press(ada, "Submit")
    expect(ada.locator("#result")).to_contain_text("On hold")

    payment.get_by_role("button", name="Approve", exact=True).click()
    for shown in (payment, buyer.locator("article")):
        expect(shown.locator(".badge").first).to_have_text("Approved, but failed")
        expect(shown.get_by_role("alert")).to_contain_text("its payments are stopped")
    check_accessible(buyer)
    buyer.get_by_role("link", name="Ask again, with these values").click()
    expect(buyer.get_by_label("Invoice")).to_have_value("INV-9490")


def test_twenty_requests_whose_forms_were_closed_are_each_sent_once(site, visit):
    clerk, tables = visit("clerk"), [f"closed-{n}" for n in range(20)]
    csrf = clerk.locator("[name=csrf]").first.get_attribute("value")
    for table in tables:
        assert clerk.request.post("tools/u__wipe", form={"csrf": csrf, "arg.table": table}).ok
    clerk.close()
    manager, token = visit("manager", "inbox"), {"Authorization": "Bearer manager-token"}
    card(manager, "closed-19").get_by_role("button", name="Approve", exact=True).click()
    expect(card(manager, "closed-19")).to_contain_text("Approved and done")
    for request in manager.request.get("api/v1/approvals", headers=token).json():
        manager.request.post(f"api/v1/approvals/{request['id']}/approve", headers=token)
    eventually(lambda: all(wipes(site, table) for table in tables))
    expect(manager.get_by_text("Approved and done")).not_to_have_count(0)
    manager.goto("approvals")
    rows = manager.get_by_role("listitem").filter(has_text="closed-")
    expect(rows.filter(has_text="Approved and done").get_by_role("link")).to_have_count(20)
    assert [len(wipes(site, table)) for table in tables] == [1] * 20
    check_accessible(manager)


def test_a_request_from_elsewhere_waits_in_sight_and_send_it_now_sends_it(site, visit):
    site.space.run("call", "u__wipe", '{"table": "from-cli"}', "--as", "clerk", status=3)
    manager = visit("manager", "inbox")
    card(manager, "from-cli").get_by_role("button", name="Approve", exact=True).click()
    expect(card(manager, "from-cli")).to_contain_text("It runs when clerk sends it")
    clerk = visit("clerk", "inbox")
    expect(clerk.locator("nav .count")).to_have_text("1")
    check_accessible(clerk)
    clerk.get_by_role("button", name="Send it now").dblclick()
    expect(card(clerk, "from-cli")).to_contain_text("Approved and done")
    assert len(wipes(site, "from-cli")) == 1


def test_a_withdrawn_request_can_be_made_again_and_a_rejection_can_be_undone(site, visit):
    clerk = visit("clerk")
    ask_to_wipe(clerk, "twice")
    press(clerk, "Withdraw")
    clerk.get_by_role("link", name="Ask again, with these values").click()
    press(clerk, "Submit")
    expect(clerk.locator("article")).to_contain_text("Someone else must approve")

    manager = visit("manager", "inbox")
    request = card(manager, "twice")
    request.get_by_label("Reason for rejecting").fill("Not today")
    expect(request.get_by_role("button", name="Reject")).to_be_enabled()
    manager.keyboard.press("Enter")
    expect(clerk.get_by_role("status")).to_contain_text(re.compile("manager rejected.*Not", re.S))
    expect(request).to_be_focused()
    request.get_by_role("button", name="Undo the rejection").click()
    request.get_by_role("button", name="Approve", exact=True).click()
    expect(clerk.locator("#result")).to_contain_text("Done")
    assert len(wipes(site, "twice")) == 1


def test_someone_who_may_approve_their_own_request_confirms_it_by_keyboard(site, visit):
    page = visit("ada", "tools/u__wipe")
    page.get_by_label("Table").fill("own")
    page.keyboard.press("Enter")
    button = page.get_by_role("button", name="Approve and run")
    expect(button).to_be_enabled()
    tab_to(page, button)
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_contain_text("Done")
    assert len(wipes(site, "own")) == 1


def test_a_standing_approval_is_given_listed_and_ended(site, visit):
    clerk = visit("clerk")
    ask_to_wipe(clerk, "standing-1")
    manager = visit("manager", "inbox")
    card(manager, "standing-1").get_by_text("Allow this for a time").click()
    check_accessible(manager)
    press(manager, "Allow")
    expect(card(manager, "standing-1")).to_contain_text("clerk may do this without asking until")
    submit(clerk, "u__wipe", {"Table": "standing-2"})
    expect(clerk.locator("#result")).to_contain_text("Done")
    manager.reload()
    press(manager, "End it")
    expect(manager.get_by_role("heading", name="Standing approvals")).to_have_count(0)
    ask_to_wipe(clerk, "standing-3")
    press(clerk, "Withdraw")
    expect(clerk.get_by_role("status")).to_contain_text("withdrew")


@pytest.mark.parametrize("with_script", [True, False])
def test_back_and_submit_give_the_first_ticket_and_start_another_a_new_one(visit, with_script):
    page = visit("ada", java_script_enabled=with_script)
    values = {"Project": "OPS", "Title": f"Zeppelin {with_script}"}

    def filed():
        return page.locator("#result").get_by_role("link", name=re.compile("OPS-")).inner_text()

    submit(page, "tickets__create_ticket", values)
    first = filed()
    page.go_back()
    fill(page, values)
    press(page, "Submit")
    expect(page.get_by_role("status")).to_contain_text("it was not run again")
    assert filed() == first
    page.get_by_role("link", name="Start another").click()
    fill(page, values)
    press(page, "Submit")
    assert filed() != first


def test_emptying_the_assignee_unassigns_and_other_edits_leave_it(visit):
    page = visit("ada", "tools/tickets__update_ticket")

    def open_ticket():
        page.locator("#result").get_by_role("link", name="OPS-3").click()
        return page.locator("#result dl > div", has_text="Assignee").first

    page.get_by_label("Key").fill("OPS-3")
    press(page, "Open")
    expect(page.get_by_label("Assignee")).to_have_value("oncall")
    check_accessible(page)
    press(page, "Submit")
    expect(page.get_by_role("alert")).to_have_text("You have not changed anything.")
    fill(page, {"Priority": "urgent"})
    press(page, "Submit")
    expect(open_ticket()).to_contain_text("oncall")
    check_accessible(page)
    page.get_by_role("link", name="Update ticket").click()
    page.get_by_label("Assignee").clear()
    press(page, "Submit")
    expect(open_ticket()).to_contain_text("Unassigned")
    expect(page.locator("#result")).to_contain_text("Urgent")


def test_back_on_an_edit_shows_a_colleagues_change_and_does_not_overwrite_it(visit):
    page, colleague = visit("ada"), visit("clerk")
    for who, assignee in ((page, "dan"), (colleague, "carol")):
        submit(who, "tickets__update_ticket?arg.key=OPS-8", {"Assignee": assignee})
        expect(who.locator("#result")).to_contain_text("Done")
    page.go_back()
    expect(page.get_by_label("Assignee")).to_have_value("carol")


def test_a_list_is_a_table_with_links_money_and_a_next_page(visit):
    page = visit("ada", **PHONE)
    submit(page, "suppliers__list_payments", {"Supplier ID": "SUP-009", "Limit": "2"}, "Run")
    check_accessible(page)
    page.set_viewport_size({"width": 1280, "height": 800})
    rows = page.locator("#result table", has_text="Issued").first.get_by_role("row")
    expect(rows.nth(1)).to_contain_text(re.compile(r"\d\d,\d{3}\.00 CNY"))
    expect(rows.nth(1)).to_contain_text(re.compile(r"[A-Z][a-z]{2} \d+, 20\d\d"))
    first = rows.nth(1).inner_text()
    press(page, "Next page")
    expect(rows.nth(1)).not_to_have_text(first, use_inner_text=True)
    rows.nth(1).get_by_role("link", name="SUP-009").click()
    expect(page.locator(".verdict strong")).to_have_text(re.compile("(High|Medium|Low) risk"))
    check_accessible(page)
