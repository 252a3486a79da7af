"""Where each ticket and comment came from, and what the tracker has removed.

The rules at the end are copies of `stages.py` and `tables.fold` as they were at this revision. Do
not update them: a migration must give the same result in every later release.
"""

import re
import unicodedata
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    ticket_texts = ("origin", "source_file", "tracker_id", "tracker_key", "folded_tracker_key")
    ticket_columns: list[sa.Column[Any]] = [
        *(sa.Column(name, sa.Text) for name in ticket_texts),
        sa.Column("comments_updated", sa.DateTime),
        sa.Column("comments_missing", sa.Integer, server_default="0"),
        sa.Column("complete_kinds", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("superseded", sa.JSON, nullable=False, server_default="[]"),
    ]
    comment_columns: list[sa.Column[Any]] = [
        sa.Column("updated", sa.DateTime),
        sa.Column("tracker_id", sa.Text),
        sa.Column("kind", sa.Text, nullable=False, server_default="unknown"),
        sa.Column("private", sa.Boolean),
    ]
    for column in ticket_columns:
        op.add_column("tickets_tickets", column)
    for column in comment_columns:
        op.add_column("tickets_comments", column)
    conn, metadata = op.get_bind(), sa.MetaData()
    tickets = sa.Table("tickets_tickets", metadata, autoload_with=conn)
    comments = sa.Table("tickets_comments", metadata, autoload_with=conn)
    _fill_tickets(conn, tickets, comments)
    _fill_comment_kinds(conn, tickets, comments)
    op.create_index("tickets_by_tracker_key", "tickets_tickets", ["folded_tracker_key"])
    op.create_index("tickets_by_tracker_id", "tickets_tickets", ["tracker_id"])


def _fill_tickets(conn: sa.Connection, tickets: sa.Table, comments: sa.Table) -> None:
    column, update = tickets.c, tickets.update()
    imported = update.where(~column.made_here)
    conn.execute(imported.values(tracker_key=column.key, folded_tracker_key=column.folded_key))
    with_comments = imported.where(column.id.in_(sa.select(comments.c.ticket_id)))
    conn.execute(with_comments.values(comments_updated=column.tracker_updated))
    displaced = sa.select(column.id, column.key, column.project).where(column.key.contains("@"))
    for id, key, project in conn.execute(displaced).all():
        own, _, suffix = key.rpartition("@")
        if _fold(suffix) == _fold(project):
            values = {"tracker_key": own, "folded_tracker_key": _fold(own)}
            conn.execute(imported.where(column.id == id), values)
    for status, folded in conn.execute(
        sa.select(column.status, column.folded_status).distinct()
    ).all():
        if _fold_status(status) != folded:
            conn.execute(
                update.where(column.status == status), {"folded_status": _fold_status(status)}
            )
        # From now on, a stage that the status text does not imply came from a status category.
        if stage := _recognise_stage(status):
            conn.execute(
                imported.where(column.status == status, column.stage != stage), {"stage": stage}
            )


def _fill_comment_kinds(conn: sa.Connection, tickets: sa.Table, comments: sa.Table) -> None:
    """A comment stays `unknown`, and no import deletes it, unless its source is certain."""
    comment, ticket = comments.c, tickets.c
    of_its_ticket = sa.exists().where(ticket.id == comment.ticket_id)
    # A ticket at version 1 was imported only once, so local comments are later than that export.
    before_import = of_its_ticket.where(
        ticket.version == 1, comment.created <= ticket.tracker_updated, comment.author != "local"
    )
    is_imported = comment.author.is_(None) | comment.created.is_(None) | before_import
    conn.execute(comments.update().where(is_imported).values(kind="imported"))
    conn.execute(comments.update().where(of_its_ticket.where(ticket.made_here)).values(kind="desk"))


_NOT = r"\b(not|never) ((yet|fully|been|be) )*"
_STATUS_PATTERNS: tuple[tuple[str, str], ...] = (
    ("closed", r"^closed|^已关闭|^not a bug|^无法"),
    ("resolved", r"^(re)?solved|^已解决"),
    (
        "waiting",
        r"wait|pending|hold|blocked|need.* info|deferred|等待|挂起|暂停|^待.*(回复|反馈|确认)",
    ),
    ("waiting", r"^cancel\w* request|^申请(取消|撤销|关闭)"),
    ("in_progress", r"^under|^to be (verified|released)|^待(验|审|测试|发布|关闭)|^正在|中$"),
    ("in_progress", rf"^{_NOT}(verified|released)|^part(ial)?ly|^部分"),
    ("open", rf"^(re ?)?open|\bnew\b|^to ?(do$|be )|backlog|^{_NOT}(started|assigned|in )"),
    ("open", rf"{_NOT}(closed|cancel)|^un|^待|^[暂尚还仍]?[未没]|未(关闭|办结|完结)|新建|打开"),
    ("closed", r"closed|cancel|rejected|declined|deleted|archived|duplicate|won'?t|invalid"),
    ("closed", r"withdrawn|abandoned|denied|^removed|^can(no|')?t (be )?(fix|resolv|reproduc)"),
    ("closed", r"关闭|取消|拒绝|驳回|结单|办结|完结|结束|撤销|撤回|作废"),
    ("open", rf"{_NOT}((re)?solved|done|fixed|complete)|(未|没有?)(完成|修复|处理)"),
    ("resolved", r"solved|\bdone\b|fixed|\bcomplete|verified|released"),
    ("resolved", r"完成|完毕|已修复|已处理|已验证"),
    ("in_progress", r"progress|^active|assigned|review|patch|testing|doing|started|^in |escalated"),
    ("in_progress", r"\bqa\b|investigating|已受理|已分配|已指派"),
)
_TRANSLATED: dict[str, str] = {
    "open": "offen, neu, zu erledigen, erneut geöffnet, wieder geöffnet, ouvert, ouverte, "
    "à faire, a faire, abierta, abierto, por hacer, tareas por hacer",
    "in_progress": "in arbeit, in bearbeitung, wird ausgeführt, en cours, revue en cours, "
    "en curso, en progreso",
    "waiting": "wartend, ausstehend, en attente, pendiente",
    "resolved": "erledigt, gelöst, fertig, résolu, résolue, terminé, terminée, fini, "
    "resuelta, resuelto, finalizada, finalizado, listo, hecho",
    "closed": "geschlossen, abgebrochen, fermé, fermée, annulé, annulée, "
    "cerrada, cerrado, cancelada, cancelado",
}


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _fold_status(status: str) -> str:
    folded = _fold(status).replace("\u0131", "i").replace("i\u0307", "i")
    return "_".join(re.split(r"[\s_-]+", folded))


def _recognise_stage(status: str) -> str | None:
    text = _fold_status(status).replace("_", " ").removesuffix("(e)")
    for stage, names in _TRANSLATED.items():
        if text in names.split(", "):
            return stage
    return next((stage for stage, pattern in _STATUS_PATTERNS if re.search(pattern, text)), None)
