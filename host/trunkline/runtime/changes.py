"""Telling clients that a list has changed, if their principal could see the change."""

from collections.abc import Callable, Generator
from contextlib import contextmanager

from trunkline.catalog.catalog import Catalog
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.guard.permissions import Principal
from trunkline.guard.policy import CurrentPolicy
from trunkline.sources.source import LIST_NAMES, ListChange, ListName, ToolSource

Listener = Callable[[ListName], None]


class ChangeNotifier:
    """The listeners for changes to the lists of tools, prompts and resources."""

    def __init__(self, policy: CurrentPolicy, catalogs: Catalogs) -> None:
        self._policy, self._catalogs = policy, catalogs
        self._listeners: dict[object, tuple[str, str, Listener]] = {}
        self._being_listed: list[ToolSource] = []

    def subscribe(self, principal: str, person: str, listener: Listener) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        key = object()
        self._listeners[key] = (principal, person, listener)

        def unsubscribe() -> None:
            del self._listeners[key]

        return unsubscribe

    @contextmanager
    def ignoring_first_listings(self, catalog: Catalog) -> Generator[None]:
        """For a client's `tools/list`. It will have what new sources list, so that is no change."""
        unlisted = [source for source in catalog.sources.values() if source.listing is None]
        self._being_listed += unlisted
        try:
            yield
        finally:
            for source in unlisted:
                self._being_listed.remove(source)

    def notify(self, change: ListChange) -> None:
        is_account = change.source.base is not change.source
        if (change.person is None or is_account) and change.source in self._being_listed:
            return
        for name, person, listener in self._listeners.values():
            principal = self._policy().principals.find(name)
            if principal and change.person in (None, person) and self._may_see(principal, change):
                listener(change.list_name)

    def notify_all(self) -> None:
        """After a reload, any list may have changed for anyone."""
        for _, _, listener in self._listeners.values():
            for list_name in LIST_NAMES:
                listener(list_name)

    def _may_see(self, principal: Principal, change: ListChange) -> bool:
        if principal.may_read_from(change.source):
            return True
        if change.list_name != "tools":
            return False
        catalog = self._catalogs.known(change.person or "")
        return any(map(principal.may_use, catalog.tools_of(change.source)))
