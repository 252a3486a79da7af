"""The five stages of a ticket, their transitions, and the stage of a tracker's status."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

Stage = Literal["open", "in_progress", "waiting", "resolved", "closed"]

TRANSITIONS: dict[Stage, tuple[Stage, ...]] = {
    "open": ("in_progress", "waiting", "resolved", "closed"),
    "in_progress": ("open", "waiting", "resolved", "closed"),
    "waiting": ("open", "in_progress", "resolved", "closed"),
    "resolved": ("open", "closed"),
    "closed": ("open",),
}
ENDED_STAGES: tuple[Stage, ...] = ("resolved", "closed")

_NOT = r"\b(not|never) ((yet|fully|been|be) )*"
# The first match decides: "Closed Complete" is closed, "Pending Cancellation" is waiting, and "Not
# Started" and 待完成 are open.
_STATUS_PATTERNS: tuple[tuple[Stage, str], ...] = (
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
# Jira's statuses in German, French and Spanish.
_TRANSLATED: dict[Stage, str] = {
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
_BY_TRANSLATION: dict[str, Stage] = {
    word: stage for stage, names in _TRANSLATED.items() for word in names.split(", ")
}


def fold_case(text: str) -> str:
    """Remove differences of case and width, and between the two Turkish letters i."""
    folded = unicodedata.normalize("NFKC", text).strip().casefold()
    return folded.replace("\u0131", "i").replace("i\u0307", "i")


def fold_status(status: str) -> str:
    """The form in which statuses are compared: "In Progress" is `in_progress`."""
    return "_".join(re.split(r"[\s_-]+", fold_case(status)))


@lru_cache(maxsize=1024)
def recognise_stage(status: str) -> Stage | None:
    """Return the stage that a status text implies, or None if the text is not known."""
    text = fold_status(status).replace("_", " ").removesuffix("(e)")
    matching: Iterator[Stage] = (
        stage for stage, pattern in _STATUS_PATTERNS if re.search(pattern, text)
    )
    return _BY_TRANSLATION.get(text) or next(matching, None)


def stage_of(status: str, *, has_ended: bool = False) -> Stage:
    """`has_ended` decides the stage if the status text is not known."""
    return recognise_stage(status) or ("resolved" if has_ended else "open")
