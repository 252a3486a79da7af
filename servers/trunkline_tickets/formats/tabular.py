"""Tickets in a table: Jira's and ServiceNow's CSV, a spreadsheet, or flat JSON records."""

import json
import re
from typing import Any

from trunkline_common.tables import Field, Row, Table, plain_name
from trunkline_tickets.formats import jira, native, servicenow
from trunkline_tickets.formats.draft import Draft, Note, links_in, names_in, notes_in, project_in
from trunkline_tickets.formats.skipped import Skip
from trunkline_tickets.imported import ImportedLink


def _field(name: str, headers: str, *, required: bool = False, gathers: bool = False) -> Field:
    return Field(name, tuple(headers.split(", ")), required, gathers)


FIELDS = (
    _field(
        "key",
        "issue key, key, number, ticket key, ticket number, ticket no, ticket id, issue id, "
        "bug id, id, ticket #, #, 问题关键字, 关键字, 工单编号, 工单号, 单号, 问题ID, 编号",
        required=True,
    ),
    _field(
        "title",
        "title, summary, short description, subject, ticket subject, "
        "标题, 工单标题, 概要, 主题, 摘要",
        required=True,
    ),
    _field("project", "project key, project, project name, 项目关键字, 项目, 所属项目, 项目名称"),
    _field(
        "description",
        "description, ticket description, body, details, 描述, 问题描述, 详细描述, 详情, 内容",
    ),
    _field("status", "status, state, incident state, ticket status, status name, 状态, 工单状态"),
    _field("resolution", "resolution, resolution code, close code, 解决结果, 处理结果"),
    _field("priority", "priority, ticket priority, priority name, severity, 优先级, 紧急程度"),
    _field(
        "reporter",
        "reporter, reporter name, caller, caller id, requester, opened by, created by, author, "
        "creator, 报告人, 提交人, 创建人, 申请人",
    ),
    _field("assignee", "assignee, assignee name, assigned to, owner, 经办人, 处理人, 负责人"),
    _field("labels", "labels, label, tags, 标签"),
    _field(
        "created",
        "opened at, opened, created, created at, created on, created date, date created, "
        "creation time, sys created on, 创建时间, 创建日期, 已创建, 提交时间",
    ),
    _field(
        "updated",
        "updated, updated at, updated on, last updated, sys updated on, 更新时间, 更新日期, 已更新",
    ),
    _field(
        "resolved",
        "resolved, resolved at, resolved date, resolution date, solved at, closed at, closed, "
        "解决时间, 解决日期, 已解决, 关闭时间",
    ),
    _field(
        "comments",
        "comment, additional comments, work notes, comments and work notes, close notes, "
        "resolution notes, 评论, 备注, 处理记录, 解决方案",
        gathers=True,
    ),
    _field("links", "linked issues, related, 关联工单"),
)

_LIST_MARKS = re.compile("[,;，；、]")
_JSON_LIST = re.compile(r'\[\s*["{\]]')


class Rows:
    """Makes drafts of one table's rows."""

    def __init__(self, table: Table) -> None:
        kinds = enumerate(map(jira.link_kind, table.header))
        self._link_columns = [(place, kind) for place, kind in kinds if kind]
        self._ours = table.header == native.COLUMNS
        # "Hadoop Common" names a project; HADOOP, from the ticket's key, is what people search by.
        self._project_is_name = plain_name(table.column_name("project")) in (
            "projectname",
            "项目名称",
        )

    def draft(self, row: Row) -> Draft:
        if row.overflows:
            raise Skip("more cells than the header has columns")
        if self._ours:
            row = row._replace(cells=list(map(native.unguarded, row.cells)))
        key = row.get("key")
        return Draft(
            key=key,
            title=row.get("title"),
            project=(self._project_is_name and project_in(key)) or row.get("project"),
            description="\n\n".join(row.all("description")).replace("\r\n", "\n"),
            status=servicenow.state_name(key, row.get("status")),
            resolution=row.get("resolution"),
            priority=row.get("priority"),
            reporter=row.get("reporter"),
            assignee=row.get("assignee"),
            created=row.get("created"),
            updated=row.get("updated"),
            resolved=row.get("resolved"),
            labels=[name for cell in row.all("labels") for name in names_in(_items(cell))],
            comments=_comments(row.all("comments")),
            links=self._links(row),
        )

    def _links(self, row: Row) -> list[ImportedLink]:
        links = [link for cell in row.all("links") for link in links_in(_items(cell))]
        return links + [ImportedLink(kind, row.cells[at]) for at, kind in self._link_columns]


def _comments(cells: list[str]) -> list[Note]:
    notes: list[Note] = []
    for cell in cells:
        cell = cell.replace("\r\n", "\n").strip()
        if (listed := _json_list(cell)) is not None:
            notes += notes_in(listed)
        elif note := jira.comment_in(cell):
            notes.append(note)
        elif journal := servicenow.journal_in(cell):
            # "Comments and Work notes" repeats the two columns that it joins.
            known = set(notes)
            notes += [entry for entry in journal if entry not in known]
        elif not cell.isdecimal():  # Some trackers export only how many comments there are.
            notes.append(Note(cell))
    return notes


def _items(cell: str) -> list[Any]:
    listed = _json_list(cell.strip())
    return _LIST_MARKS.split(cell) if listed is None else listed


def _json_list(cell: str) -> list[Any] | None:
    try:
        return json.loads(cell) if _JSON_LIST.match(cell) else None
    except (ValueError, RecursionError):
        return None
