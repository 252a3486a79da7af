"""Sources whose tools the host runs itself."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from trunkline.calls.call import AuthorizedCall
from trunkline.catalog.builtin import BUILTIN_SOURCE, DEFINITIONS
from trunkline.registry.source_settings import SourceSettings
from trunkline.sources.listings import Listing
from trunkline.sources.result import Result
from trunkline.sources.source import SharedState, ToolSource
from trunkline.store.rows import StoredId
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json


class InternalSource(ToolSource[AuthorizedCall]):
    """A source that is given the whole authorized call, because it acts as the caller.

    The pipeline calls it directly, with no timeout, retry or journal entry. So it must change
    nothing itself: what it writes, it writes through `ChildCalls`.
    """

    def __init__(
        self, name: str, settings: SourceSettings, shared: SharedState, definitions: Sequence[Json]
    ) -> None:
        super().__init__(name, settings, shared)
        self.listing = Listing(list(definitions))
        self.stored_id = StoredId(name)  # its name is fixed

    async def list_tools(self) -> None:
        """Its tools are known from the start."""


BuiltinHandler = Callable[[AuthorizedCall], Awaitable[Result]]


class BuiltinSource(InternalSource):
    """The host's own tools, such as `search_tools`. `catalog/builtin.py` defines them."""

    is_builtin = True

    def __init__(self, shared: SharedState, handlers: Mapping[str, BuiltinHandler]) -> None:
        super().__init__(BUILTIN_SOURCE, SourceSettings(prefix=""), shared, DEFINITIONS)
        self._handlers = handlers

    async def call(self, request: AuthorizedCall) -> Result:
        handler = self._handlers.get(request.tool.own_name)
        if handler is None:  # a reload allowed `call_tool` after it had failed to unwrap
            raise Failure(
                Code.UNAVAILABLE, "The caller's permissions changed. Make the call again."
            )
        return await handler(request)
