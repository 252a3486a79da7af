"""From files to tickets: tell each file's format, read it, and account for what is left out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import Any

from trunkline_common.tables import DateOrder, Dates, is_json, read_records, read_table
from trunkline_tickets.formats import github, jira, native, tabular, zendesk
from trunkline_tickets.formats.draft import DATE_FIELDS, Draft
from trunkline_tickets.formats.skipped import Skip, Skipped
from trunkline_tickets.imported import ImportedTicket

_Seen = dict[tuple[str, str], tuple[int, datetime | None]]


@dataclass(frozen=True, slots=True)
class ReadOptions:
    mapping: Mapping[str, str] = field(default_factory=dict[str, str])
    project: str = ""
    date_order: DateOrder | None = None
    zone: tzinfo = UTC
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True, slots=True)
class _Export:
    """One file, in a known format."""

    path: Path
    entries: Callable[[], Iterator[tuple[int, Any]]]
    draft: Callable[[Any], Draft]
    date_columns: Mapping[str, str]

    def date_cells(self) -> Iterator[tuple[str, str]]:
        for _, entry in self.entries():
            try:
                yield from self.draft(entry).date_cells(self.date_columns)
            except Skip:
                continue


def read_tickets(
    paths: Sequence[Path], options: ReadOptions, skipped: Skipped
) -> Iterator[ImportedTicket]:
    """Every file's tickets, as a stream. All headers are checked before the first ticket."""
    threads = zendesk.Threads()
    exports = [each for path in paths if (each := _open(path, options, threads))]
    return _tickets(exports, options, threads, skipped)


def _open(path: Path, options: ReadOptions, threads: zendesk.Threads) -> _Export | None:
    if is_json(path, options.encoding):
        records = partial(read_records, path, options.encoding)
        with closing(records()) as start:
            _, first = next(start, (0, None))
        if first is None:
            return None
        if not options.mapping:
            if zendesk.is_comment(first):
                threads.add(path, (record for _, record in records()))
                return None
            if draft := _tracker_for(first, options.project, threads):
                return _Export(path, records, draft, {name: name for name in DATE_FIELDS})
    table = read_table(
        path, tabular.FIELDS, options.mapping, encoding=options.encoding, sheet=options.sheet
    )
    return _Export(
        path,
        lambda: ((row.line, row) for row in table),
        tabular.Rows(table).draft,
        {name: table.column_name(name) for name in DATE_FIELDS},
    )


def _tracker_for(
    record: dict[str, Any], project: str, threads: zendesk.Threads
) -> Callable[[Any], Draft] | None:
    if native.recognises(record):
        return native.draft
    if jira.recognises(record):
        return jira.draft
    if github.recognises(record):
        return partial(github.draft, project=project)
    if zendesk.recognises(record):
        return partial(zendesk.draft, project=project, threads=threads)
    return None


def _tickets(
    exports: list[_Export], options: ReadOptions, threads: zendesk.Threads, skipped: Skipped
) -> Iterator[ImportedTicket]:
    seen: _Seen = {}
    for export in exports:
        dates = Dates(export.path, export.date_cells, options.date_order, options.zone)
        for line, entry in export.entries():
            try:
                ticket = export.draft(entry).ticket(dates, export.date_columns, options.project)
                _check_new(ticket, seen)
            except Skip as skip:
                skipped.add(skip, export.path, line)
            else:
                yield ticket
    for path, note in threads.unclaimed():
        reason = "a comment whose ticket is in none of these files"
        skipped.add(Skip(reason, repr(note.body[:60]), fault=False), path, 1)


def _check_new(ticket: ImportedTicket, seen: _Seen) -> None:
    """A key comes again only as a newer state, so that importing twice changes nothing."""
    name, content = (ticket.project.casefold(), ticket.key.casefold()), hash(ticket)
    if name in seen:
        earlier, updated = seen[name]
        dated = updated and ticket.updated and updated != ticket.updated
        if not dated and content != earlier:
            raise Skip("the key of an earlier ticket, with other content", ticket.key)
        if not (updated and ticket.updated and ticket.updated > updated):
            raise Skip("a repeat of an earlier ticket", ticket.key, fault=False)
    seen[name] = content, ticket.updated
