"""A console that is called in memory, by a client that keeps cookies as a browser does."""

import re
from contextlib import asynccontextmanager
from html import unescape

import httpx2

from trunkline.console.app import Console
from trunkline.runtime.runtime import Runtime
from trunkline.web.access import AccessMiddleware


class WebClient(httpx2.AsyncClient):
    def __init__(self, app):
        self.app = app
        super().__init__(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1/console/")

    def other_browser(self):
        return WebClient(self.app)

    async def csrf(self, page="account"):
        return re.search(r'name="csrf" value="([^"]*)"', (await self.get(page)).text)[1]

    async def send_form(self, path, **values):
        """Gives the page that the browser ends on."""
        data = {"csrf": await self.csrf(), **values}
        return await self.post(path, data=data, follow_redirects=True)

    async def sign_in(self, token, **values):
        data = {"csrf": await self.csrf("sign-in"), "token": token, **values}
        return await self.post("sign-in", data=data)

    async def is_signed_in(self):
        return (await self.get("account")).status_code == 200


@asynccontextmanager
async def open_console(space):
    """One replica. `runtime.reload()` applies an edit to the registry."""
    async with Runtime.open(space.registry) as runtime:
        pages = Console(runtime)
        access = AccessMiddleware(pages, runtime.current_registry, "127.0.0.1", 80, pages)
        async with WebClient(access) as web:
            web.runtime, web.pages = runtime, pages
            yield web
        await pages.close()


def text_of(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())
