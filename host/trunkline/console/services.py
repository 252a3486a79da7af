"""What the pages and the API share: the services that they call, and the status of an error."""

from dataclasses import dataclass
from typing import Self, TypedDict

from starlette.requests import Request

from trunkline.agent.runs import Agent
from trunkline.calls.audit_log import AuditLog
from trunkline.calls.authorizer import Authorizer
from trunkline.console import labels
from trunkline.console.previews import Previews
from trunkline.console.sessions import ConsoleSessions
from trunkline.guard.approvals import Approvals
from trunkline.guard.policy import CurrentPolicy
from trunkline.host import Host
from trunkline.runtime.background_runs import BackgroundRuns
from trunkline.runtime.runtime import Runtime
from trunkline.runtime.waiting_forms import CLIENT, WaitingForms
from trunkline_common.errors import Code, Failure, TrunklineError

MAX_BODY_BYTES = 4 << 20

_STATUS_BY_CODE = {
    Code.INVALID_ARGUMENT: 400,
    Code.PERMISSION_DENIED: 403,
    Code.UNKNOWN_TOOL: 404,
    Code.NO_DATA: 404,
    Code.CONFLICT: 409,
}


class HostArguments(TypedDict):
    """The keyword arguments that tell a method of `Host` who calls."""

    principal: str
    person: str


@dataclass(frozen=True)
class ConsoleServices:
    """The services that most pages use. `runtime` has those that only one or two need."""

    runtime: Runtime
    host: Host
    policy: CurrentPolicy
    agent: Agent
    approvals: Approvals
    audit_log: AuditLog
    authorizer: Authorizer
    background_runs: BackgroundRuns
    previews: Previews
    sessions: ConsoleSessions
    waiting_forms: WaitingForms

    @classmethod
    def of(cls, runtime: Runtime) -> Self:
        return cls(
            runtime=runtime,
            host=Host(runtime, CLIENT),
            policy=runtime.current_policy,
            agent=runtime.agent,
            approvals=runtime.approvals,
            audit_log=runtime.audit_log,
            authorizer=runtime.authorizer,
            background_runs=BackgroundRuns(
                runtime.current_policy, runtime.agent, runtime.approvals
            ),
            previews=Previews(runtime),
            sessions=ConsoleSessions(runtime),
            waiting_forms=WaitingForms(runtime),
        )

    def is_shipped(self, tool_name: str) -> bool:
        return labels.is_shipped(self.runtime.catalog.tools.get(tool_name))

    def is_busy(self) -> bool:
        return self.background_runs.is_busy() or self.waiting_forms.is_busy()

    async def close(self) -> None:
        self.previews.close()
        await self.waiting_forms.close()
        await self.background_runs.close()


def services_of(request: Request) -> ConsoleServices:
    return request.app.state.services


def http_status_of(error: TrunklineError) -> int:
    return _STATUS_BY_CODE.get(error.code, 503) if isinstance(error, Failure) else 400
