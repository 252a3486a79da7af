import asyncio
import base64
import hashlib
import json
import sys
from subprocess import PIPE
from urllib.parse import urlencode
from uuid import uuid4

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from loopback import serving
from old_server import OldServer, result_for
from trunkline.registry.loader import load_registry
from trunkline.sources.mcp.oauth import OAuthAccount
from trunkline.sources.mcp.remote import tls_context
from workspace import code_of


class Provider:
    """An MCP server with its authorization server. A refresh token works once."""

    def __init__(self):
        self.old = OldServer()
        self.codes, self.access, self.refresh = {}, {}, {}
        self.grants, self.secrets, self.ran = [], [], []
        self.registers, self.down, self.scope_to_call = True, False, "read"
        routes = [
            Route("/.well-known/oauth-protected-resource/{path}", self.resource),
            Route("/.well-known/oauth-authorization-server", self.metadata),
            Route("/authorize", self.authorize),
            *(
                Route(f"/{handler.__name__}", handler, methods=["POST"])
                for handler in (self.register, self.token, self.revoke, self.mcp)
            ),
        ]
        self.app = Starlette(routes=routes + self.old.routes)

    async def __call__(self, scope, receive, send):
        app = self.app
        if scope.get("path") in ("/mcp", "/sse", "/messages") and not self.scopes(Request(scope)):
            app = Response(None, 401, {"WWW-Authenticate": 'Bearer scope="read"'})
        await app(scope, receive, send)

    def scopes(self, request):
        return self.access.get(request.headers.get("authorization", "")[7:], "").split()

    async def resource(self, request):
        resource = f"{self.origin}/{request.path_params['path']}"
        return JSONResponse({"resource": resource, "authorization_servers": [self.origin]})

    async def metadata(self, request):
        paths = {"authorization": "authorize", "token": "token", "revocation": "revoke"}
        paths |= {"registration": "register"} if self.registers else {}
        return JSONResponse(
            {f"{kind}_endpoint": f"{self.origin}/{path}" for kind, path in paths.items()}
            | {"issuer": self.origin, "response_types_supported": ["code"]}
            | {"code_challenge_methods_supported": ["S256"]}
            | {"token_endpoint_auth_methods_supported": ["none", "client_secret_post"]}
        )

    async def register(self, request):
        client = {"client_id": uuid4().hex, "token_endpoint_auth_method": "none"}
        return JSONResponse(await request.json() | client, 201)

    async def authorize(self, request):
        asked = self.codes[code := uuid4().hex] = request.query_params
        answer = urlencode({"code": code, "state": asked["state"]})
        return RedirectResponse(f"{asked['redirect_uri']}?{answer}", 302)

    async def token(self, request):
        form = await request.form()
        if self.down:
            return Response(status_code=503)
        self.grants.append(form["grant_type"])
        self.secrets.append(form.get("client_secret"))
        if form["grant_type"] == "refresh_token":
            scope = self.refresh.pop(form["refresh_token"], None)
            await asyncio.sleep(0.2)  # long enough for another process to try too
        else:
            asked = self.codes.pop(form["code"])
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert base64.urlsafe_b64encode(digest).decode()[:-1] == asked["code_challenge"]
            scope = asked.get("scope", "read")
        if scope is None:
            return JSONResponse({"error": "invalid_grant"}, 400)
        self.access[access := uuid4().hex] = self.refresh[refresh := uuid4().hex] = scope
        tokens = {"access_token": access, "refresh_token": refresh, "expires_in": 3600}
        return JSONResponse({**tokens, "token_type": "Bearer", "scope": scope})

    async def revoke(self, request):
        self.refresh.pop((await request.form())["token"], None)
        return Response()

    async def mcp(self, request):
        message = await request.json()
        if message["method"] == "tools/call":
            if self.scope_to_call not in self.scopes(request):
                challenge = f'Bearer error="insufficient_scope", scope="{self.scope_to_call}"'
                return Response(None, 403, {"WWW-Authenticate": challenge})
            self.ran.append(message["params"]["name"])
        return JSONResponse(result_for(message)) if "id" in message else Response(None, 202)


@pytest.fixture
async def provider(space, monkeypatch):
    for variable in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(variable, str(space.folder / "home"))
    monkeypatch.setenv("BROWSER", "true")
    provider = Provider()
    async with serving(provider) as provider.origin:
        provider.servers = {"crm": {"url": f"{provider.origin}/mcp", "oauth": True}}
        yield provider


async def browse(url):
    async with httpx2.AsyncClient(verify=tls_context(), follow_redirects=True) as browser:
        await browser.get(url)


async def sign_in(space, provider):
    space.configure(provider.servers)
    await OAuthAccount(
        load_registry(space.registry).settings.servers["crm"], tls_context()
    ).sign_in(browse)


async def run(space, *words):
    """A command's status and stderr. The user opens any address that it prints."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "trunkline", *words, cwd=space.folder, stdout=PIPE, stderr=PIPE
    )
    said = ""
    try:
        async with asyncio.timeout(120):
            async for line in process.stderr:
                said += (text := line.decode())
                if "/authorize?" in text:
                    await browse(text.split()[-1])
            await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    assert "Traceback" not in said
    return process.returncode, said


async def test_login_brings_a_server_up_and_forget_takes_it_down(space, provider):
    async def error():
        async with space.open(provider.servers) as host:
            return (await host.servers())[0]["error"]

    assert "run `trunkline login crm`" in await error()
    assert not provider.codes
    status, said = await run(space, "login", "crm")
    assert (status, await error()) == (0, None), said
    [file] = (space.folder / "home").rglob("oauth/*")
    assert (file.stat().st_mode & 0o077, file.parent.stat().st_mode & 0o077) == (0, 0)
    assert await run(space, "login", "crm", "--forget") == (0, "Signed out of crm.\n")
    assert "run `trunkline login crm`" in await error()
    assert not provider.refresh


async def test_processes_share_one_refresh(space, provider):
    await sign_in(space, provider)
    provider.access.clear()
    calls = [run(space, "call", "crm__pay", json.dumps({"n": n})) for n in range(2)]
    assert await asyncio.gather(*calls) == [(0, "")] * 2
    assert provider.grants == ["authorization_code", "refresh_token"]


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_a_write_that_meets_an_expired_token_runs_once(space, provider, path):
    provider.servers["crm"]["url"] = f"{provider.origin}/{path}"
    await sign_in(space, provider)
    async with space.open(provider.servers) as host:
        await host.servers()
        provider.access.clear()
        assert code_of(await host.call("crm__pay")) is None
    assert provider.ran + provider.old.ran == ["pay"]


async def test_a_running_host_asks_for_a_new_sign_in_and_then_uses_it(space, provider):
    await sign_in(space, provider)
    async with space.open(provider.servers) as host:
        await host.servers()
        provider.access.clear()
        provider.refresh.clear()
        refused = await host.call("crm__pay")
        assert code_of(refused) == "PERMISSION_DENIED"
        assert "trunkline login" in refused.error.message
        await sign_in(space, provider)
        assert code_of(await host.call("crm__pay")) is None
    assert provider.ran == ["pay"]


async def test_an_outage_of_the_issuer_loses_no_write_and_no_sign_in(space, provider):
    await sign_in(space, provider)
    async with space.open(provider.servers, limits={"retries": 0}) as host:
        await host.servers()
        provider.access.clear()
        provider.down = True
        assert code_of(await host.call("crm__pay")) == "UNAVAILABLE"
    provider.down = False
    account = OAuthAccount(load_registry(space.registry).settings.servers["crm"], tls_context())
    assert (await account.auth.refresh()).access_token in provider.access


async def test_the_next_sign_in_asks_for_the_scope_that_a_call_lacked(space, provider):
    provider.scope_to_call = "write"
    await sign_in(space, provider)
    async with space.open(provider.servers) as host:
        assert "more scopes" in (await host.call("crm__pay")).error.message
        await sign_in(space, provider)
        assert code_of(await host.call("crm__pay")) is None
    assert sorted(list(provider.access.values())[-1].split()) == ["read", "write"]


async def test_a_client_registered_by_hand_refreshes_with_a_secret_that_is_not_stored(
    space, provider
):
    provider.registers = False
    space.configure(provider.servers)
    status, said = await run(space, "login", "crm")
    assert (status, "client_id" in said, "/callback" in said) == (2, True, True), said
    provider.servers["crm"]["oauth"] = {"client_id": "ours", "client_secret": "hush-hush"}
    await sign_in(space, provider)
    provider.access.clear()
    async with space.open(provider.servers) as host:
        assert code_of(await host.call("crm__pay")) is None
    assert provider.secrets == ["hush-hush"] * 2
    assert b"hush-hush" not in next((space.folder / "home").rglob("oauth/*")).read_bytes()
