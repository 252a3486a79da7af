"""The catalog as one person sees it, with the tools that their own credentials give."""

import asyncio
import logging
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from operator import is_
from typing import cast

from cachetools import LRUCache

from trunkline.catalog.catalog import Catalog, SourceTools
from trunkline.catalog.names import plain_name
from trunkline.catalog.shared_catalog import SharedCatalog
from trunkline.catalog.tool import Tool, read_tools
from trunkline.catalog.workflow_tools import WorkflowTools
from trunkline.sources.channel import ClientChannel
from trunkline.sources.credentials import Credentials
from trunkline.sources.mcp.personal_server import MAX_ACCOUNTS, Account, PersonalServer
from trunkline.sources.mcp.sign_in_tool import SignInTool
from trunkline.sources.refusals import SIGN_IN_DETAIL, SIGN_IN_TOOL
from trunkline.sources.source import LIST_NAMES, ListChange, ToolSource
from trunkline_common.errors import Failure
from trunkline_common.json_values import digest

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_MAX_TEMPLATES = 64
_MAX_SEARCHABLE = 20_000


class PersonalCatalog(Catalog):
    """The shared catalog, with the person's account in place of each personal server."""

    def __init__(self, catalogs: "Catalogs", accounts: dict[str, Account]) -> None:
        shared = self._of_all = catalogs.shared
        super().__init__(shared.builtins, shared.sources | accounts, lazy=shared.is_lazy)
        self._catalogs, self.accounts, self.shared_sources = catalogs, accounts, shared.sources
        self.left_out, self.known_from_cache = shared.left_out, shared.known_from_cache
        self._built_from: list[object] = []
        self._own: dict[str, Tool] = {}
        self._both: Mapping[str, Tool] = {}

    @property
    def tools(self) -> Mapping[str, Tool]:
        """Only the person's own part is built here, so a person costs little among many tools."""
        shared, accounts = self._of_all.tools, self.accounts.values()
        state: list[object] = [
            shared,
            *(one.listing for one in accounts),
            *(not a.refusal for a in accounts),
        ]
        if len(state) != len(self._built_from) or not all(map(is_, state, self._built_from)):
            self._built_from, self._own = state, self._read_accounts(shared)
            self._both = ChainMap(self._own, cast(dict[str, Tool], shared))
            if self.workflows:
                self._own |= self.workflows.build_using(self._own, self._both)
            self._catalogs.add_to_search(self._own)
        return self._both

    @property
    def own_tools(self) -> Mapping[str, Tool]:
        return self._own if self.tools else {}

    @property
    def workflows(self) -> WorkflowTools | None:
        return self._of_all.workflows

    def tools_of(self, source: ToolSource) -> list[Tool]:
        if not isinstance(source, Account):
            return self._of_all.tools_of(source)
        if self.accounts.get(source.name) is not source:
            return self.read(source).tools
        return [tool for tool in self.own_tools.values() if tool.source is source]

    async def find(self, name: str, channel: ClientChannel | None = None) -> Tool | None:
        """A client may still call the tool for signing in when that is no longer listed."""
        for account in self.accounts.values():
            if name == plain_name(account.prefix, SIGN_IN_TOOL) and name not in self.tools:
                return _sign_in_tool(account)
        return await super().find(name, channel)

    def sign_in_to(self, server: str, may_use: Callable[[Tool], bool]) -> SignInTool | None:
        """None unless the person must sign in to that server, and may."""
        account = self.accounts.get(server)
        if account and account.refusal and SIGN_IN_DETAIL in account.refusal.details:
            tool = _sign_in_tool(account)
            return cast(SignInTool, tool.source) if may_use(tool) else None
        return None

    def forget_table(self) -> None:
        self._of_all.forget_table()

    def read(self, source: ToolSource) -> SourceTools:
        return super().read(source) if isinstance(source, Account) else self._of_all.read(source)

    def _read_listing(self, source: ToolSource) -> SourceTools:
        return self._catalogs.read_account(cast(Account, source))

    def _read_accounts(self, shared: Mapping[str, Tool]) -> dict[str, Tool]:
        found: list[Tool] = []
        for account in self.accounts.values():
            found += self.read(account).tools
            if account.refusal:
                found.append(_sign_in_tool(account))
        return self._by_unique_name(found, taken=shared)


class Catalogs:
    """The catalog of each person. All get the shared one if no server is personal."""

    def __init__(self, shared: SharedCatalog, credentials: Credentials) -> None:
        self.shared, self._credentials = shared, credentials
        self._sources: dict[str, ToolSource] | None = None
        self._servers: list[PersonalServer] = []
        self._uses_secrets = False
        self._by_person = LRUCache[str, PersonalCatalog](MAX_ACCOUNTS)
        self._templates = LRUCache[tuple[ToolSource, int], SourceTools](_MAX_TEMPLATES)
        self._personal_tools = LRUCache[str, Tool](_MAX_SEARCHABLE)
        self._searchable: tuple[Mapping[str, Tool], Mapping[str, Tool]] | None = None

    async def of(self, person: str) -> Catalog:
        """With the credentials that the person has now."""
        if not self._personal_servers():
            if self._uses_secrets:  # they must be masked before anything is recorded
                with suppress(Failure):
                    await self._credentials.of(person)
            return self.shared
        try:
            credentials = await self._credentials.of(person)
        except Failure as failure:  # the other servers still work
            credentials = failure
        accounts = {one.name: one.account(person, credentials) for one in self._personal_servers()}
        known = self._by_person.get(person)
        if known and known.accounts == accounts and known.shared_sources is self.shared.sources:
            return known
        if isinstance(credentials, Failure):
            log.warning("the credentials of %s cannot be read: %s", person, credentials.message)
        for account in accounts.values():
            if self.shared.is_lazy:
                account.use_cached_listing()
        catalog = self._by_person[person] = PersonalCatalog(self, accounts)
        for name, account in accounts.items():
            if known and known.accounts.get(name) is not account:
                for list_name in LIST_NAMES:
                    account.shared.on_change(ListChange(account, list_name))
        return catalog

    def known(self, person: str) -> Catalog:
        """As `of` last gave it, with the servers that the registry has now."""
        known = self._by_person.get(person) if self._personal_servers() else None
        if known is None:
            return self.shared
        if known.shared_sources is not self.shared.sources:
            accounts = {n: a for n, a in known.accounts.items() if a.server in self._servers}
            known = self._by_person[person] = PersonalCatalog(self, accounts)
        return known

    def searchable(self) -> Mapping[str, Tool]:
        """What the one search index holds. A search then keeps only the person's own tools."""
        self._personal_servers()
        shared = self.shared.tools
        if self._searchable is None or self._searchable[0] is not shared:
            self._searchable = shared, {**self._personal_tools, **shared}
        return self._searchable[1]

    async def follow_credentials(self) -> None:
        """End connections and tell clients when another process changes someone's credentials."""
        version = self._credentials.version
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._personal_servers() and self._by_person:
                with suppress(Failure):
                    await self._credentials.refresh()
                if version != (version := self._credentials.version):
                    for person in list(self._by_person):
                        await self.of(person)

    def read_account(self, account: Account) -> SourceTools:
        """Persons who were given the same list share its schemas."""
        listing = account.listing
        if listing is None or listing.private or listing.unaccepted:
            return SourceTools(listing, *read_tools(account))
        key = (account.server, id(listing.tools))  # the template keeps that list alive
        if (template := self._templates.get(key)) is None:
            template = self._templates[key] = SourceTools(listing, *read_tools(account))
        tools = [replace(tool, source=account) for tool in template.tools]
        return SourceTools(listing, tools, template.set_aside)

    def add_to_search(self, tools: Mapping[str, Tool]) -> dict[str, str]:
        """The key in `searchable` of each name. Equal definitions share one."""
        keys: dict[str, str] = {}
        for name, tool in tools.items():
            if not tool.is_workflow:
                key = keys[name] = f"{name} {digest(tool.definition)}"
                if self._personal_tools.get(key) is None:
                    self._personal_tools[key], self._searchable = tool, None
        return keys

    def _personal_servers(self) -> list[PersonalServer]:
        if self._sources is not self.shared.sources:  # a reload has come
            self._sources, self._searchable = self.shared.sources, None
            self._servers = [s for s in self._sources.values() if isinstance(s, PersonalServer)]
            self._uses_secrets = any(s.settings.secret_names for s in self._sources.values())
            self._templates.clear()
            self._personal_tools.clear()
        return self._servers


def _sign_in_tool(account: Account) -> Tool:
    if account.sign_in_tool is None:
        account.sign_in_tool = SignInTool(account)
    return read_tools(account.sign_in_tool)[0][0]
