"""The page that a browser comes back to after a person has signed in to a server."""

import html

from starlette.responses import HTMLResponse
from starlette.types import Receive, Scope, Send

from trunkline.sources.credentials import Credentials
from trunkline_common.errors import Failure

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
}
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Trunkline</title><h1>{heading}</h1><p>{english}</p><p lang="zh">{chinese}</p></html>"""


class SignInPage:
    """An ASGI app. It takes no token: the code that it shows is of use only to one caller."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(scope["query_string"].decode("latin-1"))
        await response(scope, receive, send)

    async def _respond(self, query: str) -> HTMLResponse:
        from trunkline.sources.mcp.sign_in import take_callback

        try:
            taken = await take_callback(self._credentials, query)
        except Failure:
            english, chinese = "Reload this page in a moment.", "请稍后刷新此页面。"
            return _page(503, "The gateway is not ready", english, chinese)
        if taken is None:
            english, chinese = "Start again from your IDE.", "请回到 IDE 重新登录。"
            return _page(400, "This sign-in is used up or has expired", english, chinese)
        person, server, code = taken
        return _page(
            200,
            code,
            f"Enter this code in your own IDE, to let {person} use your account at {server}. "
            f"If you are not {person}, or if someone sent you this link, close this page.",
            f"请在你自己的 IDE 中输入此验证码，让 {person} 使用你在 {server} 的账号。"
            f"如果你不是 {person}，或者链接是别人发来的，请关闭此页面。",
        )


def _page(status: int, heading: str, english: str, chinese: str) -> HTMLResponse:
    texts = {"heading": heading, "english": english, "chinese": chinese}
    page = _PAGE.format_map({name: html.escape(text) for name, text in texts.items()})
    return HTMLResponse(page, status, _HEADERS)
