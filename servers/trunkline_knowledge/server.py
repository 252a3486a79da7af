"""The knowledge base's MCP tools and resource."""

from typing import Annotated

from pydantic import Field, StringConstraints

from trunkline_common.search.index import MAX_QUERY_CHARS
from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.service import Service
from trunkline_common.server_kit.status import ServerStatus
from trunkline_knowledge.knowledge_base import KnowledgeBase
from trunkline_knowledge.results import DocumentList, DocumentPage, SearchResult

Query = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_QUERY_CHARS)
]
Phrasings = Annotated[
    list[Query],
    Field(max_length=4, description="The same question in other words or another language."),
]
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)]


def build_service(knowledge_base: KnowledgeBase) -> Service:
    service = Service(
        "knowledge",
        "Runbooks, policies and manuals. Cite document and location.",
        knowledge_base.ping,
    )

    @service.tool(effect="read")
    def search_knowledge(
        caller: Caller,
        query: Annotated[Query, Field(description="A question, an error code or a stack trace.")],
        limit: Annotated[int, Field(ge=1, le=50)] = 5,
        phrasings: Phrasings | None = None,
        collection: Name | None = None,
        explain: Annotated[bool, Field(description="Say why each hit ranked there.")] = False,
    ) -> SearchResult:
        """Search the knowledge base (runbooks, policies, manuals) for passages to cite."""
        return knowledge_base.search(
            caller, [query, *(phrasings or ())], limit, collection, explain
        )

    @service.tool(effect="read")
    def read_document(
        caller: Caller,
        document: Annotated[Name, Field(description="A hit's uri, a next_uri, or its name.")],
    ) -> DocumentPage:
        """Read on in a knowledge base document from a search hit, one page at a time."""
        return knowledge_base.read(caller, document)

    @service.tool(effect="read")
    def list_documents(
        caller: Caller,
        name: Annotated[Name, Field(description="Part of a path or title.")] = "",
        collection: Name | None = None,
        limit: Annotated[int, Field(ge=1, le=200)] = 50,
        cursor: Name | None = None,
    ) -> DocumentList:
        """List the knowledge base's documents and collections, without their text."""
        return knowledge_base.documents(caller, name, collection, limit, cursor or "")

    @service.tool(effect="read")
    def get_status(caller: Caller) -> ServerStatus:
        """Tell which documents are indexed, from where and when, and what is stale or unread."""
        return knowledge_base.status(caller)

    @service.resource("knowledge:///{document}/{passage}", mime_type="application/json")
    def page(caller: Caller, document: str, passage: str) -> str:
        """A document from one passage on, as read_document gives it."""
        return knowledge_base.read(caller, f"knowledge:///{document}/{passage}").model_dump_json()

    return service
