"""Temporal workers: handing a run to them, and being one. They run the same agent as `ask`."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

from trunkline.agent.runs import Run, RunRequest
from trunkline.guard.permissions import Actor
from trunkline.runtime.runtime import Runtime
from trunkline_common.errors import (
    Code,
    Failure,
    TrunklineError,
    UsageError,
    describe_missing_extra,
)

try:
    from temporalio import activity
    from temporalio.exceptions import ApplicationError
    from temporalio.service import RPCError
    from temporalio.worker import Worker
except ImportError:
    raise UsageError(describe_missing_extra("A worker", "temporal")) from None

from trunkline.runtime.temporal_client import connect
from trunkline.runtime.temporal_workflow import DRIVE, HEARTBEAT, NAME, DetachedRun


async def detach(runtime: Runtime, actor: Actor, request: RunRequest) -> Run:
    registry = runtime.current_registry()
    if registry.functions or registry.hook_objects or not registry.document.is_file:
        raise UsageError(
            "Workers read the registry's file, so they lack the settings, tools and hooks that "
            "this host was given in code. Put those in the file, or use `ask`."
        )
    client = await connect(runtime.policy.settings.temporal)
    id_, reply = await runtime.agent.begin(actor, request)
    # Temporal keeps its history unencrypted, so it gets only the reply's handle in our store.
    handle = reply and await runtime.agent.store_reply(actor, reply)
    try:
        queue = runtime.policy.settings.temporal.task_queue
        await client.start_workflow(
            NAME, id_, id=id_, task_queue=queue, start_signal="wake", start_signal_args=[handle]
        )  # pyright: ignore[reportUnknownMemberType]
    except RPCError as error:
        message = (
            f"Temporal did not take the run: {error}. `trunkline runs resume {id_}` runs it here."
        )
        raise TrunklineError(message) from None
    return await runtime.agent.show(actor, id_)


async def work(registry: Path | None, at_once: int) -> None:
    async with Runtime.open(registry) as runtime, runtime.following_edits():
        client = await connect(runtime.policy.settings.temporal)

        @activity.defn(name=DRIVE)
        async def drive(run_id: str, handles: str | None) -> str:
            heartbeats = asyncio.create_task(_send_heartbeats())
            try:
                state = await runtime.agent.resume_unattended(run_id, (handles or "").split())
                return state.value
            except Failure as failure:
                raise ApplicationError(
                    failure.message, non_retryable=failure.code is Code.NO_DATA
                ) from None
            except (
                UsageError
            ) as error:  # its principal is gone, and the run waits until they are back
                raise ApplicationError(str(error)) from None
            finally:
                heartbeats.cancel()

        async def wake_decided_runs() -> None:
            async for approval_id in runtime.approvals.decisions():
                with suppress(Failure):
                    for run_id in await runtime.agent.waiting_for(approval_id):
                        with suppress(RPCError):  # most runs are not detached
                            await client.get_workflow_handle(run_id).signal("wake", None)  # pyright: ignore[reportUnknownMemberType]

        runtime.listen_to_replicas()
        queue = runtime.policy.settings.temporal.task_queue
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
        try:
            async with worker:
                await wake_decided_runs()
        except RuntimeError as error:  # such as a deleted namespace, or a revoked key
            reason = " ".join(str(error.__cause__ or error).split())[:300]
            raise TrunklineError(f"Temporal stopped this worker: {reason}") from None


async def _send_heartbeats() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(HEARTBEAT.total_seconds() / 5)
