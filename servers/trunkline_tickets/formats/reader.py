"""Reading tickets from files: detect each file's format, parse it, and record what is skipped."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from trunkline_common.tables import DateOrder, Dates, is_json, read_records, read_table
from trunkline_tickets.formats import github, jira, native, servicenow, tabular, zendesk
from trunkline_tickets.formats.json_access import as_object
from trunkline_tickets.formats.origins import origin_from_name
from trunkline_tickets.formats.raw import DATE_FIELDS, RawTicket
from trunkline_tickets.formats.skipped import SkippedRows, SkipRow
from trunkline_tickets.imported import ImportedTicket


class _SeenTicket(NamedTuple):
    """What is kept of a ticket that was read, to recognise a repeat of it."""

    content: int
    created: datetime | None
    updated: datetime | None
    file: str | None


_Seen = dict[tuple[str | None, str, str], _SeenTicket]


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The user's settings for what the files do not show themselves."""

    mapping: Mapping[str, str] = field(default_factory=dict[str, str])
    project: str = ""
    date_order: DateOrder | None = None
    zone: tzinfo = UTC
    encoding: str | None = None
    sheet: str | None = None
    origin: str = ""


@dataclass(frozen=True, slots=True)
class _Export:
    """One file, in a known format."""

    path: Path
    entries: Callable[[], Iterator[tuple[int, Any]]]
    parse: Callable[[Any], RawTicket]
    date_columns: Mapping[str, str]

    def date_cells(self) -> Iterator[tuple[str, str]]:
        for _, entry in self.entries():
            try:
                yield from self.parse(entry).date_cells(self.date_columns)
            except SkipRow:
                continue


def read_tickets(
    paths: Sequence[Path], options: ReadOptions, skipped: SkippedRows
) -> Iterator[ImportedTicket]:
    """Every file's tickets, as a stream. All headers are checked before the first ticket."""
    comment_files = zendesk.CommentFiles()
    exports = [each for path in paths if (each := _open_export(path, options, comment_files))]
    return _parse_exports(exports, options, comment_files, skipped)


def _open_export(
    path: Path, options: ReadOptions, comment_files: zendesk.CommentFiles
) -> _Export | None:
    if is_json(path, options.encoding):
        records = partial(_read_unwrapped, path, options.encoding)
        with closing(records()) as start:
            _, first = next(start, (0, None))
        if first is None:
            return None
        date_columns = {name: name for name in DATE_FIELDS}
        if servicenow.is_record(first) and set(options.mapping.values()) <= first.keys():
            parse = tabular.ServiceNowParser(options.mapping, options.zone).parse
            return _Export(path, records, parse, date_columns)
        if not options.mapping:
            if zendesk.is_comment(first):
                comment_files.add(path, (record for _, record in records()), options.encoding)
                return None
            if parse := _find_parser(first, options.project, comment_files):
                return _Export(path, records, parse, date_columns)
    table = read_table(
        path, tabular.FIELDS, options.mapping, encoding=options.encoding, sheet=options.sheet
    )
    return _Export(
        path,
        lambda: ((row.line, row) for row in table),
        tabular.RowParser(table.header, table.columns, is_mapped=bool(options.mapping)).parse,
        {name: table.column_name(name) for name in DATE_FIELDS},
    )


def _read_unwrapped(path: Path, encoding: str | None) -> Generator[tuple[int, dict[str, Any]]]:
    """ServiceNow and Zendesk wrap a single record in an object of one key."""
    with closing(read_records(path, encoding)) as records:
        for line, record in records:
            inner = as_object(record.get("result") or record.get("ticket"))
            is_wrapped = servicenow.is_record(inner) or zendesk.is_ticket(inner)
            yield line, inner if is_wrapped and "id" not in record else record


def _find_parser(
    record: dict[str, Any], project: str, comment_files: zendesk.CommentFiles
) -> Callable[[Any], RawTicket] | None:
    if native.has_own_columns(record):
        return native.parse_ticket
    if jira.is_issue(record):
        return jira.parse_issue
    if github.is_issue(record):
        return partial(github.parse_issue, project=project)
    if zendesk.is_ticket(record):
        return partial(zendesk.parse_ticket, project=project, comment_files=comment_files)
    return None


def _parse_exports(
    exports: list[_Export],
    options: ReadOptions,
    comment_files: zendesk.CommentFiles,
    skipped: SkippedRows,
) -> Iterator[ImportedTicket]:
    seen: _Seen = {}
    origin = origin_from_name(options.origin)
    for export in exports:
        dates = Dates(export.path, export.date_cells, options.date_order, options.zone)
        file = str(export.path.resolve())
        for line, entry in export.entries():
            try:
                raw = export.parse(entry)
                if origin and not (raw.is_native and raw.origin):
                    raw.origin = origin
                ticket = raw.to_ticket(dates, export.date_columns, options.project, file)
                _skip_if_repeated(ticket, seen)
            except SkipRow as skip:
                skipped.add(skip, export.path, line)
            else:
                yield ticket
    for path, comment in comment_files.unclaimed():
        reason = "a comment whose ticket is in none of these files"
        skipped.add(SkipRow(reason, repr(comment.body[:60]), is_error=False), path, 1)


def _skip_if_repeated(ticket: ImportedTicket, seen: _Seen) -> None:
    """Within a file, a key may come again only with a newer state.

    Across files, the loader decides.
    """
    name = ticket.origin, ticket.project.casefold(), ticket.key.casefold()
    this = _SeenTicket(hash(ticket), ticket.created, ticket.updated, ticket.coverage.file)
    earlier = seen.get(name)
    if earlier and earlier.content == this.content:
        raise SkipRow("a repeat of an earlier ticket", ticket.key, is_error=False)
    if earlier and earlier.file == this.file:
        is_another = earlier.created and this.created and earlier.created != this.created
        if is_another or not (earlier.updated and this.updated) or earlier.updated == this.updated:
            raise SkipRow("the key of an earlier ticket, with other content", ticket.key)
        if this.updated < earlier.updated:
            raise SkipRow("a repeat of an earlier ticket", ticket.key, is_error=False)
    seen[name] = this
