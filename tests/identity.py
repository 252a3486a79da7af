"""An OpenID Connect issuer on loopback, and an app that says whom the gateway let in."""

import time
from contextlib import asynccontextmanager

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse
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


@asynccontextmanager
async def running_issuer():
    issuer = Issuer()
    async with serving(issuer.app) as issuer.url:
        yield issuer
