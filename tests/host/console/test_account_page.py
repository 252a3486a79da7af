"""The page for one's own secrets and sign-ins, with no browser."""

import pytest

from accounts_server import accounts_server, token_of
from console_client import open_console, text_of
from loopback import serving
from oauth_provider import Provider
from trunkline.guard.failures import FailureDetails
from trunkline.host import Host
from trunkline.web.issuer import http_client
from workspace import code_of, until

PRINCIPALS = {
    "ada": {"token": "ada", "scopes": ["*"]},
    "bob": {"token": "bob", "scopes": ["*"]},
    "intern": {"token": "intern", "scopes": ["mail:read", "crm:*"], "deny": ["crm__*"]},
}


@pytest.fixture
async def web(space):
    provider = Provider()
    async with accounts_server() as server, serving(provider) as provider.origin:
        servers = {
            "mail": server.entry(),
            "payroll": server.entry(headers={"A": "${{ secrets.api }}${{ secrets.salaries }}"}),
            "crm": {"url": f"{provider.origin}/mcp", "oauth": {"per_person": True}},
        }
        space.configure(servers, principals=PRINCIPALS)
        async with open_console(space) as web:
            web.provider, web.server, web.host = provider, server, Host(web.runtime)
            await web.sign_in("ada")
            yield web


async def callback_address(web):
    leaving = await web.send_form("account/sign-in/crm")
    async with http_client() as http:
        answer = await http.get(leaving.headers["refresh"].removeprefix("0; url="))
    return answer.headers["location"]


async def test_a_secret_is_set_replaced_and_forgotten_and_never_shown(web):
    async def whoami():
        return await web.host.call("mail__whoami", {}, principal="ada")

    pages = [await web.send_form("account", name="api", secret="Wrong-9xQ-value")]
    assert code_of(await whoami()) == "PERMISSION_DENIED"
    assert "mail did not accept" in text_of(await web.get("account"))
    pages.append(await web.send_form("account", name="api", secret=token_of("ada")))
    assert "is saved" in text_of(pages[-1]) and "did not accept" not in text_of(pages[-1])
    pages.append(await web.send_form("account", name="api", secret="Wrong-9xQ-value\u200b"))
    assert pages[-1].status_code == 400 and 'aria-invalid="true"' in pages[-1].text
    assert (await whoami()).text == "ada:"
    assert not [page for page in pages if "9xQ" in page.text]
    assert "is forgotten" in text_of(await web.send_form("account/forget", name="api"))
    assert "already gone" in text_of(await web.send_form("account/forget", name="api"))
    assert code_of(await whoami()) == "PERMISSION_DENIED"


async def test_a_secret_that_is_sent_after_the_session_ended_is_not_kept(web):
    sent = {"csrf": await web.csrf(), "name": "api", "secret": token_of("ada")}
    await web.send_form("sign-out")
    await web.post("account", data=sent)
    await web.sign_in("ada")
    page = await web.get("account")
    assert "A secret is never kept" in text_of(page) and token_of("ada") not in page.text
    assert {row["status"] for row in await web.host.secrets(person="ada")} == {"missing"}


async def test_only_the_servers_that_one_may_use_are_named(web):
    await web.sign_in("intern")
    headers = {"Authorization": "Bearer intern"}
    listed = await web.get("api/v1/secrets", headers=headers)
    assert [(row["name"], row["servers"]) for row in listed.json()] == [("api", ["mail"])]
    answers = [
        await web.get("account"),
        await web.post("api/v1/secrets/salaries", json={"value": "x"}, headers=headers),
        await web.send_form("account", name="salaries", secret="x"),
        await web.send_form("account/sign-in/crm"),
    ]
    assert [answer.status_code for answer in answers] == [200, 400, 404, 404]
    for name in ("payroll", "salaries", "crm"):
        assert not [answer for answer in answers if name in text_of(answer)]


async def test_a_sign_in_to_a_server_is_for_the_session_that_began_it(space, web):
    for token in ("bob", "ada"):
        other = web.other_browser()
        await other.sign_in(token)
        passed_on = await other.get(await callback_address(web), follow_redirects=True)
        assert "not completed" in text_of(passed_on) and "Not signed in" in text_of(passed_on)
    address = await callback_address(web)
    async with open_console(space) as replica:
        replica.cookies = web.cookies
        assert "You are signed in to crm" in text_of(
            await replica.get(address, follow_redirects=True)
        )

    async def is_shown():
        return "Sign out of crm" in text_of(await web.get("account"))

    await until(is_shown)
    assert (await web.host.call("crm__pay", {}, principal="ada")).error is None
    web.provider.access.clear()
    web.provider.refresh.clear()
    await web.host.call("crm__pay", {}, principal="ada")
    assert "Sign-in expired" in text_of(await web.get("account"))
    assert "Not signed in" in text_of(await web.send_form("account/sign-out/crm"))


async def test_a_sign_in_to_a_server_that_fails_says_why(web, caplog):
    web.provider.registers = False
    assert "not set up correctly" in text_of(await web.send_form("account/sign-in/crm"))
    assert "http://127.0.0.1/console/account/sign-in/crm/callback" in caplog.text
    web.provider.registers = True
    refused = await web.get(
        f"{await callback_address(web)}&error=access_denied", follow_redirects=True
    )
    assert "cancelled or refused" in text_of(refused)
    web.provider.down = True
    down = await web.get(await callback_address(web), follow_redirects=True)
    assert "crm is not answering" in text_of(down)


async def test_a_refusal_has_what_the_person_lacks_as_a_detail(web):
    async def lack(tool):
        details = FailureDetails.of((await web.host.call(tool, {}, principal="ada")).error)
        return details.needs_secret, details.needs_sign_in

    assert await lack("mail__whoami") == await lack("mail__trunkline_sign_in") == ("api", None)
    assert await lack("crm__pay") == await lack("crm__trunkline_sign_in") == (None, "crm")
    await web.send_form("account", name="api", secret="Wrong-9xQ-value")
    assert await lack("mail__whoami") == ("api", None)
