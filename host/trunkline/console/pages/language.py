"""The switch between languages. It needs no session, so the sign-in page has it too."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trunkline.console.i18n import LANGUAGE_COOKIE, LANGUAGE_NAMES
from trunkline.console.page_request import redirect_back
from trunkline.web.access import CONSOLE_PATH

_YEAR_SECONDS = 365 * 24 * 3600


async def switch(request: Request) -> Response:
    response = redirect_back(request.query_params.get("next", ""), "/")
    if (language := request.query_params.get("to")) in LANGUAGE_NAMES:
        response.set_cookie(LANGUAGE_COOKIE, language, _YEAR_SECONDS, path=CONSOLE_PATH)
    return response


ROUTES = [Route("/language", switch)]
