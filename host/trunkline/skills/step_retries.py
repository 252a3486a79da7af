"""Which steps run again when a workflow or a plan continues."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from trunkline.skills.steps import Step


def find_steps_to_run_again(
    steps: Sequence[Step], *, unfinished: set[str], failed: set[str], begun_writes: set[str]
) -> set[str]:
    """The `unfinished` steps, the `failed` ones, and those that used their results or lack of one.

    But a write that has begun keeps its arguments. If what it was made from changed, the report
    would describe a write that was never made. So that stays as it is, even if it is a failure.
    """
    reads = {step.id: step.reads for step in steps}
    read_by = {id_: {other for other in reads if id_ in reads[other]} for id_ in reads}
    acted_on = _reachable(begun_writes, reads)
    again = unfinished | (failed - acted_on) | (failed & begun_writes)
    return again | (_reachable(again, read_by, stop_at=begun_writes | acted_on))


def _reachable(
    starts: Iterable[str], edges: Mapping[str, set[str]], stop_at: Collection[str] = ()
) -> set[str]:
    found, unread = set[str](), list(starts)
    while unread:
        new = {id_ for id_ in edges.get(unread.pop(), ()) if id_ not in stop_at} - found
        found |= new
        unread += new
    return found
