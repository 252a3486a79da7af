"""What an edit changed, as a unified diff in a Markdown fence."""

import difflib
import io
import re

from trunkline_files import limits
from trunkline_files.edits import shared_ends
from trunkline_files.output import Output

_CONTEXT = 3


def show_changes(name: str, before: str, after: str) -> Output:
    old, new = (io.StringIO(text, newline=None).readlines() for text in (before, after))
    # difflib can take quadratic time, so it sees only the stretch that differs.
    same_start, same_end = shared_ends(old, new)
    start, end = max(same_start - _CONTEXT, 0), max(same_end - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > limits.DIFF_LINES:
        note = f"The changes span over {limits.DIFF_LINES:,} lines, too many for a diff."
        return Output(f"The edits match in {name}.", note)
    lines = difflib.unified_diff(old, new, name, name, "original", "modified", n=_CONTEXT)
    diff = "".join(_finished(line, start) for line in lines)
    note = "The diff is cut short." if len(diff) > limits.RESULT_CHARS else None
    diff = diff[: limits.RESULT_CHARS].removesuffix("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    return Output(f"{fence}diff\n{diff}\n{fence}", note)


def _finished(line: str, skipped: int) -> str:
    if line.startswith("@@"):
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
    return line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
