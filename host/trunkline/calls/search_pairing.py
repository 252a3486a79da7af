"""Which search a successful call answers. A wrong lesson does more harm than a missed one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from trunkline.store.rows import now
from trunkline.store.search_rows import StoredSearch, ToolUse

WINDOW = timedelta(minutes=5)
"""How long after a search a call may start."""
_WINDOW_IF_NOT_FOUND = timedelta(minutes=1)
_MAX_TOOLS = 3


def pair(searches: Sequence[StoredSearch], uses: Iterable[ToolUse]) -> list[StoredSearch]:
    """One person's open searches, as they are after these calls. Both come oldest first."""
    current = {search.id: search for search in searches}
    for use in uses:
        if not (waiting := [search for search in current.values() if _waits_for(search, use)]):
            continue
        answered = _answered(waiting, use)
        is_other_work = answered is None and not any(
            use.tool in (*search.tools, *search.found) for search in waiting
        )
        for search in waiting:
            open_until = None if is_other_work else search.open_until
            current[search.id] = replace(search, seen=use.started, open_until=open_until)
        if answered:
            # A call of a tool that was not found turns out to have only prepared this one.
            kept = [tool for tool in answered.tools if tool in answered.found]
            current[answered.id] = replace(
                current[answered.id], tools=(*kept, use.tool), taught=now()
            )
    return list(current.values())


def _waits_for(search: StoredSearch, use: ToolUse) -> bool:
    return (
        (search.client, search.run_id) == (use.client, use.run_id)
        and search.open_until is not None
        and search.seen < use.started <= search.open_until
    )


def _answered(waiting: Sequence[StoredSearch], use: ToolUse) -> StoredSearch | None:
    def ranked_it_best(searches: Iterable[StoredSearch]) -> StoredSearch | None:
        finders = [search for search in searches if use.tool in search.found]
        return min(reversed(finders), key=lambda search: search.found.index(use.tool), default=None)

    is_repeat = any(use.tool in search.tools for search in waiting)
    waiting = _without_second_looks(waiting)
    new = [search for search in waiting if search.seen == search.searched]
    unanswered = [] if is_repeat else [search for search in waiting if not search.tools]
    if best := ranked_it_best(new) or ranked_it_best(unanswered):
        return best
    if new and use.started - new[-1].searched <= _WINDOW_IF_NOT_FOUND:
        return new[-1]
    if is_repeat:
        return None
    return ranked_it_best(search for search in waiting if len(search.tools) < _MAX_TOOLS)


def _without_second_looks(waiting: Sequence[StoredSearch]) -> list[StoredSearch]:
    """A query that has its tool, and is asked again, waits only until the next search."""
    answered = {search.query for search in waiting if search.tools}
    earlier = [one for one in waiting[:-1] if one.tools or one.query not in answered]
    return [*earlier, waiting[-1]]
