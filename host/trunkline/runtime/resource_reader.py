"""The resources and prompts of servers and of skills together, for every front end."""

from dataclasses import replace

from trunkline.calls.audit_log import AuditLog
from trunkline.calls.call import AuthorizedCall, Call, Caller, CallTrace
from trunkline.calls.long_results import LongResults
from trunkline.calls.resource_headings import heading_of
from trunkline.calls.resource_lists import PROMPTS, RESOURCES, ListKind
from trunkline.calls.resource_rows import PromptResult
from trunkline.calls.resources import ResourceAnswer, ResourceProxy
from trunkline.guard.arguments import parse_arguments
from trunkline.guard.permissions import Actor
from trunkline.skills.skill_resources import SkillResources
from trunkline.sources.channel import ClientChannel
from trunkline.sources.result import Result, text_block
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json, as_object, compact_json

MAX_ADDRESS_CHARS = 8000


class ResourceReader:
    """Lists and reads resources and prompts. Those of skills need no server."""

    def __init__(
        self,
        proxy: ResourceProxy,
        skills: SkillResources,
        audit_log: AuditLog,
        long_results: LongResults,
    ) -> None:
        self._proxy, self._skills = proxy, skills
        self._audit_log, self._long_results = audit_log, long_results

    async def entries(
        self, kind: ListKind, actor: Actor, channel: ClientChannel | None = None
    ) -> list[Json]:
        entries = await self._proxy.entries(kind, actor, channel)
        if kind is PROMPTS:
            entries += self._skills.prompts(actor.principal)
        elif kind is RESOURCES:
            entries += await self._skills.resources(actor.principal)
        return entries

    async def read(self, kind: ListKind, params: Json, caller: Caller) -> Result:
        """`params` are those of the MCP request."""
        return (await self._read(kind, params, caller, for_model=False)).result

    async def read_uri(self, caller: Caller, uri: str) -> Result:
        """Raises `UsageError` for what cannot be a URI."""
        if problem := _find_problem("A URI", uri):
            raise UsageError(problem)
        return await self.read(RESOURCES, {"uri": uri}, caller)

    async def get_prompt(self, caller: Caller, name: str, arguments: object) -> PromptResult:
        """Raises `UsageError` for what cannot be a name."""
        if problem := _find_problem("A prompt's name", name):
            raise UsageError(problem)
        try:
            params = {"name": name, "arguments": _as_texts(parse_arguments(arguments))}
        except Failure as failure:
            result = Result.failed(failure)
            self._audit_log.add(Call(caller, name, arguments, reads_only=True), result)
        else:
            result = await self.read(PROMPTS, params, caller)
        return PromptResult(result.raw, result.error)

    async def read_resource(self, call: AuthorizedCall) -> Result:
        """The built-in tool of this name."""
        uri = call.arguments["uri"]
        if problem := _find_problem("A URI", uri):
            raise Failure(Code.INVALID_ARGUMENT, problem)
        # It is cut only at the end, because the answers of several servers may be compared.
        caller = replace(call.caller, parent_id=call.trace.id, shorten=False)
        params = {"uri": uri, "inputResponses": call.trace.call.input_responses}
        answer = await self._read(RESOURCES, params, caller, for_model=True)
        if answer.result.error:
            return answer.result
        blocks = list(map(_as_tool_content, answer.result.content))
        if call.caller.is_agent and call.caller.shorten:  # code gets the resource's text alone
            blocks.insert(0, text_block(heading_of(uri, answer.title)))
        whole = call.masks.result_for_model(Result({"content": blocks}))
        trace = CallTrace(call.trace.call, tool=answer.target)
        return await self._long_results.shorten(trace, whole)

    async def _read(
        self, kind: ListKind, params: Json, caller: Caller, *, for_model: bool
    ) -> ResourceAnswer:
        principal, address = caller.actor.principal, params[kind.address]
        if kind is PROMPTS:
            raw = self._skills.get_prompt(principal, address, as_object(params.get("arguments")))
        else:
            raw = await self._skills.read_file(principal, address, for_model=for_model)
        if raw is None:
            return await self._proxy.read(kind, params, caller)
        self._audit_log.add(Call(caller, address, None, reads_only=True), Result(raw))
        return ResourceAnswer(Result(raw))


def _find_problem(what: str, address: object) -> str | None:
    if not isinstance(address, str):
        return f"{what} must be text, not {type(address).__name__}."
    if not address.strip() or len(address) > MAX_ADDRESS_CHARS:
        return f"{what} must have 1 to {MAX_ADDRESS_CHARS:,} characters."
    if address.encode(errors="replace").decode() != address:
        return f"{what} must be valid Unicode."
    return None


def _as_texts(arguments: Json) -> Json:
    """In MCP, each argument of a prompt is a string."""
    return {
        name: value if isinstance(value, str) else compact_json(value)
        for name, value in arguments.items()
        if value is not None
    }


def _as_tool_content(block: Json) -> Json:
    """A model is shown an image only if it has a block of that type."""
    resource = as_object(block.get("resource"))
    if "blob" in resource and str(resource.get("mimeType")).startswith("image/"):
        return {"type": "image", "data": resource["blob"], "mimeType": resource["mimeType"]}
    return block
