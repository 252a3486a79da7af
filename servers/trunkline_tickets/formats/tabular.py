"""Tickets in a table: Jira's and ServiceNow's CSV, a spreadsheet, or flat JSON records."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any

from trunkline_common.tables import Field, Row, plain_name
from trunkline_common.tables.columns import Columns, match_columns
from trunkline_tickets.formats import jira, native, servicenow
from trunkline_tickets.formats.json_access import parse_names
from trunkline_tickets.formats.raw import (
    RawComment,
    RawTicket,
    parse_comments,
    parse_links,
    project_from_key,
)
from trunkline_tickets.formats.skipped import SkipRow
from trunkline_tickets.imported import ALL_COMMENTS, CommentKind, ImportedLink


def _field(name: str, headers: str, *, required: bool = False, gathers: bool = False) -> Field:
    return Field(name, tuple(headers.split(", ")), required, gathers)


FIELDS = (
    _field(
        "key",
        "issue key, key, number, ticket key, ticket number, ticket no, ticket id, issue id, "
        "bug id, id, ticket #, #, 问题关键字, 关键字, 工单编号, 工单号, 单号, 问题ID, 编号, "
        "Vorgangsschlüssel, clé de ticket, clave de incidencia, Schlüssel, clé, clave",
        required=True,
    ),
    _field(
        "title",
        "title, summary, short description, subject, ticket subject, "
        "标题, 工单标题, 概要, 主题, 摘要, Zusammenfassung, résumé, resumen",
        required=True,
    ),
    _field(
        "project",
        "project key, project, project name, 项目关键字, 项目, 所属项目, 项目名称, "
        "Projektschlüssel, clé de projet, clé du projet, clave del proyecto",
    ),
    _field(
        "description",
        "description, ticket description, body, details, 描述, 问题描述, 详细描述, 详情, 内容, "
        "Beschreibung, descripción",
    ),
    _field(
        "status",
        "status, state, incident state, ticket status, status name, 状态, 工单状态, "
        "Vorgangsstatus, état, statut, estado",
    ),
    _field(
        "resolution",
        "resolution, resolution code, close code, 解决结果, 处理结果, "
        "Lösung, résolution, resolución",
    ),
    _field(
        "priority",
        "priority, ticket priority, priority name, severity, 优先级, 紧急程度, "
        "Priorität, priorité, prioridad",
    ),
    _field(
        "reporter",
        "reporter, reporter name, caller, caller id, requester, opened by, created by, author, "
        "creator, 报告人, 提交人, 创建人, 申请人, Autor, rapporteur, informador",
    ),
    _field(
        "assignee",
        "assignee, assignee name, assigned to, owner, 经办人, 处理人, 负责人, "
        "assigned to name, Bearbeiter, Zugewiesene Person, personne assignée, responsable, "
        "persona asignada",
    ),
    _field("labels", "labels, label, tags, 标签, Stichwörter, étiquettes, etiquetas"),
    _field(
        "created",
        "opened at, opened, created, created at, created on, created date, date created, "
        "creation time, sys created on, 创建时间, 创建日期, 已创建, 提交时间, Erstellt, "
        "création, creada",
    ),
    _field(
        "updated",
        "updated, updated at, updated on, last updated, sys updated on, 更新时间, 更新日期, "
        "已更新, Aktualisiert, mise à jour, actualizada",
    ),
    _field(
        "resolved",
        "resolved, resolved at, resolved date, resolution date, solved at, closed at, closed, "
        "解决时间, 解决日期, 已解决, 关闭时间, Erledigt, Gelöst, "
        "résolu, resuelta",
    ),
    _field(
        "comments",
        "comment, additional comments, work notes, comments and work notes, close notes, "
        "resolution notes, 评论, 备注, 处理记录, 解决方案, Kommentar, commentaire, comentario",
        gathers=True,
    ),
    _field("links", "linked issues, related, 关联工单"),
    _field(
        "status_category",
        "status category key, status category, 状态类别, Statuskategorie, catégorie d'état, "
        "categoría de estado",
    ),
)

_LIST_SEPARATORS = re.compile("[,;，；、]")
_JSON_LIST = re.compile(r'\[\s*["{\]]')
_COMMENT = frozenset({CommentKind.COMMENT})
_KINDS_BY_COLUMN = {
    "worknotes": frozenset({CommentKind.WORK_NOTE}),
    "commentsandworknotes": _COMMENT | {CommentKind.WORK_NOTE},
    **dict.fromkeys(
        ("closenotes", "resolutionnotes", "解决方案"), frozenset({CommentKind.CLOSE_NOTE})
    ),
    **dict.fromkeys(("备注", "处理记录"), frozenset({CommentKind.REMARK})),
}
# Chinese Jira's short names for its dates. In any other table, such a column may hold prose.
_JIRA_DATE_COLUMNS = {"创建": "created", "更新": "updated", "解决": "resolved"}
_YES = frozenset({"yes", "y", "true", "x", "是", "ja", "oui", "sí", "si"})
_NO = frozenset({"no", "n", "false", "否", "nein", "non"})
_ID_COLUMNS = ("sysid", "issueid", "问题id", "vorgangsid", "iddeticket", "iddelaincidencia")


class RowParser:
    """Reads the rows of one table as raw tickets."""

    def __init__(self, header: Sequence[str], columns: Columns, *, is_mapped: bool) -> None:
        names = [plain_name(name) for name in header]
        self._header, self._columns = native.column_names(header), _with_jira_dates(names, columns)
        kinds = enumerate(map(jira.link_kind, header))
        self._link_columns = [(position, kind) for position, kind in kinds if kind]
        self._is_native, self._is_mapped = native.has_own_columns(self._header), is_mapped
        self._is_servicenow = "sysid" in names or {"number", "shortdescription"} <= set(names)
        self._active_column = names.index("active") if "active" in names else None
        self._comment_columns = [
            (position, _KINDS_BY_COLUMN.get(names[position], _COMMENT))
            for position in columns.get("comments", ())
        ]
        self._id_columns = [
            position
            for position, name in enumerate(names)
            if name in _ID_COLUMNS and position not in columns.get("key", ())
        ]
        # "Hadoop Common" names a project; HADOOP, from the ticket's key, is what people search by.
        self._project_is_name = any(
            names[position] in ("projectname", "项目名称")
            for position in columns.get("project", ())
        )

    def parse(self, row: Row) -> RawTicket:
        if row.overflows:
            raise SkipRow("more cells than the header has columns")
        return self.parse_cells(row.cells)

    def parse_cells(self, cells: Sequence[str]) -> RawTicket:
        if self._is_native:
            cells = list(map(native.unescape_formula, cells))
            if not self._is_mapped:
                return native.parse_ticket(_to_native_record(self._header, cells))
        row = Row(0, list(cells), self._columns, overflows=False)
        key, status = row.get("key"), row.get("status")
        links = [link for cell in row.all("links") for link in parse_links(_split_list(cell))]
        # An id such as "N/A", or one that Excel rounded to 1.23E+15, identifies no ticket.
        ids = (cells[at].strip().removesuffix(".0") for at in self._id_columns)
        key_prefix = project_from_key(key) if self._project_is_name else ""
        raw = RawTicket(
            key=key,
            title=row.get("title"),
            project=key_prefix or row.get("project"),
            description="\n\n".join(row.all("description")).replace("\r\n", "\n"),
            status=status,
            resolution=row.get("resolution"),
            priority=row.get("priority"),
            reporter=row.get("reporter"),
            assignee=row.get("assignee"),
            created=row.get("created"),
            updated=row.get("updated"),
            resolved=row.get("resolved"),
            labels=[name for cell in row.all("labels") for name in parse_names(_split_list(cell))],
            links=links + [ImportedLink(kind, cells[at]) for at, kind in self._link_columns],
            tracker_id=next(filter(str.isalnum, ids), ""),
            stage=jira.stage_in_category(status, row.get("status_category")),
            fields=frozenset(self._columns) - {"links"},
        )
        if (answer := raw.resolved.casefold()) in _YES | _NO:
            raw.resolved = ""
            if not status:
                raw.status = "resolved" if answer in _YES else "open"
        if self._is_native:
            native_ticket = native.parse_ticket(_to_native_record(self._header, cells))
            raw.origin, raw.tracker_id = native_ticket.origin, native_ticket.tracker_id
            raw.tracker_key, raw.approved_by = native_ticket.tracker_key, native_ticket.approved_by
        servicenow.replace_numeric_codes(raw, is_servicenow=self._is_servicenow)
        if self._is_servicenow and self._active_column is not None:
            servicenow.close_if_inactive(raw, cells[self._active_column])
        self._add_comments(raw, cells)
        return raw

    def _add_comments(self, raw: RawTicket, cells: Sequence[str]) -> None:
        complete: set[CommentKind] = set()
        for position, kinds in self._comment_columns:
            cell = cells[position].replace("\r\n", "\n").strip()
            is_journal = self._is_servicenow and CommentKind.CLOSE_NOTE not in kinds
            # Some trackers export only how many comments there are, and ServiceNow's stored
            # values leave every journal empty.
            if (cell.isdecimal() and kinds == _COMMENT) or (is_journal and not cell):
                continue
            if journal := servicenow.parse_journal(cell, kinds):
                if len(cell) > servicenow.MAX_WHOLE_JOURNAL_CHARS:
                    raw.comments_missing = None
                # "Comments and Work notes" repeats the two columns that it joins.
                known = {comment[:3] for comment in raw.comments}
                raw.comments += [entry for entry in journal if entry[:3] not in known]
            elif cell:
                raw.comments += _parse_comment_cell(cell, min(kinds), raw.resolved)
            complete |= kinds
        needed = _KINDS_BY_COLUMN["commentsandworknotes"] if self._is_servicenow else _COMMENT
        if needed <= complete:
            complete |= ALL_COMMENTS
        if raw.comments_missing == 0:
            raw.comment_kinds = frozenset(complete)


class ServiceNowParser:
    """Reads the Table API's records as raw tickets.

    Each is a row with its own field names as header.
    """

    def __init__(self, mapping: Mapping[str, str], zone: tzinfo) -> None:
        self._mapping, self._zone = mapping, zone
        self._parsers: dict[tuple[str, ...], RowParser] = {}

    def parse(self, record: dict[str, Any]) -> RawTicket:
        cells = servicenow.to_cells(record)
        if (header := tuple(cells)) not in self._parsers:
            columns = match_columns([(name,) for name in header], FIELDS, self._mapping)
            self._parsers[header] = RowParser(header, columns, is_mapped=bool(self._mapping))
        raw = self._parsers[header].parse_cells(list(cells.values()))
        servicenow.add_identity_and_stage(raw, record)
        servicenow.convert_journal_times(raw, record, self._zone)
        return raw


def _with_jira_dates(names: list[str], columns: Columns) -> Columns:
    if "问题关键字" not in names:
        return columns
    found = {field: (names.index(n),) for n, field in _JIRA_DATE_COLUMNS.items() if n in names}
    return found | columns


def _to_native_record(header: Sequence[str], cells: Sequence[str]) -> dict[str, Any]:
    record: dict[str, Any] = dict(zip(header, cells, strict=False))
    for name in record.keys() & {"labels", "links"}:
        record[name] = _split_list(record[name])
    if "comments" in record:
        listed = _json_list(cell := record["comments"].strip())
        record["comments"] = [cell] if listed is None else listed
    return record


def _parse_comment_cell(cell: str, kind: CommentKind, resolved: str) -> list[RawComment]:
    if (listed := _json_list(cell)) is not None:
        return [comment._replace(kind=kind) for comment in parse_comments(listed)]
    # A close note has no time of its own, and belongs at the end of the thread.
    plain = RawComment(cell, created=resolved if kind is CommentKind.CLOSE_NOTE else "")
    return [(jira.parse_comment_cell(cell) or plain)._replace(kind=kind)]


def _split_list(cell: str) -> list[Any]:
    listed = _json_list(cell.strip())
    return _LIST_SEPARATORS.split(cell) if listed is None else listed


def _json_list(cell: str) -> list[Any] | None:
    try:
        return json.loads(cell) if _JSON_LIST.match(cell) else None
    except (ValueError, RecursionError):
        return None
