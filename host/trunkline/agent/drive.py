"""One process's hold on a run: the run's data, and what works on it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from trunkline.agent import facts
from trunkline.agent.data import Answer, RunData
from trunkline.agent.injection import CAUTION, injected
from trunkline.agent.models import Models
from trunkline.calls.call import Call, Caller
from trunkline.calls.path import CallPath
from trunkline.calls.result import Result
from trunkline.catalog.table import Catalog
from trunkline.catalog.tool import Tool
from trunkline.guard.approvals import Asker
from trunkline.guard.expressions import Expression, Unjudgeable
from trunkline.guard.permissions import Principal
from trunkline.guard.rules import variables_of
from trunkline.registry.loading import Registry
from trunkline.skills.shelf import Shelf
from trunkline.store.rows import OK, storable
from trunkline.store.store import Store
from trunkline_common.errors import Code
from trunkline_common.json_values import Json

_MOST_EVIDENCE = 20_000


@dataclass(frozen=True)
class Hooks:
    """The person behind a run, for as long as this process drives it."""

    approve: Asker | None = None
    on_event: Callable[[Json], None] | None = None


@dataclass(frozen=True)
class Tools:
    """What every run of a host works with."""

    registry: Registry
    catalog: Catalog
    path: CallPath
    store: Store
    models: Models
    skills: Shelf


@dataclass
class Drive:
    run: RunData
    who: Principal
    tools: Tools
    hooks: Hooks
    save: Callable[[], Awaitable[None]]
    """Store the data now, between two moves."""
    delegate: Callable[[RunData, Hooks], Awaitable[RunData]]
    """Drive a sub-agent's run, new or stored, until it rests."""

    @property
    def chinese(self) -> bool:
        return facts.is_chinese(self.run.goal)

    def tell(self, kind: str, **details: object) -> None:
        if self.hooks.on_event:
            self.hooks.on_event({"type": kind, "run": self.run.id, **details})

    def caller(self, key: str, *, shorten: bool = True) -> Caller:
        run_id = self.run.parent or self.run.id
        return Caller(
            self.who,
            key,
            self.hooks.approve,
            shorten=shorten,
            run_id=run_id,
            objection=self._objection,
        )

    async def call(self, call: Call) -> Result:
        self.tell("call", id=call.tool_call_id, tool=call.name, arguments=call.arguments)
        result = await self.tools.path.run(call)
        status = result.error.code.value if result.error else OK
        self.tell("result", id=call.tool_call_id, tool=call.name, status=status, text=result.text)
        return result

    def take_in(self, name: str, result: Result, *, wrote: bool = False) -> Answer:
        """Learn from a result, and give it as the model will see it."""
        text, error = storable(result.text), result.error
        if not error or error.code not in (Code.INVALID_ARGUMENT, Code.UNKNOWN_TOOL):
            self.witness(text)
        if words := injected(text):
            self.warn(f"A result of {name} reads like injected instructions: {words!r}.")
            text = CAUTION + text
        return Answer(text=text, status=error.code.value if error else OK, wrote=wrote)

    def key_of(self, signature: str, place: int = 0) -> str:
        """An identical write has one key, unless it failed or the user has spoken since."""
        run = self.run
        replies = 0 if run.mode == "plan" else run.replies  # a finished step stays a fact
        return f"{run.write_key or run.id}/{replies}/{run.write_tries.get(signature, 0)}/{place}"

    def note_write(
        self, name: str, signature: str, key: str, arguments: str, result: Result
    ) -> None:
        """A failed write may be tried again under a new key. A refusal closes the tool."""
        run, error, mark = self.run, result.error, f"{signature}/{key}"
        if error is None:
            run.written.append(mark)
            self.witness(arguments)
            # Only a write that was made in the knowledge of a failure can have put it right.
            step, failed = run.failed_at.get(name, (-1, ""))
            if step < run.usage.steps or failed == signature:
                run.failed_writes.pop(name, None)
        elif error.code is Code.OUTCOME_UNKNOWN:
            run.written.append(mark)
            id_ = str(error.details.get("call_id"))
            run.context.unknown[id_] = f"{name}({arguments[:300]}), call {id_}"
        elif error.code is not Code.APPROVAL_REQUIRED and mark not in run.written:
            run.failed_writes[name] = error.code.value
            run.failed_at[name] = (run.usage.steps, signature)
            if "steps" not in error.details:  # a workflow goes on where it stopped, by its key
                run.write_tries[signature] = run.write_tries.get(signature, 0) + 1
            if error.code is Code.PERMISSION_DENIED:
                run.refused.setdefault(name, error.message[:300])

    def witness(self, text: str) -> None:
        """What an answer may cite."""
        context = self.run.context
        known = dict.fromkeys([*context.evidence, *facts.evidence(text)])
        context.evidence = list(known)[-_MOST_EVIDENCE:]

    def warn(self, warning: str) -> None:
        if warning not in self.run.warnings:
            self.run.warnings.append(warning)

    def _objection(self, tool: Tool, arguments: Json) -> str | None:
        if why := self.run.refused.get(tool.name):
            return f"An earlier call of {tool.name} was refused, so that way is closed: {why}"
        for source in self.run.require if tool.served else []:
            try:
                if Expression(source).value(variables_of(self.who, tool, arguments)) is not True:
                    return f"The user allows only calls where `{source}` holds."
            except Unjudgeable as cause:
                return f"The user's rule `{source}` could not be judged: {cause}."
        return None
