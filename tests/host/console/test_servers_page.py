"""The Servers page in a real browser, with a server at a URL that stops and is redeployed."""

import re
import sys

import pytest
from playwright.sync_api import expect

from browser import check_accessible, press, say, serve_console
from remote_server import WITH_SESSIONS, RemoteServer, read_tool
from workspace import Workspace

LOOK, OLD = read_tool("look", "The old words."), read_tool("retired", "It will go.")
MALFORMED = {"name": "malformed", "inputSchema": "no object"}
CRASH = "import sys; sys.exit('\\n'.join(f'log line {n}' for n in range(40)))"
PRINCIPALS = {
    "auditor": {"token": "auditor-token", "scopes": ["*", "approve", "audit"]},
    "intern": {
        "token": "intern-token",
        "scopes": ["crm:read", "gone:read", "skills:*"],
        "deny": ["typo_*"],
    },
}
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def remote():
    with RemoteServer([LOOK, OLD, MALFORMED], WITH_SESSIONS) as server:
        yield server


@pytest.fixture(scope="module")
def site(tmp_path_factory, remote):
    space = Workspace(tmp_path_factory.mktemp("servers"))
    servers = {
        "crm": remote.entry(),
        "gone": {"command": "no-such-program"},
        "crashes": {"command": sys.executable, "args": ["-S", "-c", CRASH]},
        "hangs": space.stdio({"delay": 600}, start_timeout=600),
    }
    (skill := space.folder / "skills/job").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\nDo it.\n")
    (skill / "workflow.yaml").write_text(
        "examples: [Do the job]\nsteps: [{id: look, tool: gone__look}]\n"
    )
    space.defaults = {"embeddings": "off", "skills": ["skills"], "shipped_skills": False}
    space.configure(servers, principals=PRINCIPALS, pins="enforce")
    with serve_console(space) as console:
        yield console
    space.close()


def server(page, name):
    return page.locator("#health li").filter(has=page.get_by_role("heading", name=name))


def expect_status(page, name, status):
    expect(server(page, name).locator(".badge")).to_have_text(status)


def test_the_page_does_not_wait_for_a_server_that_hangs(visit):
    page = visit("auditor", "servers", viewport=PHONE)
    expect_status(page, "hangs", "Starting")
    expect_status(page, "crm", "Up")
    expect(server(page, "gone")).to_contain_text("no-such-program")
    expect(server(page, "crashes").locator("pre").first).to_contain_text("log line 39")
    expect(page.get_by_text("log line 20")).to_be_hidden()
    expect(page.locator("#findings")).to_contain_text("its inputSchema is not an object")
    check_accessible(page)


def test_a_stopped_server_and_a_rotated_token_show_as_down(visit, remote):
    page, token = visit("auditor", "servers"), remote.token
    expect_status(page, "crm", "Up")
    remote.stop()
    expect_status(page, "crm", "Down")  # nobody called it, and the page was not reloaded
    expect(server(page, "crm")).to_contain_text("Nothing answers at its address.")
    remote.token = "second-token-value"
    remote.start()
    page.reload()
    expect(server(page, "crm")).to_contain_text("It refuses Trunkline's credentials.")
    check_accessible(page)
    remote.token = token
    page.reload()
    expect_status(page, "crm", "Up")


def test_accept_pins_the_redeployed_tools_that_were_shown(visit, remote):
    page = visit("auditor", "servers")
    expect_status(page, "crm", "Up")
    added = read_tool("fresh", "<b>It is new.</b>")
    remote.redeploy([read_tool("look", "The new words."), added, MALFORMED])
    changes = page.locator("#changes")
    expect(changes.locator("h3")).to_have_text(
        ["crm__look Changed Blocked", "crm__fresh Added Blocked", "crm__retired Removed"]
    )
    expect(changes.locator(".diff .bad").first).to_contain_text("The old words.")
    expect(changes.locator(".diff .good").first).to_contain_text("The new words.")
    expect(changes).to_contain_text("<b>It is new.</b>")
    expect(page.locator("#findings")).to_contain_text("It is new, and nobody has accepted it yet.")
    check_accessible(page)

    with page.context.new_page() as unread:
        unread.route("**/servers.js", lambda route: route.abort())
        unread.goto("servers")
        remote.redeploy([read_tool("look", "The third words."), added, MALFORMED])
        expect(unread.locator("[aria-disabled]")).to_have_count(0)
        press(unread, "Accept these changes")
        expect(unread.get_by_role("alert")).to_contain_text("Nothing was accepted")
        expect(unread.locator("#changes")).to_contain_text("The third words.")
    expect(changes.get_by_role("button")).to_be_hidden()
    expect(changes).to_contain_text("The new words.")

    page.get_by_role("link", name="Show the tools as they are now").click()
    expect(changes).to_contain_text("The third words.")
    expect(page.locator("[aria-disabled]")).to_have_count(0)
    page.get_by_role("button", name="Accept these changes").press("Enter")
    expect(page.get_by_role("status")).to_have_text("The changes to crm are accepted.")
    expect(changes).to_be_hidden()
    expect(server(page, "crm")).to_contain_text("2 tools for you")


def test_without_audit_a_server_is_only_unavailable(visit):
    page = visit("intern", "servers", viewport=PHONE)
    expect(page.locator("#health h2")).to_have_text(["crm", "gone"])
    expect(server(page, "gone")).to_contain_text("Unavailable")
    check_accessible(page)
    for hidden in ("no-such-program", "crashes", "hangs", "malformed", "typo_"):
        assert hidden not in page.content()
    page.goto("chat")
    say(page, "Do the job")
    expect(page.locator("main")).to_contain_text(re.compile("unavailable", re.IGNORECASE))
    assert "no-such-program" not in page.content()


def test_a_wrong_key_in_the_registry_shows_until_it_is_fixed(site, visit):
    page, registry = visit("auditor", "servers"), site.space.registry
    valid = registry.read_text()
    registry.write_text(valid + "aprove: [write]\n")
    line = len(valid.splitlines()) + 1
    notice = page.locator("#registry-notice")
    expect(notice).to_contain_text(f"registry.yaml:{line}: aprove: is not a key here.")
    check_accessible(page)
    other = visit("intern", "servers")
    expect(other.locator("#registry-notice")).to_contain_text("Tell your administrator.")
    assert "aprove" not in other.content()
    registry.write_text(valid)
    expect(notice).to_be_hidden()
