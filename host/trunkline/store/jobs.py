"""The jobs that wait for the store's writer, and how those of one transaction are run."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from trunkline.store.locks import Locks

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

ItemT = TypeVar("ItemT")
AnswerT = TypeVar("AnswerT")


@dataclass(frozen=True, slots=True)
class BulkJob(Generic[ItemT, AnswerT]):
    """A job for one item. Waiting jobs with the same `run_all` and no common lock run as one."""

    run_all: Callable[["Transaction", list[ItemT]], list[AnswerT]]
    item: ItemT

    def __call__(self, t: "Transaction") -> AnswerT:
        return self.run_all(t, [self.item])[0]


@dataclass(frozen=True, slots=True, eq=False)
class QueuedJob:
    """A job, with its locks and the future for its answer."""

    job: Callable[["Transaction"], Any]
    locks: Locks | None
    """None is the whole store."""
    future: Future[Any]


def locks_of(jobs: Sequence[QueuedJob]) -> set[str] | None:
    """What a transaction with these jobs must lock. None is the whole store."""
    locks: set[str] = set()
    for queued in jobs:
        if queued.locks is None:
            return None
        locks.update(queued.locks)
    return locks


def run_jobs(t: "Transaction", jobs: Sequence[QueuedJob]) -> dict[QueuedJob, Any]:
    """The answer of each, which is the same as if they had run one by one, in order."""
    answers: dict[QueuedJob, Any] = {}
    for group in _groups_of(jobs):
        if len(group) == 1:
            answers[group[0]] = group[0].job(t)
        else:
            bulk = [cast(BulkJob[Any, Any], queued.job) for queued in group]
            answers.update(zip(group, bulk[0].run_all(t, [one.item for one in bulk]), strict=True))
    return answers


def _groups_of(jobs: Sequence[QueuedJob]) -> list[list[QueuedJob]]:
    """A bulk job joins an earlier one only if it has no lock in common with any job before it."""
    groups: list[list[QueuedJob]] = []
    open_groups: dict[object, list[QueuedJob]] = {}
    locked: set[str] = set()
    for queued in jobs:
        job: object = queued.job
        if queued.locks is None:
            open_groups.clear()
            groups.append([queued])
            continue
        if not isinstance(job, BulkJob):
            groups.append([queued])
        elif (kind := cast(BulkJob[Any, Any], job).run_all) in open_groups and locked.isdisjoint(
            queued.locks
        ):
            open_groups[kind].append(queued)
        else:
            open_groups[kind] = [queued]
            groups.append(open_groups[kind])
        locked.update(queued.locks)
    return groups
