"""The desk's five stages, the moves between them, and the stage of a tracker's own status."""

import re
from typing import Literal

Stage = Literal["open", "in_progress", "waiting", "resolved", "closed"]

MOVES: dict[Stage, tuple[Stage, ...]] = {
    "open": ("in_progress", "waiting", "resolved", "closed"),
    "in_progress": ("open", "waiting", "resolved", "closed"),
    "waiting": ("open", "in_progress", "resolved", "closed"),
    "resolved": ("open", "closed"),
    "closed": ("open",),
}
ENDED: tuple[Stage, ...] = ("resolved", "closed")

# The first that fits decides: "Closed Complete" is closed, and "Not Started" is open.
_WORDS: dict[Stage, str] = {
    "open": r"^(re ?)?open|\bnew\b|^to ?do$|backlog|^not (started|done|fixed|resolved)|^un"
    r"|^待处理|^未|新建|打开",
    "closed": r"closed|cancel|rejected|declined|deleted|archived|duplicate|won'?t|invalid"
    r"|关闭|取消|拒绝",
    "waiting": r"wait|pending|hold|blocked|need.* info|deferred|等待|挂起|暂停",
    "resolved": r"solved|\bdone\b|fixed|\bcomplete|verified|released|已解决|完成|已修复|已处理",
    "in_progress": r"progress|active|assigned|review|patch|testing|doing|started|处理中|进行中",
}


def fold_status(status: str) -> str:
    """The form in which statuses are compared: "In Progress" is `in_progress`."""
    return "_".join(re.split(r"[\s_-]+", status.strip().casefold()))


def stage_of(status: str, *, has_ended: bool = False) -> Stage:
    """`has_ended` decides for a status in words that we do not know."""
    spoken = fold_status(status).replace("_", " ")
    for stage, pattern in _WORDS.items():
        if re.search(pattern, spoken):
            return stage
    return "resolved" if has_ended else "open"
