"""The ticket store and its rules. Every method blocks, and is one transaction."""

import hashlib
import json
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from trunkline_common.database import Database
from trunkline_common.errors import Code, Failure
from trunkline_common.search.settings import DEFAULT_MODEL, Embeddings
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_common.server_kit.mentions import Mentions
from trunkline_common.server_kit.request_ids import has_id, stored_id
from trunkline_common.server_kit.status import ServerStatus
from trunkline_tickets import access, erasure, keys, queries, sample_removal
from trunkline_tickets.choices import DEFAULT_PRIORITY, choose_priority, choose_project
from trunkline_tickets.conversion import read_all_tickets
from trunkline_tickets.counts import DateField, Grouping, count_tickets
from trunkline_tickets.filters import Filters
from trunkline_tickets.imported import CommentKind, ImportedTicket
from trunkline_tickets.mentions import MentionFinder
from trunkline_tickets.merge import loader
from trunkline_tickets.merge.report import LoadCounts
from trunkline_tickets.outcomes import leads_to_original
from trunkline_tickets.queries import Search, Sort
from trunkline_tickets.results import Receipt, RequestStatus, Ticket, TicketCounts, TicketPage
from trunkline_tickets.rows import (
    ColumnValues,
    TicketRow,
    allocate_key,
    duplicate_link,
    get_column,
    reindex,
    with_changes,
)
from trunkline_tickets.sample_removal import SampleRemoval
from trunkline_tickets.similar.search import SimilaritySearch
from trunkline_tickets.stages import ENDED_STAGES, TRANSITIONS, Stage, fold_status
from trunkline_tickets.status import describe_mix, read_status
from trunkline_tickets.tables import comments, fold, requests, tickets
from trunkline_tickets.vocabulary import VocabularyCache

_MIGRATIONS = Path(__file__).with_name("migrations")
_NO_FILTERS = Filters()


@dataclass(frozen=True, slots=True)
class NewTicket:
    """A ticket to be created."""

    project: str | None
    title: str
    description: str = ""
    priority: str | None = None
    assignee: str | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Edit:
    """Changes to a ticket. None leaves a field; an empty text clears an optional one."""

    status: Stage | None = None
    resolution: str | None = None
    title: str | None = None
    description: str | None = None
    priority: str | None = None
    assignee: str | None = None
    labels: list[str] | None = None
    duplicate_of: str | None = None


class TicketStore:
    """A store of tickets, with the rules for reading and changing them."""

    def __init__(self, database: Database, embeddings: Embeddings) -> None:
        self._db = database
        self._vocabulary = VocabularyCache()
        self._mentions = MentionFinder()
        self.similarity = SimilaritySearch(database, embeddings)

    @classmethod
    @contextmanager
    def open(cls, db: str | Path, embeddings: Embeddings = DEFAULT_MODEL) -> Generator[Self]:
        with closing(Database.open(db, name="tickets", migrations=_MIGRATIONS)) as database:
            store = cls(database, embeddings)
            with closing(store.similarity):
                yield store

    def ping(self) -> None:
        self._db.ping()

    def is_empty(self) -> bool:
        with self._db.read() as conn:
            return conn.scalar(sa.select(tickets.c.id).limit(1)) is None

    def status(self, caller: Caller) -> ServerStatus:
        with self._db.read() as conn:
            return read_status(conn, caller)

    def describe_sample_mix(self) -> str | None:
        with self._db.read() as conn:
            return describe_mix(conn, LOCAL)

    def remove_sample(self, *, include_changed: bool = False) -> SampleRemoval:
        with self._db.write() as conn:
            return sample_removal.remove_sample(conn, include_changed=include_changed)

    def was_sample_removed(self) -> bool:
        with self._db.read() as conn:
            return sample_removal.was_removed(conn)

    def load(
        self, tickets: Iterable[ImportedTicket], same_tracker: bool | None = None
    ) -> LoadCounts:
        """Add or update all of these tickets, or none. Local edits and comments are kept.

        `same_tracker` says whether they come from the same tracker as the stored tickets that have
        their keys.
        """
        with self._db.write() as conn:
            counts = loader.load(conn, tickets, same_tracker)
        if counts.has_erased_text:
            with self._db.read() as conn:
                erasure.truncate_wal(conn)
        return counts

    def dump(self) -> Iterator[ImportedTicket]:
        with self._db.read() as conn:
            yield from read_all_tickets(conn)

    def get(self, caller: Caller, key: str, cursor: str | None = None) -> Ticket:
        with self._db.read() as conn:
            return queries.read_ticket(conn, caller, keys.find_ticket(conn, caller, key), cursor)

    def search(
        self,
        caller: Caller,
        query: str = "",
        filters: Filters = _NO_FILTERS,
        limit: int = 10,
        cursor: str | None = None,
        *,
        all_words: bool = False,
        sort: Sort = "newest",
    ) -> TicketPage:
        search = Search(query, filters, limit, cursor, all_words, sort)
        with self._db.read() as conn:
            return queries.search_tickets(conn, caller, self._vocabulary.get(conn), search)

    def count(
        self,
        caller: Caller,
        by: Grouping,
        query: str = "",
        filters: Filters = _NO_FILTERS,
        date_field: DateField = "created",
    ) -> TicketCounts:
        with self._db.read() as conn:
            vocabulary = self._vocabulary.get(conn)
            return count_tickets(conn, caller, vocabulary, query, filters, by, date_field)

    def find_mentions(self, caller: Caller, text: str) -> Mentions:
        with self._db.read() as conn:
            return self._mentions.find(conn, caller, self._vocabulary.get(conn), text)

    def create(self, caller: Caller, draft: NewTicket, request_id: str | None = None) -> Receipt:
        def write(conn: sa.Connection) -> TicketRow:
            project = choose_project(conn, caller, draft.project)
            key, now = allocate_key(conn, project), _now()
            values = asdict(draft) | _stage_columns("open", now)
            values |= {"key": key, "folded_key": fold(key), "project": project, "links": []}
            values["priority"] = choose_priority(conn, project, draft.priority)
            values |= {"reporter": caller.person, "approved_by": caller.approved_by}
            values |= {"created": now, "updated": now}
            values |= {"version": 1, "made_here": True, "edited": sorted(values)}
            conn.execute(tickets.insert(), values)
            return access.get_ticket(conn, caller, key)

        return self._write_once(caller, request_id, _describe_draft(draft), write)

    def update(
        self, caller: Caller, key: str, version: int, edit: Edit, request_id: str | None = None
    ) -> Receipt:
        def write(conn: sa.Connection) -> TicketRow:
            record = access.get_ticket(conn, caller, key)
            if version != record["version"]:
                raise Failure(
                    Code.CONFLICT,
                    f"{record['key']} is at version {record['version']}, not {version}. "
                    "Read it again with get_ticket, and check that the change still fits.",
                )
            if not (changes := _plan_edit(conn, caller, record, edit)):
                return record
            edited = sorted({*record["edited"], *changes})
            return _save(conn, record, changes | {"edited": edited, "version": version + 1})

        return self._write_once(caller, request_id, _describe_edit(key, version, edit), write)

    def comment(
        self, caller: Caller, key: str, body: str, request_id: str | None = None
    ) -> Receipt:
        """A comment overwrites nothing, so it leaves the version as it is."""

        def write(conn: sa.Connection) -> TicketRow:
            record = access.get_ticket(conn, caller, key)
            values = {"ticket_id": record["id"], "body": body}
            values |= {"author": caller.person, "approved_by": caller.approved_by}
            conn.execute(comments.insert(), values | {"created": _now(), "kind": CommentKind.LOCAL})
            return _save(conn, record, {})

        return self._write_once(caller, request_id, ["comment", fold(key), body], write)

    def request_status(self, caller: Caller, request_id: str) -> RequestStatus:
        # The write lock makes this wait for a write that is being committed.
        with self._db.write() as conn:
            key = _find_written_key(conn, caller, request_id)
        return RequestStatus(status="applied" if key else "not_found", key=key)

    def _write_once(
        self,
        caller: Caller,
        request_id: str | None,
        content: object,
        write: Callable[[sa.Connection], TicketRow],
    ) -> Receipt:
        """Write, or return the earlier receipt if this request_id was used before.

        The request is recorded in the write's own transaction.
        """
        fingerprint = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        with self._db.write() as conn:
            if request_id and (
                earlier := _find_earlier_receipt(conn, caller, request_id, fingerprint)
            ):
                return earlier
            record = write(conn)
            reindex(conn, [record])
            receipt = Receipt.model_validate(record)
            if request_id:
                values = {"id": stored_id(caller, request_id), "fingerprint": fingerprint}
                values |= {"ticket_id": record["id"], "receipt": receipt.model_dump_json()}
                conn.execute(requests.insert(), values)
            return receipt


def _find_earlier_receipt(
    conn: sa.Connection, caller: Caller, request_id: str, fingerprint: str
) -> Receipt | None:
    earlier = conn.execute(requests.select().where(has_id(requests, caller, request_id))).first()
    if earlier is None:
        return None
    if earlier.fingerprint != fingerprint or not _find_written_key(conn, caller, request_id):
        raise Failure(
            Code.CONFLICT,
            f"request_id {request_id!r} was already used for another write. Nothing was changed. "
            "If this one is meant as well, give it a new request_id.",
        )
    return Receipt.model_validate_json(earlier.receipt)


def _find_written_key(conn: sa.Connection, caller: Caller, request_id: str) -> str | None:
    keys = sa.select(tickets.c.key).join_from(requests, tickets)
    return conn.scalar(
        keys.where(has_id(requests, caller, request_id), *access.visibility_conditions(caller))
    )


def _describe_draft(draft: NewTicket) -> object:
    """The content of a request, in the form whose fingerprint earlier releases stored."""
    return ["create", asdict(draft) | {"priority": fold_status(draft.priority or DEFAULT_PRIORITY)}]


def _describe_edit(key: str, version: int, edit: Edit) -> object:
    """The content of a request, in the form whose fingerprint earlier releases stored."""
    fields = asdict(edit) | {"priority": edit.priority and fold_status(edit.priority)}
    if edit.duplicate_of is None:
        del fields["duplicate_of"]
    return ["update", fold(key), version, fields]


def _plan_edit(conn: sa.Connection, caller: Caller, record: TicketRow, edit: Edit) -> ColumnValues:
    """Return the columns that the edit changes."""
    if edit.priority:
        edit = replace(edit, priority=choose_priority(conn, record["project"], edit.priority))
    if edit.duplicate_of is None:
        return _changed_columns(record, edit)
    links = [link for link in record["links"] if not leads_to_original(link)]
    if edit.duplicate_of:
        original = _get_original(conn, caller, record, edit.duplicate_of)
        links.insert(0, duplicate_link(original["key"]))
        stage = edit.status or (record["stage"] if record["stage"] in ENDED_STAGES else "closed")
        if stage in ENDED_STAGES:
            edit = replace(edit, status=stage, resolution=edit.resolution or "Duplicate")
    return _changed_columns(record, edit) | ({} if links == record["links"] else {"links": links})


def _get_original(conn: sa.Connection, caller: Caller, record: TicketRow, key: str) -> TicketRow:
    original = access.get_ticket(conn, caller, key)
    if original["id"] == record["id"]:
        raise Failure(Code.INVALID_ARGUMENT, "duplicate_of: give the key of another ticket.")
    if duplicate_link(record["key"]) in original["links"]:
        message = f"{original['key']} is a duplicate of {record['key']}. Clear that first."
        raise Failure(Code.CONFLICT, message)
    return original


def _changed_columns(record: TicketRow, edit: Edit) -> ColumnValues:
    requested: ColumnValues = {
        name: value for name, value in asdict(edit).items() if value is not None
    }
    if not requested:
        raise Failure(Code.INVALID_ARGUMENT, "Give at least one field to change, such as status.")
    requested.pop("status", None)
    requested.pop("duplicate_of", None)
    requested |= {name: None for name in ("assignee", "resolution") if requested.get(name) == ""}
    stage = record["stage"]
    if edit.resolution and (edit.status or stage) not in ENDED_STAGES:
        message = "resolution: only a resolved or closed ticket has one. Set status as well."
        raise Failure(Code.INVALID_ARGUMENT, message)
    if edit.status and edit.status != stage:
        if edit.status not in TRANSITIONS[stage]:
            raise Failure(
                Code.CONFLICT,
                f"{record['key']} is {record['status']} and cannot move to {edit.status}. "
                f"It can move to: {', '.join(TRANSITIONS[stage])}.",
            )
        ended = record["resolved"] if stage in ENDED_STAGES else None
        requested = _stage_columns(edit.status, ended or _now()) | requested
    return {name: value for name, value in requested.items() if value != get_column(record, name)}


def _stage_columns(stage: Stage, ended: datetime) -> ColumnValues:
    outcome = (
        {"resolved": ended} if stage in ENDED_STAGES else {"resolved": None, "resolution": None}
    )
    return {"status": stage, "folded_status": stage, "stage": stage, **outcome}


def _save(conn: sa.Connection, record: TicketRow, changes: ColumnValues) -> TicketRow:
    changes = changes | {"updated": _now()}
    conn.execute(tickets.update().where(tickets.c.id == record["id"]), changes)
    return with_changes(record, changes)


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
