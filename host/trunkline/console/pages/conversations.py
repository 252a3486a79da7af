"""The list of a person's conversations, with search."""

from starlette.responses import Response

from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.services import ConsoleServices

_PAGE_SIZE = 30
_MAX_SEARCH_CHARS = 200


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    search, number = page.query_param("q")[:_MAX_SEARCH_CHARS], read_page_number(page)
    rows = await services.agent.conversations(
        page.actor, search, offset=(number - 1) * _PAGE_SIZE, limit=_PAGE_SIZE + 1
    )
    return await page.render(
        "conversations.html",
        search=search,
        rows=rows[:_PAGE_SIZE],
        number=number,
        has_more=len(rows) > _PAGE_SIZE,
    )


def read_page_number(page: PageRequest) -> int:
    """From 1. Anything else is the first page."""
    text = page.query_param("page")
    return max(int(text), 1) if text.isdecimal() and len(text) <= 6 else 1


ROUTES = [page_route("/chats", show)]
