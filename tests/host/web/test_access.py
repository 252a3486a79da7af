import asyncio
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import httpx2
import jwt
import pytest
from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecuritySettings

from identity import URL, whoami
from loopback import serving
from trunkline.registry.loader import load_registry
from trunkline.sources.mcp import oauth_providers
from trunkline.web import issuer as issuer_module
from trunkline.web.access import AccessMiddleware
from trunkline.web.authentication import GRANT
from trunkline_common.errors import UsageError
from trunkline_common.tls import tls_context
from workspace import until

TEAM = {"boss": {"token": "boss-token"}, "intern": {"token": "intern-token"}}


class Site:
    """The access middleware, called in memory."""

    def __init__(self, space, host="127.0.0.1", app=whoami, port=8000, **keys):
        self.space = space
        self.reload(**keys)
        self.access = AccessMiddleware(app, lambda: self.registry, host, port)

    def reload(self, **keys):
        self.space.configure({}, **keys)
        self.registry = load_registry(self.space.registry)

    async def ask(self, token=None, path="/mcp", method="POST", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(self.access)) as client:
            return await client.request(method, f"http://127.0.0.1:8000{path}", headers=headers)

    async def who(self, *args, **options):
        response = await self.ask(*args, **options)
        return response.text if response.is_success else response.status_code


@pytest.fixture
def company(space, issuer):
    principals = {
        "robot": {"token": "robot-token"},
        "admin": {"claims": {"realm.roles": "admin", "email": "*@example.com"}},
        "support": {"claims": {"groups": ["it-*", "帮助台"]}},
    }
    return Site(space, principals=principals, gateway={"url": URL, "issuer": {"url": issuer.url}})


async def test_with_no_token_declared_a_direct_loopback_caller_is_local(space):
    site = Site(space, gateway={"url": URL})
    assert await site.who() == await site.who(Host="LOCALHOST:8000") == "local"
    assert await site.who(X_Forwarded_For="192.0.2.1") == 403
    assert await site.who(Host="mcp.example.com") == 421


async def test_a_token_names_its_principal(space):
    site = Site(space, principals=TEAM)
    assert [await site.who(f"{name}-token") for name in TEAM] == ["boss", "intern"]
    for authorization in ("", "Bearer", "Bearer wrong", "Basic boss-token"):
        refused = await site.ask(Authorization=authorization)
        assert refused.status_code == 401
        assert refused.headers["www-authenticate"].startswith("Bearer ")
    assert await site.who(path="/health", method="GET", Host="pod-7") == '{"status":"ok"}'
    assert await site.who(path="/.well-known/oauth-protected-resource", method="GET") == 404


async def test_a_disabled_principal_is_refused_and_tokens_stay_required(space):
    site = Site(space, "0.0.0.0", principals={"intern": {"token": "${NOT_SET_ANYWHERE}"}})
    assert await site.who() == await site.who("${NOT_SET_ANYWHERE}") == 401
    site.reload(principals={"intern": {"token": "known", "deny": ["${NOT_SET_ANYWHERE}"]}})
    assert await site.who("known") == 403


@pytest.mark.parametrize(
    ("host", "keys", "message"),
    [
        ("0.0.0.0", {}, "Other machines"),
        ("::1", {"principals": {"a": {"token": "x"}, "b": {"token": "x"}}}, "a and b share"),
        ("::1", {"principals": {"a": {"token": "密码"}}}, "ASCII"),
        ("::1", {"principals": {"a": {"claims": {"sub": "a"}}}}, "need `gateway.issuer`"),
        ("::1", {"gateway": {"issuer": {"url": "http://id.example.com"}}}, "https"),
        ("0.0.0.0", {"gateway": {"issuer": {"url": "https://id.example.com"}}}, "gateway.url"),
        ("::1", {"gateway": {"url": "mcp.example.com"}}, "address"),
        ("::1", {"gateway": {"origins": "*"}}, "in full"),
    ],
)
def test_unsafe_settings_are_refused_at_the_start(space, host, keys, message):
    with pytest.raises(UsageError, match=message):
        Site(space, host, **keys)


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
async def test_a_reload_changes_tokens_and_never_stops_requiring_one(space, host):
    site = Site(space, host, principals=TEAM)
    site.reload(principals={"boss": {"token": "new"}})
    assert [await site.who("boss-token"), await site.who("new")] == [401, "boss"]
    site.reload()
    site.access.check(site.registry)
    assert await site.who() == await site.who("new") == 401
    site.reload(principals=TEAM)
    assert await site.who("boss-token") == "boss"


async def test_a_gateway_that_gains_a_token_or_an_issuer_never_opens_again(space, issuer):
    for keys in ({"principals": TEAM}, {"gateway": {"issuer": {"url": issuer.url}}}):
        site = Site(space)
        assert await site.who() == "local"
        site.reload(**keys)
        site.access.review()
        site.reload()
        assert await site.who() == 401


async def test_a_disabled_local_is_refused_where_no_token_is_needed(space):
    assert await Site(space, principals={"local": {"deny": "${NOT_SET_ANYWHERE}"}}).who() == 403


async def test_only_our_names_and_listed_origins_get_in(space):
    page = "https://app.example.com"
    site = Site(space, principals=TEAM, gateway={"url": URL, "origins": [f"{page}/"]})
    for origin in ("http://localhost:8000", "https://mcp.example.com", page):
        answer = await site.ask("boss-token", Origin=origin, Host="mcp.example.com")
        assert (answer.text, answer.headers["access-control-allow-origin"]) == ("boss", origin)
    for origin in ("null", "http://localhost:3000", f"{page}.example.net"):
        assert await site.who("boss-token", Origin=origin) == 403
    assert await site.who("boss-token", Host="elsewhere.example") == 421
    preflight = await site.ask(
        method="OPTIONS",
        Origin=page,
        Access_Control_Request_Method="POST",
        Access_Control_Request_Headers="authorization, mcp-param-region",
    )
    assert preflight.status_code == 200
    assert (
        "WWW-Authenticate" in (await site.ask(Origin=page)).headers["access-control-expose-headers"]
    )


async def test_a_401_leads_to_the_issuer(company, issuer):
    path = "/.well-known/oauth-protected-resource/mcp"
    challenge = (await company.ask()).headers["www-authenticate"]
    assert challenge == f'Bearer resource_metadata="https://mcp.example.com{path}"'
    metadata = (await company.ask(path=path, method="GET")).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (URL, [issuer.url])


OPENID, OAUTH = "/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"
TENANT, OTHER_TENANT = (f"{digit * 8}-0000-cccc-1111-dddd2222eeee" for digit in "ab")
SCOPED = {
    "admin": {"claims": {"scp": "mcp.admin", "groups": "admins"}},
    "gone": {"claims": {"scp": "mcp.gone"}, "deny": "${NOT_SET_ANYWHERE}"},
    "staff": {"claims": {"scp": ["mcp.use", "mcp.use.*", 'a"b'], "groups": "it-*"}},
}


def with_issuer(space, url, principals=None, **keys):
    principals = principals or {"support": {"claims": {"groups": "it-*"}}}
    return Site(space, principals=principals, gateway={"url": URL, "issuer": {"url": url, **keys}})


async def metadata_of(site):
    return (await site.ask(path="/.well-known/oauth-protected-resource", method="GET")).json()


@pytest.mark.parametrize(
    ("keys", "is_entra", "told", "lacking"),
    [
        ({}, False, "mcp.admin mcp.use", "mcp.use"),
        ({"scopes": "api://x/mcp.use"}, False, "api://x/mcp.use", "api://x/mcp.use"),
        ({}, True, f"{URL}/mcp.admin {URL}/mcp.use", f"{URL}/mcp.use"),
    ],
)
async def test_a_client_is_told_which_scopes_to_request(
    space, issuer, monkeypatch, keys, is_entra, told, lacking
):
    if is_entra:
        monkeypatch.setattr(oauth_providers, "_ENTRA_HOSTS", ("127.0.0.1",))
    site = with_issuer(space, issuer.url, SCOPED, **keys)
    for token in (None, issuer.token(exp=1)):
        assert f'scope="{told}"' in (await site.ask(token)).headers["www-authenticate"]
    assert (await metadata_of(site))["scopes_supported"] == told.split()
    refused = await site.ask(issuer.token(scp="openid"))
    assert refused.status_code == 403
    assert f'scope="{lacking}", error="insufficient_scope"' in refused.headers["www-authenticate"]
    stranger = await site.ask(issuer.token(groups="sales"))
    assert (stranger.status_code, stranger.headers.get("www-authenticate")) == (403, None)


@pytest.mark.parametrize(
    ("written", "published", "path"),
    [
        ("", "", OAUTH),
        ("/realm", "/realm", f"{OAUTH}/realm"),
        ("/realm", "/realm", f"/realm{OAUTH}"),
        ("/realm", "/realm/", f"/realm{OPENID}"),
        ("/", "", OPENID),
    ],
)
async def test_an_issuer_is_found_by_either_kind_of_metadata_and_with_any_last_slash(
    space, issuer, written, published, path
):
    name = issuer.url + published
    issuer.names_by_path = {OPENID: f"{issuer.url}/another"} | {path: name}
    site = with_issuer(space, issuer.url + written)
    assert (await metadata_of(site))["authorization_servers"] == [name]
    assert await site.who(issuer.token(iss=name)) == "support"
    assert await site.who(issuer.token(iss=f"{issuer.url}/another")) == 401


async def test_both_versions_of_an_entra_tenants_tokens_are_accepted(space, issuer):
    v1, v2 = f"https://sts.example.net/{TENANT}/", f"{issuer.url}/{TENANT}/v2.0"
    issuer.names_by_path = {f"/{TENANT}{OPENID}": v1, f"/{TENANT}/v2.0{OPENID}": v2}
    issuer.published = ["one", "two"]
    issuer.key_fields = {"two": {"issuer": v2.replace(TENANT, OTHER_TENANT)}}
    site = with_issuer(space, v2, audience=["id", "api://id"])
    assert await site.who(issuer.token(iss=v1, aud="api://id")) == "support"
    assert await site.who(issuer.token(iss=v2, aud="id")) == "support"
    assert "audience is not id or api://id" in (await site.ask(issuer.token(iss=v1))).text
    others = [name.replace(TENANT, OTHER_TENANT) for name in (v1, v2)]
    for name in (*others, v1.replace("sts", "other")):
        assert await site.who(issuer.token(iss=name, aud="id")) == 401
    assert await site.who(issuer.token("two", iss=v2, aud="id")) == 401


async def test_the_issuer_of_all_entra_tenants_is_refused_with_advice(space, issuer, caplog):
    issuer.names_by_path = {f"/common/v2.0{OPENID}": issuer.url + "/{tenantid}/v2.0"}
    site = with_issuer(space, f"{issuer.url}/common/v2.0")
    assert await site.who(issuer.token(iss=f"{issuer.url}/{TENANT}/v2.0", tid=TENANT)) == 503
    assert "your tenant's ID" in caplog.text


async def test_claims_name_the_first_principal_that_they_match(company, issuer):
    admin = {"realm": {"roles": ["admin"]}, "email": "a@example.com"}
    assert await company.who(issuer.token(**admin)) == "admin"
    assert await company.who(issuer.token(**admin, email_verified=False)) == "support"
    assert await company.who(issuer.token(groups="帮助台", aud=["other", URL])) == "support"
    assert await company.who(issuer.token(groups=["sales"])) == 403
    assert await company.who("robot-token") == "robot"
    assert issuer.fetches == 1


def contractors_before_staff(space, issuer, claims, staff=("*",), **keys):
    principals = {
        "contractor": {"claims": claims, "scopes": ["*:read"]},
        "staff": {"claims": {"sub": "*"}, "scopes": list(staff)},
    }
    gateway = {"url": URL, "issuer": {"url": issuer.url}}
    return Site(space, principals=principals, gateway=gateway, **keys)


OVERAGE = {"groups": None, "_claim_names": {"groups": "src1"}}
EXTERNAL, VENDOR = {"groups": "external"}, {"email": "*@vendor.test"}


@pytest.mark.parametrize(
    ("wanted", "claims", "cause"),
    [
        (EXTERNAL, OVERAGE, "too many groups"),
        (EXTERNAL, OVERAGE | {"groups": ["some"]}, "too many groups"),
        (EXTERNAL, {"groups": None, "hasgroups": True}, "too many groups"),
        (EXTERNAL, {"groups": None, "hasgroups": "true"}, "too many groups"),
        (EXTERNAL, {"groups": None, "groups:src1": "elsewhere"}, "too many groups"),
        ({"realm.roles": "external"}, {"_claim_names": {"realm": "src1"}}, "left out"),
        (EXTERNAL, {"groups": [{"name": "external"}]}, "neither text"),
        (EXTERNAL, {"groups": {"external": {}}}, "neither text"),
        ({"realm.roles": "external"}, {"realm": [{"roles": "external"}]}, "neither text"),
        (EXTERNAL, {"groups": "all,external"}, "several values"),
        (EXTERNAL, {"groups": '["external"]'}, "several values"),
        (VENDOR, {"email": "a@vendor.test", "email_verified": False}, "not verified"),
        (VENDOR, {"email": "a@other.test", "email_verified": "False"}, "not verified"),
        (VENDOR, {"email": "A@Vendor.test"}, "letter case"),
        ({"groups": "${NOT_SET_ANYWHERE}"}, {}, "disabled"),
        ({"groups": ""}, {}, "is empty"),
        (EXTERNAL | {"tid": "${NOT_SET_ANYWHERE}"}, EXTERNAL | {"tid": "t"}, "disabled"),
    ],
)
async def test_a_token_with_uncertain_claims_does_not_fall_through_to_a_wider_principal(
    space, issuer, wanted, claims, cause
):
    site = contractors_before_staff(space, issuer, wanted)
    refused = await site.ask(issuer.token(sub="ann", **claims))
    assert refused.status_code == 403
    assert cause in refused.text and "contractor" in refused.text


async def test_an_uncertain_claim_that_decides_nothing_refuses_nobody(space, issuer):
    site = contractors_before_staff(space, issuer, EXTERNAL | {"tid": "theirs"})
    assert await site.who(issuer.token(sub="ann", tid="ours", **OVERAGE)) == "staff"
    assert await site.who(issuer.token(sub="ann", tid="theirs", groups=[])) == "staff"
    unverified = issuer.token(sub="ann", email="a@vendor.test", email_verified=False)
    site = contractors_before_staff(space, issuer, VENDOR, ["files:read"])
    assert await site.who(unverified) == "staff"
    by_name = [{"tools": "*", "require": "principal.name == 'staff'"}]
    site = contractors_before_staff(space, issuer, VENDOR, ["files:read"], rules=by_name)
    assert await site.who(unverified) == 403


async def test_a_token_that_fails_any_check_gets_401(company, issuer):
    tokens = [
        *(issuer.token(**{claim: None}) for claim in ("iss", "aud", "exp")),
        issuer.token(iss="https://id.example.net"),
        issuer.token(aud="https://other.example.com/mcp"),
        issuer.token(exp=time.time() - 120),
        issuer.token(nbf=time.time() + 120),
        issuer.token("two", kid="one"),
        issuer.token()[:-8] + "A" * 8,
        jwt.encode(issuer.claims(), "s" * 32, "HS256", {"kid": "one"}),
        jwt.encode(issuer.claims(), None, "none"),
        "not.a.jwt",
    ]
    assert [await company.who(token) for token in tokens] == [401] * len(tokens)


async def test_keys_rotate_but_unknown_ones_cause_few_fetches(company, issuer, monkeypatch):
    monkeypatch.setattr(issuer_module, "REFETCH_SECONDS", 600)
    old = issuer.token()
    assert await company.who(old) == "support"
    unknown = [company.who(issuer.token("two", kid=f"k{n}")) for n in range(20)]
    assert (set(await asyncio.gather(*unknown)), issuer.fetches) == ({401}, 1)
    monkeypatch.setattr(issuer_module, "REFETCH_SECONDS", 0)
    issuer.published = ["two"]
    assert [await company.who(issuer.token("two")), await company.who(old)] == ["support", 401]


async def test_an_open_request_ends_with_its_origin_or_its_key(space, issuer, monkeypatch):
    async def keep_grant(scope, receive, send):
        grants.append(scope[GRANT])
        await whoami(scope, receive, send)

    grants, page = [], "https://app.example.com"
    gateway = {"url": URL, "issuer": {"url": issuer.url}}
    people = {"support": {"claims": {"groups": "it-*"}}}
    site = Site(space, app=keep_grant, principals=people, gateway=gateway | {"origins": page})
    assert await site.who(issuer.token(), Origin=page) == await site.who(issuer.token())
    site.reload(principals=people, gateway=gateway)
    assert [bool(grant.access_loss()) for grant in grants] == [True, False]
    issuer.published = ["two"]
    monkeypatch.setattr(issuer_module, "REFETCH_SECONDS", 0)
    monkeypatch.setattr(issuer_module, "FRESH_SECONDS", 0)
    assert "withdrew the key" in (await until(grants[1].access_loss)).reason


async def test_known_keys_outlast_an_outage_of_the_issuer(company, issuer, monkeypatch):
    monkeypatch.setattr(issuer_module, "REFETCH_SECONDS", 0)
    monkeypatch.setattr(issuer_module, "FRESH_SECONDS", 0)
    answers = []
    for issuer.down in (True, False, True):
        answers.append(await company.who(issuer.token()))
    assert answers == [503, "support", "support"]


@asynccontextmanager
async def session_of_boss(space):
    off = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = Server("test").streamable_http_app(transport_security=off, json_response=True)
    access = Site(space, app=app, port=0, principals=TEAM).access
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    async with (
        httpx2.AsyncClient(verify=tls_context(), timeout=30) as client,
        serving(access) as origin,
    ):
        client.base_url = origin
        client.headers.update({"Authorization": "Bearer boss-token", "Origin": origin})
        message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        opened = await client.post("/mcp", json=message)
        client.headers["Mcp-Session-Id"] = opened.headers["mcp-session-id"]
        yield client


async def test_serving_leaves_signals_alone_and_ends_with_a_stream_open(space, caplog):
    handler = signal.getsignal(signal.SIGTERM)
    async with asyncio.timeout(30), session_of_boss(space) as client:
        stream = await client.send(client.build_request("GET", "/mcp"), stream=True)
        assert stream.status_code == 200
        assert signal.getsignal(signal.SIGTERM) is handler
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_the_http_plumbing_does_not_load_the_sdk():
    code = "import sys, trunkline_common.server_kit.http; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
