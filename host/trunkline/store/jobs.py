"""The jobs that wait for the store's writer, and how those of one transaction are run."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from trunkline.store.locks import Locks

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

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
    future: asyncio.Future[Any] | None
    """None if nobody waits for it."""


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
    answers: dict[QueuedJob, Any] = dict.fromkeys(jobs)  # their callers go on in this order
    for group in _groups_of(jobs):
        if len(group) == 1:
            answers[group[0]] = group[0].job(t)
        else:
            bulk = [cast(BulkJob[Any, Any], queued.job) for queued in group]
            answers.update(zip(group, bulk[0].run_all(t, [one.item for one in bulk]), strict=True))
    return answers


def report_answers(answers: dict[QueuedJob, Any]) -> None:
    _settle_futures(answers, lambda future, queued: future.set_result(answers[queued]))


def report_error(jobs: Sequence[QueuedJob], error: Exception) -> None:
    if any(queued.future is None for queued in jobs):
        log.warning("the store was not updated: %s", error)
    _settle_futures(jobs, lambda future, _: future.set_exception(error))


def _settle_futures(
    jobs: Iterable[QueuedJob], settle: Callable[[asyncio.Future[Any], QueuedJob], None]
) -> None:
    """From any thread. An event loop is woken once, and not for each job."""

    def settle_all(own: list[QueuedJob]) -> None:
        for queued in own:
            if queued.future and not queued.future.cancelled():
                settle(queued.future, queued)

    by_loop = defaultdict[asyncio.AbstractEventLoop, list[QueuedJob]](list)
    for queued in jobs:
        if queued.future:
            by_loop[queued.future.get_loop()].append(queued)
    for loop, own in by_loop.items():
        with suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(settle_all, own)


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
