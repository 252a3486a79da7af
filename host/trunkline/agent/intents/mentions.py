"""Asking servers which of their own names, keys and values a request holds."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from trunkline.agent.active_run import LOOKUP_CALL_ID, ActiveRun
from trunkline.agent.intents.rare_words import find_rare_words
from trunkline.calls.call import Call
from trunkline_common.server_kit.mentions import MAX_MENTIONS, Mention, Mentions


@dataclass
class LookupResults:
    """The mentions in one text, by lookup tool. A tool that gave no answer is absent."""

    by_tool: dict[str, list[Mention]] = field(default_factory=dict[str, list[Mention]])
    rare_words: set[str] = field(default_factory=set[str])
    """The mentions, in small letters, that are one word and no ordinary word of English."""

    @property
    def mentions(self) -> list[Mention]:
        return [mention for found in self.by_tool.values() for mention in found]


async def look_up(active: ActiveRun, tools: Collection[str], text: str) -> LookupResults:
    """Each lookup is a call of the run's, which is guarded and recorded like any other."""
    found = await asyncio.gather(*(_call(active, tool, text) for tool in tools))
    answers = zip(tools, found, strict=True)
    results = LookupResults({tool: mentions for tool, mentions in answers if mentions is not None})
    if words := {text[one.start : one.end] for one in results.mentions}:
        results.rare_words = await asyncio.to_thread(find_rare_words, active.deps.registry, words)
    return results


async def _call(active: ActiveRun, name: str, text: str) -> list[Mention] | None:
    """The user did not ask for it, so it never writes and never makes anyone approve it."""
    catalog = active.deps.catalog
    tool = await catalog.find(name)
    if tool is None:
        is_down = any(source.error for source in catalog.possible_owners(name))
        return _warn(active, name) if is_down else None
    if not active.actor.may_use(tool):
        return None
    if tool.is_write or active.deps.policy().needs_approval(tool, by_agent=True):
        return _warn(active, name)
    caller = replace(active.caller(None, shorten=False), approve=None)
    call = Call(caller, name, {"text": text}, LOOKUP_CALL_ID, reads_only=True)
    result = await active.deps.pipeline.run(call)
    try:
        mentions = Mentions.model_validate(result.data).mentions
    except ValidationError:
        return _warn(active, name)
    return [one for one in mentions[:MAX_MENTIONS] if 0 <= one.start < one.end <= len(text)]


def _warn(active: ActiveRun, tool: str) -> None:
    warning = f"{tool} could not be asked, so a name in the request may have been missed."
    if active.is_chinese:
        warning = f"无法调用 {tool}，请求中的名称可能未被识别。"
    active.warn("lookup_failed", warning)
