"""Listing and searching a person's conversations."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from trunkline.agent.data import RunData
from trunkline.agent.serialization import load_run
from trunkline.registry.redaction import Redactor
from trunkline.store.rows import storable
from trunkline_common.json_values import compact_json

if TYPE_CHECKING:
    from trunkline.store.runs import ConversationRow
    from trunkline.store.transaction import Transaction


def find_conversations(
    t: "Transaction", person: str, mask: Redactor, search: str, page: slice
) -> "list[ConversationRow]":
    """The most recent first. Each word of `search` is in some message of each, in any case."""
    words = storable(search).split()
    if not words:
        return t.runs.conversations(person, offset=page.start, limit=page.stop - page.start)
    # The store narrows the search. It ignores case only in ASCII, and holds the texts as JSON.
    plain = [compact_json(word)[1:-1] for word in words if _has_only_ascii_case(word)]
    wanted = [word.casefold() for word in words]

    def has_words(row: "ConversationRow") -> bool:
        runs = map(load_run, t.runs.data_of(row["id"]))
        said = "\n".join(mask.text(text) for run in runs for text in _messages(run)).casefold()
        return all(word in said for word in wanted)

    candidates = t.runs.conversations(person, containing=max(plain, key=len, default=None))
    return list(islice(filter(has_words, candidates), page.start, page.stop))


def _has_only_ascii_case(word: str) -> bool:
    return all(char.isascii() or char.lower() == char.upper() for char in word)


def _messages(run: RunData) -> Iterator[str]:
    yield run.request
    for exchange in run.exchanges:
        yield from (exchange.question, exchange.reply or "")
    yield from (run.wait.question or "", run.output.message or run.output.answer or "")
