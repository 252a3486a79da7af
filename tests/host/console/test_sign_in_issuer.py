"""Signing in to the console at an OpenID Connect issuer, with no browser."""

import re
from contextlib import asynccontextmanager
from html import unescape

import httpx2
import pytest

from console_client import open_console, text_of
from identity import URL, SignInIssuer, running_issuer
from trunkline.registry.loader import load_registry
from trunkline.web import issuer as issuer_module
from trunkline.web.issuer import http_client
from trunkline_common.errors import UsageError

PRINCIPALS = {
    "admin": {"claims": {"groups": "admins"}, "scopes": ["*"]},
    "staff": {"claims": {"groups": "it-*"}, "scopes": ["*"]},
}
MISCONFIGURED = "not set up correctly"


@pytest.fixture
async def issuer(monkeypatch):
    monkeypatch.setattr(issuer_module, "REFETCH_SECONDS", 0)
    async with running_issuer(SignInIssuer) as issuer:
        yield issuer


@pytest.fixture
def configure(space, issuer):
    def write(principals=PRINCIPALS, more=None, **settings):
        usual = {"url": issuer.url, "client_id": "console"}
        gateway = {"url": URL, "issuer": usual | settings}
        space.configure({}, principals=principals, gateway=gateway, **more or {})

    return write


@pytest.fixture
def console(space, configure):
    @asynccontextmanager
    async def open_(**settings):
        configure(**settings)
        async with open_console(space) as web:
            yield web

    return open_


async def callback_address(web, choice="Allow"):
    started = await web.get("sign-in/issuer", params={"next": "/console/account"})
    async with http_client() as http:
        page = await http.get(started.headers["location"])
    return unescape(re.search(rf'href="([^"]*)">{choice}', page.text)[1])


async def sign_in(web, choice="Allow"):
    """The text of the page that a new browser ends on."""
    browser = web.other_browser()
    return text_of(
        await browser.get(await callback_address(browser, choice), follow_redirects=True)
    )


async def test_a_sign_in_ends_on_another_replica_once_and_only_in_its_browser(
    space, console, issuer
):
    async with console(scopes=["mcp.use"]) as web, open_console(space) as replica:
        page = text_of(await web.get("sign-in"))
        assert "company account" in page and "token" not in page and "link" not in page
        first, _ = await callback_address(web), await callback_address(web)
        stranger = await replica.get(first, follow_redirects=True)
        assert "began in another browser" in text_of(stranger)
        replica.cookies = before = httpx2.Cookies(web.cookies)
        assert "as u1, in the role staff" in text_of(
            await replica.get(first, follow_redirects=True)
        )
        web.cookies = before
        assert "took too long" in text_of(await web.get(first, follow_redirects=True))
        web.cookies = replica.cookies
        assert await web.is_signed_in()
        public = await web.get("https://mcp.example.com/console/sign-in/issuer")
    asked = httpx2.URL(public.headers["location"]).params
    assert asked["redirect_uri"] == "https://mcp.example.com/console/sign-in/callback"
    assert (asked["scope"], asked["resource"]) == ("openid mcp.use", URL)
    assert "Secure" in public.headers["set-cookie"]


async def test_the_role_and_the_person_are_those_that_the_gateway_would_give(console, issuer):
    admins, pairwise = {"groups": ["admins"]}, {"subject_types_supported": ["pairwise"]}
    cases = [
        ({"access_claims": admins}, "as u1, in the role admin"),
        ({"id_claims": admins, "user_claims": admins}, "as u1, in the role staff"),
        ({"access_claims": None, "user_claims": admins}, "as u1, in the role admin"),
        ({"access_claims": None, "id_claims": admins}, "as u1, in the role admin"),
        ({"access_claims": {"aud": "other", **admins}}, "as u1, in the role admin"),
        ({"id_claims": {"sub": "for-the-console"}, "metadata": pairwise}, "as u1, in"),
        ({"user": "local"}, "as sub:local, in"),
        ({"metadata": pairwise}, MISCONFIGURED),
        ({"metadata": pairwise, "access_claims": None, "id_claims": admins}, MISCONFIGURED),
        ({"access_claims": None, "user_claims": {"sub": "u2", **admins}}, MISCONFIGURED),
        ({"access_claims": {"groups": ["sales"]}}, "has no role"),
        ({"access_claims": {"groups": None, "hasgroups": True}}, "cannot give your"),
    ]
    async with console() as web:
        for changes, expected in cases:
            issuer.reset()
            vars(issuer).update(changes)
            assert expected in await sign_in(web), changes


async def test_a_person_claim_names_the_person_at_a_pairwise_issuer(console, issuer):
    issuer.metadata, issuer.access_claims = {"subject_types_supported": ["pairwise"]}, None
    issuer.user_claims = {"groups": "it-support", "email": "li@example.com"}
    async with console(person_claim="email", authorization_params={"resource": None}) as web:
        assert "as li@example.com, in the role staff" in await sign_in(web)
        issuer.user_claims["email_verified"] = False
        assert "cannot give your" in await sign_in(web)
    assert issuer.asked[0]["scope"] == "openid email" and "resource" not in issuer.asked[0]


async def test_an_answer_that_fails_any_check_signs_nobody_in(console, issuer, caplog):
    wrong_claims = [
        *({name: None} for name in ("nonce", "iat", "sub", "exp", "aud")),
        *({name: "other"} for name in ("nonce", "aud", "azp", "iss")),
        {"aud": ["console", "other"], "azp": "console"},
        {"exp": 1},
    ]
    cases = [
        *({"id_claims": claims} for claims in wrong_claims),
        {"id_key": "two"},
        {"answer": {"iss": "https://other.example.com"}},
        {"answer": {"error": "invalid_scope"}},
        {"metadata": {"authorization_response_iss_parameter_supported": True}},
        {"metadata": {"token_endpoint": "ftp://127.0.0.1/token"}},
        {"secret": "one that we lack"},
    ]
    async with console() as web:
        for changes in cases:
            issuer.reset()
            vars(issuer).update(changes)
            assert MISCONFIGURED in await sign_in(web), changes
    assert "wrong `nonce`" in caplog.text and "invalid_client" in caplog.text


async def test_a_client_secret_is_sent_as_the_issuer_takes_it(console, issuer):
    issuer.secret = "s3cret: &+/"
    async with console(client_secret=issuer.secret) as web:
        for methods in (None, ["client_secret_post"]):
            issuer.metadata = {"token_endpoint_auth_methods_supported": methods}
            assert "as u1" in await sign_in(web)
        assert web.runtime.policy.secrets.in_errors.text(issuer.secret) == "***"


async def test_a_refusal_and_an_outage_are_told_apart(console, issuer):
    async with console() as web:
        assert "cancelled, or your company's sign-in service refused" in await sign_in(web, "Deny")
        address, issuer.down = await callback_address(web), True
        for path in (address, "sign-in/issuer"):
            assert "not answering" in text_of(await web.get(path, follow_redirects=True))
        issuer.down = False
        await web.get(await callback_address(web))
        issuer.down = True
        assert await web.is_signed_in()


async def test_a_session_ends_when_the_settings_no_longer_admit_it(
    console, configure, issuer, advance
):
    edits = [
        {"principals": {"admin": PRINCIPALS["admin"]}},
        {"principals": {"first": PRINCIPALS["staff"], **PRINCIPALS}},
        {"principals": {"staff": {"claims": {"groups": "sales"}}}},
        {"principals": {"staff": PRINCIPALS["staff"] | {"deny": "${NOT_SET_ANYWHERE}"}}},
        {"client_id": None},
        {"client_id": None, "more": {"a_mistake": 1}},
        {"client_id": "other"},
        {"audience": "api://other"},
        {"person_claim": "email"},
        {"url": f"{issuer.url}/other"},
        {"session_seconds": 60},
    ]
    async with console() as web:
        await web.get(await callback_address(web))
        advance(60)
        for edit in edits:
            configure(client_secret="a new one")
            await web.runtime.reload()
            assert await web.is_signed_in()
            configure(**edit)
            await web.runtime.reload()
            assert not await web.is_signed_in(), edit


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"client_id": None, "client_secret": "x"}, "goes with `client_id`"),
        ({"authorization_params": {"nonce": "x"}}, "Trunkline sets it"),
        ({"authorization_params": {"scope": "email"}}, "must include openid"),
    ],
)
def test_wrong_settings_are_refused(space, settings, message):
    usual = {"url": "https://id.example.com", "client_id": "console"}
    space.configure({}, gateway={"issuer": usual | settings})
    with pytest.raises(UsageError, match=message):
        load_registry(space.registry)
