"""An OpenID Connect issuer on loopback, and an app that says whom the gateway let in."""

import base64
import hashlib
import html
import time
from contextlib import asynccontextmanager
from urllib.parse import quote_plus, urlencode
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse
from starlette.routing import Route

from loopback import serving
from trunkline.web.authentication import GRANT

URL = "https://mcp.example.com/mcp"
KEYS = {
    "one": ("RS256", rsa.generate_private_key(65537, 2048)),
    "two": ("ES256", ec.generate_private_key(ec.SECP256R1())),
}


async def whoami(scope, receive, send):
    await PlainTextResponse(scope[GRANT].who.principal)(scope, receive, send)


class Issuer:
    def __init__(self):
        self.published, self.fetches, self.down = ["one"], 0, False
        self.names_by_path, self.key_fields = None, {}
        self.app = Starlette(routes=[Route("/keys", self.keys), Route("/{_:path}", self.discovery)])

    async def discovery(self, request):
        names = self.names_by_path or {"/.well-known/openid-configuration": self.url}
        if request.url.path not in names:
            return PlainTextResponse("Not found", 404)
        found = {"issuer": names[request.url.path], "jwks_uri": f"{self.url}/keys"}
        return JSONResponse(found, 503 if self.down else 200)

    async def keys(self, request):
        self.fetches += 1
        keys = [{"kty": "RSA", "kid": "one", "n": "", "e": ""}, "junk"]
        for kid in self.published:
            algorithm, key = KEYS[kid]
            public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
            keys.append({**public, "kid": kid, **self.key_fields.get(kid, {})})
        return JSONResponse({"keys": keys})

    def claims(self, **claims):
        usual = {"iss": self.url, "aud": URL, "exp": time.time() + 600, "groups": ["it-support"]}
        return {name: value for name, value in (usual | claims).items() if value is not None}

    def token(self, key="one", kid=None, **claims):
        algorithm, private = KEYS[key]
        return jwt.encode(self.claims(**claims), private, algorithm, {"kid": kid or key})


class SignInIssuer(Issuer):
    """An issuer that also signs `user` in to a client, by the authorization code flow.

    Each kind of token takes changes to its claims. None as `access_claims` makes it opaque.
    """

    def __init__(self):
        super().__init__()
        self.codes, self.asked = {}, []
        self.reset()
        self.app.routes[:0] = [
            Route("/authorize", self.authorize),
            Route("/token", self.redeem, methods=["POST"]),
            Route("/userinfo", self.userinfo),
        ]

    def reset(self):
        self.user, self.secret, self.down, self.id_key = "u1", None, False, "one"
        self.id_claims, self.access_claims, self.user_claims = {}, {}, {}
        self.metadata, self.answer = {}, {}

    async def discovery(self, request):
        paths = {"authorization": "authorize", "token": "token", "userinfo": "userinfo"}
        found = {f"{kind}_endpoint": f"{self.url}/{path}" for kind, path in paths.items()}
        found |= {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        found |= {"subject_types_supported": ["public"], **self.metadata}
        return JSONResponse(found, 503 if self.down else 200)

    async def authorize(self, request):
        """A page with a link for each answer."""
        asked = self.codes[code := uuid4().hex] = request.query_params
        self.asked.append(asked)
        answers = {"Allow": {"code": code, **self.answer}, "Deny": {"error": "access_denied"}}
        links = []
        for name, answer in answers.items():
            address = f"{asked['redirect_uri']}?{urlencode({'state': asked['state'], **answer})}"
            links.append(f'<a href="{html.escape(address)}">{name}</a>')
        return HTMLResponse(" ".join(links))

    async def redeem(self, request):
        form = await request.form()
        if self.down:
            return PlainTextResponse("Down", 503)
        if (asked := self.codes.pop(form["code"], None)) is None:
            return JSONResponse({"error": "invalid_grant"}, 400)
        if not self.is_client(asked["client_id"], form, request.headers.get("authorization")):
            return JSONResponse({"error": "invalid_client"}, 401)
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        assert base64.urlsafe_b64encode(digest).decode()[:-1] == asked["code_challenge"]
        assert form["redirect_uri"] == asked["redirect_uri"]
        identity = {"sub": self.user, "aud": asked["client_id"], "nonce": asked["nonce"]}
        identity |= {"iat": int(time.time()), "groups": None, **self.id_claims}
        access_token = uuid4().hex
        if self.access_claims is not None:
            access_token = self.token(**{"sub": self.user, **self.access_claims})
        id_token = self.token(self.id_key, "one", **identity)
        return JSONResponse({"access_token": access_token, "id_token": id_token})

    def is_client(self, client_id, form, authorization):
        methods = self.metadata.get("token_endpoint_auth_methods_supported")
        if self.secret is None or methods == ["client_secret_post"]:
            return (form.get("client_id"), form.get("client_secret")) == (client_id, self.secret)
        pair = f"{quote_plus(client_id)}:{quote_plus(self.secret)}"
        return authorization == f"Basic {base64.b64encode(pair.encode()).decode()}"

    async def userinfo(self, request):
        assert request.headers["authorization"].startswith("Bearer ")
        return JSONResponse({"sub": self.user, **self.user_claims})


@asynccontextmanager
async def running_issuer(kind=Issuer):
    issuer = kind()
    async with serving(issuer.app) as issuer.url:
        yield issuer
