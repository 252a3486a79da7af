"""Signing in, ended sessions and the account page, in a real Chromium."""

import secrets
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect

from browser import PRINCIPALS, check_accessible, press, say, serve_console
from identity import URL, SignInIssuer, running_issuer
from loopback import serving
from oauth_provider import Provider
from workspace import Workspace

pytestmark = pytest.mark.xdist_group("sign_in_browser")

COMPANY = "Continue with your company account"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    space, provider = Workspace(tmp_path_factory.mktemp("sign-in")), Provider()
    with start_blocking_portal() as portal, ExitStack() as stack:
        issuer, origin = (
            stack.enter_context(portal.wrap_async_context_manager(one))
            for one in (running_issuer(SignInIssuer), serving(provider))
        )
        # To the browser, these are then other sites than the console.
        issuer.url = issuer.url.replace("127.0.0.1", "localhost")
        provider.origin = origin.replace("127.0.0.1", "localhost")
        (space.folder / ".env").write_text(f"TRUNKLINE_KEY={secrets.token_urlsafe()}\n")
        space.configure(
            {
                "u": space.stdio(),
                "mail": space.stdio() | {"env": {"API_TOKEN": "${{ secrets.mail }}"}},
                "crm": {"url": f"{provider.origin}/mcp", "oauth": {"per_person": True}},
            },
            embeddings="off",
            principals=PRINCIPALS | {"staff": {"claims": {"groups": "it-*"}, "scopes": ["*"]}},
            gateway={"issuer": {"url": issuer.url, "audience": URL, "client_id": "console"}},
        )
        with serve_console(space) as site:
            site.issuer = issuer
            yield site


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def sign_out_in_another_tab(page):
    tab = page.context.new_page()
    tab.goto("account")
    press(tab, "Sign out")
    expect(tab.get_by_role("status")).to_have_text("You are signed out.")
    tab.close()


def enter_token(page, token):
    page.get_by_label("Your token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_a_copied_cookie_is_refused_after_signing_out(visit):
    page = visit("ada", "account")
    copied = page.context.cookies()
    press(page, "Sign out")
    expect(page.get_by_role("status")).to_have_text("You are signed out.")
    page.context.add_cookies(copied)
    page.goto("calls")
    expect(page.get_by_role("status")).to_contain_text("Your session has ended")
    check_accessible(page)


def test_a_person_signs_in_at_the_issuer_and_gets_back_what_they_typed(site, visit):
    page = visit("ada", "account")
    press(page, "Sign out")
    follow(page, COMPANY)
    follow(page, "Deny")
    expect(page.get_by_role("alert")).to_contain_text("cancelled")
    check_accessible(page)
    follow(page, COMPANY)
    follow(page, "Allow")
    expect(page.locator("header")).to_contain_text("u1")

    page.goto("tools/u__pay")
    page.get_by_label("Amount").fill("1250")
    sign_out_in_another_tab(page)
    page.get_by_label("Amount").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("the form was not sent")
    follow(page, COMPANY)
    follow(page, "Allow")
    expect(page.get_by_label("Amount")).to_have_value("1250")
    expect(page.get_by_label("Amount")).to_be_focused()
    expect(page.get_by_role("status")).to_contain_text("Not sent")
    check_accessible(page)
    assert not site.space.noted("effect")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert len(site.space.noted("effect")) == 1


def test_a_reason_for_rejecting_comes_back_to_its_request(site, visit):
    for table in ("first", "second"):
        site.space.run("call", "u__wipe", f'{{"table": "{table}"}}', "--as", "clerk", status=3)
    page = visit("manager", "account")
    page.route("**/inbox.js", lambda route: route.abort())  # it would keep the page by itself
    page.goto("inbox")
    reasons = page.locator("[name=reason]")
    own = page.locator(f"#{reasons.last.get_attribute('id')}")
    own.fill("Not this quarter")
    sign_out_in_another_tab(page)
    page.get_by_role("button", name="Reject", exact=True).last.click()
    enter_token(page, "manager-token")
    expect(own).to_have_value("Not this quarter")
    expect(page.locator("[name=reason][value]")).to_have_count(1)
    check_accessible(page)


def test_a_chat_message_is_kept_with_and_without_scripts(visit):
    page = visit("ada", "chat", java_script_enabled=False)
    sign_out_in_another_tab(page)
    page.get_by_label("Message").fill("我的问题")
    press(page, "Send")
    enter_token(page, "ada-token")
    expect(page.get_by_label("Message")).to_have_value("我的问题")

    page = visit("ada", "chat")
    sign_out_in_another_tab(page)
    say(page, "My question")
    expect(page.locator("#signed-out")).to_be_visible()
    expect(page.get_by_label("Message")).to_have_value("My question")


def test_a_person_keeps_a_secret_signs_in_to_a_server_and_signs_out_everywhere(visit):
    page = visit("clerk", "account", viewport={"width": 360, "height": 740})
    other = visit("clerk", "account")
    mail, crm = (page.get_by_role("group", name=name) for name in ("mail", "crm"))
    check_accessible(page)
    for value, outcome in ((" ", "Not saved"), ("Xk29-Lm3q-Vb8W", "Saved")):
        mail.get_by_label("Value").fill(value)
        page.keyboard.press("Enter")
        expect(mail).to_contain_text(outcome)
        check_accessible(page)
    assert "Xk29" not in page.content()
    press(page, "Sign in")
    expect(page.get_by_role("status")).to_have_text("You are signed in to crm.")
    check_accessible(page)
    press(page, "Sign out of crm")
    expect(crm).to_contain_text("Not signed in")
    press(page, "Forget")
    expect(mail).to_contain_text("Not set")
    press(page, "Sign out everywhere")
    expect(page.get_by_role("status")).to_contain_text("every browser")
    other.reload()
    expect(other.get_by_role("status")).to_contain_text("Your session has ended")


def test_a_browser_that_does_not_refresh_is_given_a_link_to_a_servers_sign_in(visit):
    def answer_without_refresh(route):
        response = route.fetch()
        headers = {name: value for name, value in response.headers.items() if name != "refresh"}
        route.fulfill(response=response, headers=headers)

    page = visit("auditor", "account")
    page.route("**/account/sign-in/crm", answer_without_refresh)
    press(page, "Sign in")
    expect(page.locator("h1")).to_have_text("Sign in to crm")
    check_accessible(page)
    follow(page, "Continue")
    expect(page.get_by_role("status")).to_have_text("You are signed in to crm.")


def test_many_wrong_tokens_are_slowed_and_a_session_goes_on(visit):
    signed_in, page = visit("ada", "account"), visit("ada", "account")
    press(page, "Sign out")
    for n in range(40):
        enter_token(page, f"guess-{n}")
        if "Too many" in page.get_by_role("alert").inner_text():
            break
    expect(page.get_by_role("alert")).to_contain_text("Too many wrong tries. Wait")
    check_accessible(page)
    assert signed_in.reload().ok
    expect(signed_in.locator("header")).to_contain_text("ada")
