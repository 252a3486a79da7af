"""The sample company's console in a real Chromium. The tests share one server and one browser."""

import re
import threading

import pytest
from playwright.sync_api import expect

from browser import PRINCIPALS, check_accessible, company_servers, press, say, serve_console, tab_to
from scripted_model import ScriptedModel, calls, says
from workspace import Workspace

pytestmark = pytest.mark.xdist_group("console_browser")

SCRIPT = "<script>document.title='run'</script><img src=x onerror=alert(1)> 登录失败"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("console"))
    servers = company_servers(space, "tickets", "knowledge", "suppliers")
    with ScriptedModel() as model:
        space.configure(
            servers | {"u": space.stdio()},
            skills=["skills"],
            embeddings="off",
            principals=PRINCIPALS,
            models=model.settings(),
        )
        with serve_console(space) as site:
            site.model = model
            yield site


def effects(site, **arguments):
    return [one for one in site.space.noted("effect") if one["arguments"] == arguments]


def test_a_form_shows_errors_beside_fields_and_a_double_click_and_reload_make_one_ticket(visit):
    page = visit("ada", "tools/tickets__create_ticket", java_script_enabled=False)
    page.get_by_label("Project").fill("OPS")
    press(page, "Submit")
    expect(page.get_by_label("Title")).to_have_accessible_description("This is required.")
    expect(page.get_by_label("Project")).to_have_value("OPS")
    page.get_by_label("Title").fill("Zeppelin printer 打印机卡纸")
    page.get_by_label("Priority").fill("high")
    page.get_by_role("button", name="Submit").dblclick()
    expect(page.locator("#result")).to_contain_text(re.compile(r"OPS-\d+"))
    first = page.locator("#result dl").inner_text()
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("it was not run again")
    assert page.locator("#result dl").inner_text() == first
    page.goto("tools/tickets__search_tickets")
    page.get_by_label("Query").fill("Zeppelin")
    press(page, "Run")
    expect(
        page.locator("#result").get_by_text("Zeppelin printer 打印机卡纸", exact=True)
    ).to_have_count(1)


def test_a_ticket_whose_title_is_a_script_tag_stays_text(site, visit):
    page = visit("ada", "tools/tickets__create_ticket")
    page.get_by_label("Project").fill("OPS")
    page.get_by_label("Title").fill(SCRIPT)
    press(page, "Submit")
    expect(page.locator("#result")).to_contain_text("OPS-")
    key = re.search(r"OPS-\d+", page.locator("#result").inner_text())[0]

    def check():
        expect(page.locator("main")).to_contain_text(SCRIPT)
        expect(page.locator("main :is(script, img)")).to_have_count(0)

    page.goto("calls?tool=tickets__create_ticket")
    check()
    page.goto("tools/tickets__get_ticket")
    page.get_by_label("Key").fill(key)
    press(page, "Run")
    check()
    site.model.play(main=[calls(("tickets__get_ticket", {"key": key})), says(f"{SCRIPT} ![x](y)")])
    page.goto("chat")
    say(page, f"Quote {key}")
    expect(page.locator(".prose")).to_contain_text(SCRIPT)
    check()


def test_chat_asks_for_a_missing_input_with_a_form_and_answers(visit):
    page = visit("ada")
    say(page, "Can we keep working with Qqqzzz?")
    page.locator(".turn").get_by_label("Supplier").fill("SUP-001")
    press(page, "Continue")
    expect(page.locator(".prose")).to_contain_text("SUP-001")
    expect(page.get_by_role("list", name="Calls")).to_contain_text("Query supplier risk")
    expect(page.locator(".verdict")).to_contain_text("is a high risk, because of deliveries")
    expect(page.get_by_role("figure", name="Deliveries")).to_contain_text("0 on time, 2 late")
    expect(page.get_by_role("figure", name="Spend, in USD")).to_be_visible()
    check_accessible(page)
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".graph")).to_contain_text("Find supplier")


def test_calls_show_as_they_come_and_the_run_outlives_its_tab_and_lists_its_sources(site, visit):
    go_on = threading.Event()
    search = calls(("knowledge__search_knowledge", {"query": "ERR_TOKEN_EXPIRED"}))
    site.model.play(
        main=[search, lambda _: go_on.wait(60) and says("网关时钟偏快，见 sign-in.md。")]
    )
    page = visit("ada")
    say(page, "Tell me about the clock")
    expect(page.get_by_role("list", name="Calls")).to_contain_text("Search knowledge")
    address, later = page.url, page.context.new_page()
    page.close()
    later.goto(address)
    go_on.set()
    expect(later.locator(".prose")).to_have_text("网关时钟偏快，见 sign-in.md。")
    expect(later.locator(".sources li")).to_contain_text(["sign-in.md"])
    expect(later.locator(".sources li")).to_have_count(1)


def test_a_second_principal_approves_from_a_phone_and_the_run_continues(site, visit):
    site.model.play(main=[calls(("u__wipe", {"table": "drafts"})), says("It is wiped.")])
    clerk = visit("clerk")
    say(clerk, "Wipe the table drafts")
    expect(clerk.locator(".turn")).to_contain_text("Someone else must")
    expect(clerk.get_by_role("button", name="Approve")).to_have_count(0)
    assert not effects(site, table="drafts")
    manager = visit("manager", "inbox", viewport={"width": 360, "height": 700})
    expect(manager.locator("article pre")).to_contain_text('"table": "drafts"')
    assert manager.evaluate("document.documentElement.scrollWidth") == 360
    press(manager, "Approve")
    expect(clerk.locator(".prose")).to_have_text("It is wiped.")
    assert len(effects(site, table="drafts")) == 1


def test_a_principal_is_refused_what_their_scopes_do_not_cover(visit):
    page = visit("intern", "tools")
    expect(page.get_by_role("link", name="Get ticket")).to_be_visible()
    check_accessible(page)
    expect(page.get_by_role("link", name="Create ticket")).to_have_count(0)
    assert page.goto("tools/tickets__create_ticket").status == 403
    expect(page.get_by_role("alert")).to_contain_text("You may not use this form")
    assert page.goto("calls?by=ada").status == 403
    press(page, "Sign out")
    page.goto("calls")
    expect(page.get_by_label("Your token")).to_be_visible()


def test_a_list_in_an_answer_is_a_table_whose_keys_are_links(visit):
    page = visit("ada")
    say(page, "Which invoices are overdue?")
    row = page.get_by_role("row").filter(has_text="INV-9379")
    expect(row).to_contain_text("49,500.00 CNY")
    row.get_by_role("link").click()
    expect(page.locator("#result")).to_contain_text("CT-2024-036")
    page.goto("chat")
    say(page, "How was ERR_TOKEN_EXPIRED fixed before?")
    page.locator(".prose").get_by_role("link", name="OPS-1", exact=True).first.click()
    expect(page.locator("#result")).to_contain_text("Portal sign-in fails")


def test_a_question_after_an_unknown_key_names_no_tool(visit):
    page = visit("ada")
    say(page, "What is the status of OPS-999?")
    expect(page.locator(".question")).to_have_text("No ticket has the key 'OPS-999'. Which ticket?")


def test_every_page_is_chinese_for_a_chinese_browser_and_is_reached_by_keyboard(visit):
    page = visit("auditor", locale="zh-CN", viewport={"width": 768, "height": 900})
    for name in ("表单", "待办", "任务", "调用", "服务器", "对话"):
        tab_to(page, page.get_by_role("navigation").get_by_role("link", name=name))
        page.keyboard.press("Enter")
        expect(page).to_have_title(f"{name} · Trunkline")
        check_accessible(page)
    page.get_by_role("link", name="English").click()
    page.goto("tools/tickets__create_ticket")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Create ticket")


def test_the_printed_link_works_once(visit):
    expect(visit(None).locator("header")).to_contain_text("local")
    expect(visit(None).get_by_role("alert")).to_contain_text("has been used")
