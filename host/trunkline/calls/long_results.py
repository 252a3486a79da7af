"""A result too long for a model is stored, and read in pieces by its handle."""

import asyncio
import secrets
from typing import Any

from trunkline.calls.call import Cleared, Trail
from trunkline.calls.result import Result, text_block
from trunkline.catalog.table import Catalog
from trunkline.guard.masking import Mask
from trunkline.guard.permissions import permit
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure

_AROUND = 200
"""Characters shown on each side of a match in a long line."""


class LongResults:
    def __init__(self, most_chars: int, store: Store, catalog: Catalog, mask: Mask | None) -> None:
        """`mask` is given with `mask_results`."""
        self._most, self._store, self._catalog, self._mask = most_chars, store, catalog, mask

    async def keep(self, principal: str, text: str, tool: str | None = None) -> str:
        """`tool` is the one whose result it is. Reading it then needs the right to use that."""
        handle = f"res_{secrets.token_hex(8)}"
        if self._mask:
            text = await asyncio.to_thread(self._mask.text, text)
        await self._store.write(lambda t: t.results.add(handle, principal, text, tool))
        return handle

    async def shorten(self, trail: Trail, result: Result) -> Result:
        if not trail.call.caller.shorten or result.error or (trail.tool and trail.tool.builtin):
            return result
        text = result.text
        if len(text) <= self._most:
            return result
        try:
            handle = await self.keep(
                trail.call.principal.name, text, trail.tool and trail.tool.name
            )
            rest = f'Read on with read_result(handle="{handle}", offset={self._most}), or grep.'
        except Failure:
            rest = "The rest could not be stored."
        head = f"{text[: self._most]}\n[Cut after {self._most} of {len(text)} characters. {rest}]"
        images = [block for block in result.content if block.get("type") == "image"]
        return Result({"content": [text_block(head), *images]}).with_meta_of(result)

    async def read(self, call: Cleared) -> Result:
        asked, who = call.arguments, call.caller.principal.name
        stored = await self._store.read(lambda t: t.results.get(asked["handle"], who))
        if stored is None:
            said = "There is no such handle, or it has expired. Make the first call again."
            raise Failure(Code.NO_DATA, said)
        text, name = stored
        if name and (tool := self._catalog.tools.get(name) or await self._catalog.find(name)):
            permit(call.caller.principal, tool)
        text = self._catalog.around.secrets.in_results.text(text)  # it may be older than the mask
        offset = int(asked.get("offset", 0))
        limit = min(int(asked.get("limit", self._most)), self._most)
        if pattern := asked.get("grep"):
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
        floor = max(match.start() - _AROUND, 0)
        start = text.rfind("\n", floor, match.start()) + 1 or floor
        ceiling = min(match.end() + _AROUND, start + 4 * _AROUND)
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
