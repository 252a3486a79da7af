"""All mentions in a text, from indexes that are rebuilt when the store changes."""

from collections.abc import Sequence
from functools import partial

import sqlalchemy as sa

from trunkline_common.server_kit.caller import Caller
from trunkline_common.server_kit.mentions import MATCHES_BEST_FIRST, MAX_MENTIONS, Mention, Mentions
from trunkline_common.versioned_cache import VersionedCache
from trunkline_suppliers import access, state
from trunkline_suppliers.mentions.listed_names import find_listed_names, index_listed_names
from trunkline_suppliers.mentions.numbers import DocumentNumbers
from trunkline_suppliers.mentions.phrases import PhraseIndex
from trunkline_suppliers.mentions.supplier_names import SupplierNames
from trunkline_suppliers.mentions.tokens import Tokens
from trunkline_suppliers.screening import store
from trunkline_suppliers.tables import contracts, invoices

_CACHED_INDEXES = 32


class MentionFinder:
    """Finds what a text names. It builds each index at first use, for each set of tenants."""

    def __init__(self) -> None:
        self._names = VersionedCache[SupplierNames](_CACHED_INDEXES)
        self._numbers = VersionedCache[DocumentNumbers](_CACHED_INDEXES)
        self._lists = VersionedCache[PhraseIndex[None]](_CACHED_INDEXES)

    def find(self, conn: sa.Connection, caller: Caller, text: str) -> Mentions:
        tokens = Tokens(text)
        found = find_listed_names(self._listed_names(conn), tokens)
        if any(map(str.isdigit, text)):
            for kind, table in (("contract", contracts), ("invoice", invoices)):
                found += self.numbers(conn, caller, table).find_mentions(tokens, kind)
        found = self.supplier_names(conn, caller).find_mentions(tokens, found) + found
        # If there are too many, the weakest are left out.
        kept = sorted(found, key=_strength)[:MAX_MENTIONS]
        return Mentions(mentions=sorted(kept, key=lambda each: (each.start, -each.end)))

    def supplier_names(self, conn: sa.Connection, caller: Caller) -> SupplierNames:
        return self._names.get(
            access.visible_tenants(caller),
            state.read_version(conn, "records"),
            lambda: SupplierNames(access.read_suppliers(conn, caller)),
        )

    def numbers(self, conn: sa.Connection, caller: Caller, table: sa.Table) -> DocumentNumbers:
        return self._numbers.get(
            (table.name, access.visible_tenants(caller)),
            state.read_version(conn, "records"),
            lambda: DocumentNumbers(conn, table, access.visibility_conditions(caller)),
        )

    def _listed_names(self, conn: sa.Connection) -> Sequence[PhraseIndex[None]]:
        return [
            self._lists.get(each.name, each.digest, partial(_index_list, conn, each.name))
            for each in store.read_watchlists(conn)
        ]


def _index_list(conn: sa.Connection, name: str) -> PhraseIndex[None]:
    return index_listed_names(store.read_entries(conn, name))


def _strength(mention: Mention) -> int:
    return MATCHES_BEST_FIRST.index(mention.match)
