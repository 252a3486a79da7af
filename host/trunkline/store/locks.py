"""What a job of the store locks on PostgreSQL. Jobs that share no lock run side by side.

A job that names no locks has the whole store to itself. One that names some may change only the
rows that they cover, and may rely only on those rows staying as they are. Then no job waits for a
row while another waits for it, so there is no deadlock.
"""

Locks = tuple[str, ...]

NO_LOCKS: Locks = ()
"""For a job that only adds rows with ids of its own, or changes nothing."""

EXPORT_LOCK: Locks = ("export",)
"""Covers the export's counter, and the positions of the calls that no other job is changing."""

SEARCH_LOCK: Locks = ("searches",)
"""Covers all searches for tools, and the lessons among them."""


def journal_lock(fingerprint: str) -> Locks:
    """Covers the entries of identical writes, with their keys and holds."""
    return (f"journal {fingerprint}",)


def approval_lock(fingerprint: str) -> Locks:
    """Covers the requests for approval of identical calls."""
    return (f"approval {fingerprint}",)


def progress_lock(fingerprint: str) -> Locks:
    """Covers the progress of identical calls of a workflow or of code."""
    return (f"progress {fingerprint}",)


def rate_lock(person: str) -> Locks:
    return (f"rate {person}",)


def run_lock(run_id: str) -> Locks:
    """Covers a run and its transitions."""
    return (f"run {run_id}",)
