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

# The first that fits decides: "Closed Complete" is closed, "Pending Cancellation" is waiting, and
# "Not Started" and 待完成 are open.
_WORDS: tuple[tuple[Stage, str], ...] = (
    ("closed", r"^closed|^已关闭|^not a bug|^无法"),
    ("resolved", r"^(re)?solved|^已解决"),
    (
        "waiting",
        r"wait|pending|hold|blocked|need.* info|deferred|等待|挂起|暂停|^待.*(回复|反馈|确认)",
    ),
    ("in_progress", r"^under|^to be (verified|released)|^待(验|审|测试|发布|关闭)|中$"),
    ("open", r"^(re ?)?open|\bnew\b|^to ?(do$|be )|backlog|^not (started|done|fixed|resolved)"),
    ("open", r"^un|^待|^未|新建|打开"),
    ("closed", r"closed|cancel|rejected|declined|deleted|archived|duplicate|won'?t|invalid"),
    ("closed", r"关闭|取消|拒绝|驳回|结单"),
    ("resolved", r"solved|\bdone\b|fixed|\bcomplete|verified|released|完成|已修复|已处理"),
    ("in_progress", r"progress|^active|assigned|review|patch|testing|doing|started|^in |escalated"),
    ("in_progress", r"\bqa\b|investigating|已受理|已分配"),
)


def fold_status(status: str) -> str:
    """The form in which statuses are compared: "In Progress" is `in_progress`."""
    return "_".join(re.split(r"[\s_-]+", status.strip().casefold()))


def stage_of(status: str, *, has_ended: bool = False) -> Stage:
    """`has_ended` decides for a status in words that we do not know."""
    spoken = fold_status(status).replace("_", " ")
    for stage, pattern in _WORDS:
        if re.search(pattern, spoken):
            return stage
    return "resolved" if has_ended else "open"
