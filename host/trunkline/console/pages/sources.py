"""The ticket or the passage that an answer cites, read as the signed-in person."""

from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.responses import Response

from trunkline.calls.call import Caller
from trunkline.console.i18n import _
from trunkline.console.page_request import PageRequest, page_route
from trunkline.console.services import ConsoleServices, http_status_of
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import as_array, as_object

_MAX_URI_CHARS, _MAX_TEXT_CHARS = 2000, 200_000

_ModelT = TypeVar("_ModelT", bound=BaseModel)


class _Comment(BaseModel):
    author: str | None = None
    created: datetime | None = None
    body: str
    private: bool = False


class _TicketLink(BaseModel):
    kind: str
    key: str


class _Ticket(BaseModel):
    """A resource of the tickets server."""

    key: str
    title: str
    status: str
    description: str
    comments: list[_Comment]
    resolution: str | None = None
    priority: str | None = None
    assignee: str | None = None
    reporter: str | None = None
    labels: list[str] = []
    links: list[_TicketLink] = []
    created: datetime | None = None
    updated: datetime | None = None
    resolved: datetime | None = None
    next_cursor: str | None = None


class _Passage(BaseModel):
    location: str
    text: str

    @property
    def body(self) -> str:
        """Without the Markdown headings at its start, which its location repeats."""
        headings, lines = self.location.split(" > "), self.text.splitlines()
        while lines and lines[0].lstrip("#").strip() in ("", *headings):
            lines.pop(0)
        return "\n".join(lines)


class _DocumentPage(BaseModel):
    """A resource of the knowledge server: a document from one passage on."""

    document: str
    title: str
    parts: list[_Passage]
    next_uri: str | None = None

    @property
    def is_markdown(self) -> bool:
        return self.document.lower().endswith((".md", ".markdown", ".mdx"))

    def find_cited(self, title: str) -> int | None:
        """The first passage, unless the document has changed since a source got this title."""
        if not title.startswith(f"{self.document}, "):
            return 0
        location = title.removeprefix(f"{self.document}, ")
        locations = [" ".join(part.location.split()) for part in self.parts]
        return locations.index(location) if location in locations else None


async def show(page: PageRequest, services: ConsoleServices) -> Response:
    uri = page.query_param("uri")
    if not uri.strip() or len(uri) > _MAX_URI_CHARS:
        return await _show_failure(page, Failure(Code.NO_DATA, "There is no such URI."))
    result = await services.runtime.resource_reader.read_uri(Caller(page.actor), uri)
    if result.error:
        return await _show_failure(page, result.error)
    texts = (as_object(part).get("text") for part in as_array(result.raw.get("contents")))
    text = "\n".join(one for one in texts if isinstance(one, str))
    document, is_cited = _parse(_DocumentPage, text), not page.query_param("unmarked")
    marked = document.find_cited(page.query_param("cited")) if document and is_cited else None
    return await page.render(
        "source.html",
        uri=uri,
        ticket=_parse(_Ticket, text),
        document=document,
        marked=marked,
        has_changed=is_cited and marked is None,
        text=text[:_MAX_TEXT_CHARS],
        is_cut=len(text) > _MAX_TEXT_CHARS,
    )


def _parse(model: type[_ModelT], text: str) -> _ModelT | None:
    with suppress(ValidationError):
        return model.model_validate_json(text)
    return None


async def _show_failure(page: PageRequest, failure: Failure) -> Response:
    status = http_status_of(failure)
    match failure.code:
        case Code.PERMISSION_DENIED:
            message = _("You do not have permission to read this source.")
        case Code.APPROVAL_REQUIRED:
            status = 403
            message = _("Reading this source needs approval. Open it again once that is given.")
        case Code.UNAVAILABLE | Code.TIMEOUT:
            message = _("The service that has this source is unavailable. Try again later.")
        case _:
            status = 404
            message = _("This source could not be found. It may be gone, or not shared with you.")
    return await page.render("problem.html", status, code=status, message=message)


ROUTES = [page_route("/source", show)]
