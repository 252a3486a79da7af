"""What an edit changed, as a unified diff in a Markdown fence."""

import difflib
import io
import re

from trunkline_files import limits
from trunkline_files.edits import common_prefix_and_suffix
from trunkline_files.output import Output

_CONTEXT_LINES = 3


def format_diff(name: str, before: str, after: str) -> Output:
    old, new = (io.StringIO(text, newline=None).readlines() for text in (before, after))
    # difflib can take quadratic time, so it gets only the part that differs.
    prefix, suffix = common_prefix_and_suffix(old, new)
    start, end = max(prefix - _CONTEXT_LINES, 0), max(suffix - _CONTEXT_LINES, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > limits.MAX_DIFF_LINES:
        note = f"The changes span over {limits.MAX_DIFF_LINES:,} lines, too many for a diff."
        return Output(f"The edits match in {name}.", note)
    lines = difflib.unified_diff(old, new, name, name, "original", "modified", n=_CONTEXT_LINES)
    diff = "".join(_adjust_line(line, start) for line in lines)
    note = "The diff is truncated." if len(diff) > limits.MAX_RESULT_CHARS else None
    diff = diff[: limits.MAX_RESULT_CHARS].removesuffix("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    return Output(f"{fence}diff\n{diff}\n{fence}", note)


def _adjust_line(line: str, skipped: int) -> str:
    """Add the skipped lines to a hunk's line numbers, and mark a missing final newline."""
    if line.startswith("@@"):
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
    return line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
