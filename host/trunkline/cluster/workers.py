"""Handing a run to workers, and being one. It is the same machine that `ask` drives."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from trunkline.agent.drive import Hooks
from trunkline.agent.runs import Run, Task
from trunkline.parts import Parts
from trunkline_common.errors import Code, Failure, TrunklineError, UsageError

try:
    from temporalio import activity
    from temporalio.client import Client
    from temporalio.exceptions import ApplicationError
    from temporalio.service import RPCError
    from temporalio.worker import Worker
except ImportError:
    raise UsageError("Workers need an extra: install trunkline[temporal].") from None

from trunkline.cluster.workflow import DRIVE, HEARTBEAT, NAME, DetachedRun

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction


async def detach(parts: Parts, principal: str, task: Task) -> Run:
    client, who = await _connect(parts), parts.principals.named(principal)
    id_, reply = await parts.runs.begin(who, task)
    # Temporal keeps its history in clear, so it gets only the reply's handle in our store.
    handle = reply and await parts.path.long_results.keep(who.name, reply)
    try:
        queue = parts.registry.settings.temporal.task_queue
        await client.start_workflow(
            NAME, id_, id=id_, task_queue=queue, start_signal="wake", start_signal_args=[handle]
        )  # pyright: ignore[reportUnknownMemberType]
    except RPCError as error:
        said = (
            f"Temporal did not take the run: {error}. `trunkline runs resume {id_}` drives it here."
        )
        raise TrunklineError(said) from None
    return await parts.runs.show(who, id_)


async def work(registry: Path | None, at_once: int) -> None:
    async with Parts.open(registry) as parts, parts.following_edits():
        client, waking = await _connect(parts), set[asyncio.Task[None]]()

        @activity.defn(name=DRIVE)
        async def drive(run_id: str, handle: str | None) -> str:
            beating = asyncio.create_task(_beat())
            try:
                reply = handle and await _reply(parts, run_id, handle)
                return (await parts.runs.driver.drive(run_id, Hooks(), reply)).state.value
            except Failure as failure:
                raise ApplicationError(
                    failure.message, non_retryable=failure.code is Code.NO_DATA
                ) from None
            except UsageError as error:  # its principal is gone, and the run waits for their return
                raise ApplicationError(str(error)) from None
            finally:
                beating.cancel()

        async def wake(approval_id: str) -> None:
            with suppress(Failure):
                for run_id in await parts.runs.waiting_for(approval_id):
                    with suppress(RPCError):  # most runs are not detached
                        await client.get_workflow_handle(run_id).signal("wake", None)  # pyright: ignore[reportUnknownMemberType]

        def hear(kind: str, subject: str) -> None:
            parts.path.hear(kind, subject)
            if kind == "decided":
                waking.add(task := asyncio.create_task(wake(subject)))
                task.add_done_callback(waking.discard)

        parts.store.listen(hear)
        queue = parts.registry.settings.temporal.task_queue
        worker = Worker(
            client,
            task_queue=queue,
            workflows=[DetachedRun],
            activities=[drive],
            max_concurrent_activities=at_once,
            # With no workflow kept in one worker, none waits for that worker when it dies.
            max_cached_workflows=0,
            graceful_shutdown_timeout=2 * HEARTBEAT,
        )
        print(f"trunkline is taking runs from the queue {queue}", file=sys.stderr)
        async with worker:
            await asyncio.Event().wait()


async def _reply(parts: Parts, run_id: str, handle: str) -> str | None:
    def job(t: "Transaction") -> str | None:
        run = t.runs.get(run_id)
        stored = t.results.get(handle, run["principal"]) if run else None
        return stored[0] if stored else None

    return await parts.store.read(job)


async def _beat() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(HEARTBEAT.total_seconds() / 5)


async def _connect(parts: Parts) -> Client:
    settings = parts.registry.settings.temporal
    try:
        return await Client.connect(
            settings.address,
            namespace=settings.namespace,
            api_key=settings.api_key,
            tls=settings.tls or bool(settings.api_key),
        )
    except RuntimeError as error:
        why = " ".join(str(error).split())[:200]
        raise TrunklineError(f"Temporal cannot be reached at {settings.address}: {why}") from None
