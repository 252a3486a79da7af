"""What an import reports: its counts, and notes on the tickets that need attention."""

from dataclasses import dataclass, field
from enum import Enum

from trunkline_common.phrases import format_list

_MAX_LISTED = 5


class Notice(Enum):
    """A reason to name tickets in the report. The value is the text before their keys."""

    KEY_TAKEN = "Stored under a longer key, because a different ticket has the same key"
    MOVED = "Under a new key, because they moved in their tracker"
    PARTIAL_COMMENTS = "With only some of their comments, because the export lacks the rest"
    REPEATED = "Not changed by a second file, in which they differ and are no newer"
    OLDER = "Not changed, because the store has a later state of them"
    OUTDATED_TEXT = "Kept their text, because the export holds a version that was replaced"
    UNLISTED_COMMENTS = (
        "Kept comments that the export does not cover. To remove deleted ones, import an export "
        "with the comments (if a Jira CSV has none left, add an empty Comment column)"
    )
    UNKNOWN_STATUS = (
        "Statuses that count as open, because their meaning is not known. To correct this, export "
        "their names, or add a Status Category column of To Do, In Progress or Done"
    )

    def format(self, items: list[str]) -> str:
        return f"{self.value}: {format_list(items, _MAX_LISTED)}"


@dataclass(frozen=True, slots=True)
class LoadCounts:
    """The result of an import: how many tickets it added, updated and left unchanged."""

    added: int
    updated: int
    unchanged: int
    notes: tuple[str, ...] = field(default=(), compare=False)
    has_erased_text: bool = field(default=False, compare=False)
