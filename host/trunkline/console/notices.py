"""A confirmation that is shown once, on the page after a redirect. A cookie carries it there."""

import hmac
from dataclasses import dataclass

import jwt
from starlette.requests import Request
from starlette.responses import Response

from trunkline.console.labels import Style
from trunkline.web.access import CONSOLE_PATH

_COOKIE = "trunkline_notice"
_MAX_CHARS = 300


@dataclass(frozen=True)
class Notice:
    """A sentence at the top of a page."""

    text: str
    style: Style = "good"


def put_notice(response: Response, notice: Notice, secret: str) -> None:
    """It is signed with the session's `secret`, because other ports of a host share its cookies."""
    signed = jwt.encode({"text": notice.text[:_MAX_CHARS], "style": notice.style}, _key(secret))
    response.set_cookie(_COOKIE, signed, max_age=60, path=CONSOLE_PATH, httponly=True)


def find_notice(request: Request, secret: str) -> Notice | None:
    try:
        return Notice(**jwt.decode(request.cookies.get(_COOKIE, ""), _key(secret), ["HS256"]))
    except jwt.InvalidTokenError:
        return None


def clear_notice(response: Response) -> None:
    response.delete_cookie(_COOKIE, path=CONSOLE_PATH)


def _key(secret: str) -> bytes:
    return hmac.digest(secret.encode(), b"trunkline console notice", "sha256")
