"""Preferences and conventions that outlast a conversation. Facts that can change are not kept."""

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from trunkline.agent.injection import find_injection
from trunkline.guard.permissions import Actor
from trunkline.guard.policy import CurrentPolicy
from trunkline.registry.redaction import Redactor
from trunkline.sources.credentials import Credentials
from trunkline.store.rows import MemoryRow
from trunkline.store.store import Store
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json, as_array, as_object
from trunkline_common.search import words

if TYPE_CHECKING:
    from trunkline.agent.active_run import ActiveRun

_MAX_CHARS = 500
_MAX_RECALLED, _MAX_RECALLED_CHARS = 20, 2000
_LEARNING_INSTRUCTIONS = """\
From the user's words, note lasting preferences and conventions only: language, format, usual \
project, how they like things done. Never a task, and never a fact that can change, such as a \
status or an amount. Most messages have none.
Reply with JSON alone: {"add": ["..."], "revise": [{"id": "...", "text": "..."}]}
Revise a known memory if the user has changed their mind about it."""
_LIVE_FACT = re.compile(
    r"\b[A-Z][A-Z0-9-]*-[0-9]+\b|\b(?:is|was|are|were|been) (?:now |still |currently )?"
    r"(?:open|closed|resolved|pending|overdue|paid|approved|blocked|down)\b|已(?:关闭|解决|付款|逾期)"
)


class Memories:
    """A person's memories, as they list and edit them."""

    def __init__(self, policy: CurrentPolicy, store: Store, credentials: Credentials) -> None:
        self._policy, self._store, self._credentials = policy, store, credentials

    async def of(self, actor: Actor) -> list[MemoryRow]:
        rows = await self._store.read(lambda t: t.memories.of(actor.person))
        mask = await self._mask_for(actor)
        return [{**row, "text": mask.text(row["text"])} for row in rows]

    async def add(self, actor: Actor, text: str, project: str | None) -> str:
        if not 0 < len(text.strip()) <= _MAX_CHARS:
            raise UsageError(f"A memory must have 1 to {_MAX_CHARS} characters.")
        masked = (await self._mask_for(actor)).text(text.strip())
        return await self._store.write(
            lambda t: t.memories.add(actor.principal.name, actor.person, project, masked, "user")
        )

    async def forget(self, actor: Actor, id_: str) -> None:
        if not await self._store.write(lambda t: t.memories.forget(actor.person, id_)):
            raise Failure(Code.NO_DATA, f"{actor.person} has no memory {id_}.")

    async def _mask_for(self, actor: Actor) -> Redactor:
        with suppress(Failure):  # secrets that cannot be decrypted cannot be looked for
            await self._credentials.of(actor.person)
        masks = self._policy().masks.of(actor.person)
        return masks.for_record if masks.masks_results else masks.all_credentials


async def recall(active: "ActiveRun") -> list[MemoryRow]:
    """The memories for a run: those that share words with the goal first, then the newest."""
    run, store = active.run, active.deps.store
    memories = await store.read(lambda t: t.memories.of(run.person))
    asked = set(words.query_terms(run.goal[:2000]))
    fitting = [memory for memory in memories if memory["project"] in (None, run.options.project)]
    fitting.sort(key=lambda memory: -len(asked.intersection(words.terms(memory["text"]))))
    room, chosen = _MAX_RECALLED_CHARS, list[MemoryRow]()
    for memory in fitting[:_MAX_RECALLED]:
        room -= len(memory["text"])
        if room >= 0:
            chosen.append(memory)
    if chosen:
        await store.write(lambda t: t.memories.touch([memory["id"] for memory in chosen]))
    return sorted(chosen, key=lambda memory: memory["id"])  # a stable order, for a provider's cache


async def learn(active: "ActiveRun") -> None:
    """The helper sees only the user's own text, so no tool's result can add a memory."""
    run, store = active.run, active.deps.store
    known = {memory["id"]: memory for memory in await recall(active)}
    asked = {"known": {id_: memory["text"] for id_, memory in known.items()}, "user": run.goal}
    helper_reply = await active.deps.models.ask_helper(
        _LEARNING_INSTRUCTIONS, json.dumps(asked, ensure_ascii=False), run.usage
    )
    reply, mask = find_json_object(helper_reply), active.deps.masks.for_record
    for change in map(as_object, as_array(reply.get("revise"))[:3]):
        old, text = known.get(str(change.get("id"))), change.get("text")
        if old and _is_lasting(text):
            new = (old["id"], old["version"], mask.text(str(text)), run.id)
            await store.write(lambda t, new=new: t.memories.revise(*new))
    for text in filter(_is_lasting, as_array(reply.get("add"))[:3]):
        added = (run.principal, run.person, run.options.project, mask.text(text), run.id)
        await store.write(lambda t, added=added: t.memories.add(*added))


def find_json_object(helper_reply: str) -> Json:
    """The JSON object in a helper's reply, which may have prose or a code fence around it."""
    try:
        return as_object(json.JSONDecoder().raw_decode(helper_reply, helper_reply.index("{"))[0])
    except (ValueError, RecursionError):
        return {}


def _is_lasting(text: Any) -> bool:
    if not isinstance(text, str) or not 3 < len(text.strip(". ")) <= _MAX_CHARS:
        return False
    return not _LIVE_FACT.search(text) and not find_injection(text)
