"""A result too long for a model is stored, and read in pieces by its handle."""

import asyncio
import secrets
from typing import Any

from trunkline.calls.call import AuthorizedCall, CallTrace
from trunkline.calls.resolver import check_may_see_result
from trunkline.catalog.personal_catalog import Catalogs
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.sources.result import Result, text_block
from trunkline.store.locks import NO_LOCKS
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure

_CONTEXT_CHARS = 200
"""Characters shown on each side of a match in a long line."""


class LongResults:
    """Storing a long text under a handle, and the tool that reads it back in pieces."""

    def __init__(self, policy: CurrentPolicy, store: Store, catalogs: Catalogs) -> None:
        self._policy, self._store, self._catalogs = policy, store, catalogs

    async def keep(self, actor: Actor, text: str, *tools: str) -> str:
        """`tools` are those whose results it holds. Reading it needs the right to use them."""
        handle, masks = f"res_{secrets.token_hex(8)}", self._policy().masks.of(actor.person)
        if masks.masks_results:
            text = await asyncio.to_thread(masks.for_record.text, text)
        names = "\n".join(tools) or None
        await self._store.write(
            lambda t: t.results.add(handle, actor.person, text, names), NO_LOCKS
        )
        return handle

    async def shorten(self, trace: CallTrace, result: Result) -> Result:
        tool = trace.tool
        is_short = tool is not None and tool.is_builtin and not tool.runs_code
        if not trace.call.caller.shorten or result.error or is_short:
            return result
        text, max_chars = result.text, self._policy().settings.limits.result_chars
        if len(text) <= max_chars:
            return result
        if result.data is not None:  # the short result has no structured part
            text = (await asyncio.to_thread(result.with_data_in_content)).text
        try:
            tools = [tool.name, *sorted(trace.inner_tools)] if tool else []
            handle = await self.keep(trace.call.actor, text, *tools)
            rest = f'Read on with read_result(handle="{handle}", offset={max_chars}), or grep.'
        except Failure:
            rest = "The rest could not be stored."
        head = f"{text[:max_chars]}\n[Cut after {max_chars} of {len(text)} characters. {rest}]"
        images = [block for block in result.content if block.get("type") == "image"]
        return Result({"content": [text_block(head), *images]}).with_meta_of(result)

    async def read_result(self, call: AuthorizedCall) -> Result:
        """The built-in tool of this name."""
        arguments, max_chars = call.arguments, call.policy.settings.limits.result_chars
        stored = await self._store.read(
            lambda t: t.results.get(arguments["handle"], call.actor.person)
        )
        if stored is None:
            message = "There is no such handle, or it has expired. Make the first call again."
            if not arguments["handle"].startswith("res_"):
                message = (
                    "That is no handle. This tool reads no files or records: find one that does."
                )
            raise Failure(Code.NO_DATA, message)
        catalog = self._catalogs.known(call.actor.person)
        tool_names = (stored.tool or "").splitlines()
        for name in tool_names:
            await check_may_see_result(catalog, call.actor, name)
        call.trace.inner_tools.update(tool_names)
        text = call.masks.credentials.text(stored.text)  # it may be older than the mask
        offset = int(arguments.get("offset", 0))
        limit = min(int(arguments.get("limit", max_chars)), max_chars)
        if pattern := arguments.get("grep"):
            page = await asyncio.to_thread(_matches, text, pattern, offset, limit)
        else:
            page = text[offset : offset + limit] or f"[The result ends at {len(text)}.]"
            if offset + limit < len(text):
                page += f"\n[Goes on at offset={offset + limit}, of {len(text)}.]"
        return Result({"content": [text_block(page)]})


def _matches(text: str, pattern: str, offset: int, limit: int) -> str:
    """The line of each match, or its surroundings in a long line, after its offset."""
    lines: list[str] = []
    shown_to, room = -1, limit
    for match in _compile(pattern).finditer(text, min(offset, len(text))):
        if match.start() <= shown_to:
            continue
        floor = max(match.start() - _CONTEXT_CHARS, 0)
        start = text.rfind("\n", floor, match.start()) + 1 or floor
        ceiling = min(match.end() + _CONTEXT_CHARS, start + 4 * _CONTEXT_CHARS)
        end = text.find("\n", match.start(), ceiling)
        shown_to = ceiling - 1 if end < 0 else end
        line = f"{start}: {text[start : ceiling if end < 0 else end]}"
        room -= len(line) + 1
        if room < 0 and lines:
            return "\n".join([*lines, f"[More matches from offset={start}.]"])
        lines.append(line)
    return "\n".join(lines) or "[Nothing matches.]"


def _compile(pattern: str) -> Any:
    import re2

    engine: Any = re2
    options = engine.Options()
    options.case_sensitive, options.log_errors = False, False
    try:
        return engine.compile(f"(?m){pattern}", options)
    except engine.error:
        return engine.compile(engine.escape(pattern), options)
