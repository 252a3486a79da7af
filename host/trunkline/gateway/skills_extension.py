"""Skills for a gateway's clients: as prompts, and by the skills extension."""

import asyncio
import logging
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from trunkline.calls.call import Call, Caller
from trunkline.guard.permissions import Principal
from trunkline.runtime.runtime import Runtime
from trunkline.skills.skill_set import Skill, SkillSet
from trunkline.sources.result import Result, text_block
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from mcp.extensions.skills.catalog import SkillCatalog
    from pydantic import BaseModel

log = logging.getLogger(__name__)

EXTENSION = {"io.modelcontextprotocol/skills": {"directoryRead": True}}
METHODS = ("skills/list", "skills/get", "resources/directory/read")
SCHEME = "skill://"


class SkillsExtension:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._packed = WeakKeyDictionary[SkillSet, "dict[str, SkillCatalog]"]()

    def prompts(self, who: Principal) -> list[Json]:
        skills = self._runtime.skills.visible(who)
        return [{"name": skill.tool, "description": skill.description} for skill in skills]

    async def resources(self, who: Principal) -> list[Json]:
        packs = await self._packs(who)
        return [_json(pack.resources[uri]) for pack in packs for uri in pack.skills]

    async def read(self, params: Json, caller: Caller) -> Json | None:
        """None if the prompt or resource is no skill's that this caller may see."""
        who, raw, name = caller.actor.principal, None, params.get("uri") or params.get("name")
        for skill in self._runtime.skills.visible(who) if "uri" not in params else []:
            if skill.tool == name:
                message = {"role": "user", "content": text_block(skill.instructions)}
                raw = {"description": skill.description, "messages": [message]}
        for pack in await self._packs(who) if str(name).startswith(SCHEME) else []:
            if name in pack.resources:
                raw = {"contents": [_contents(pack, str(name))]}
        if raw:
            self._runtime.audit_log.add(Call(caller, str(name), None), Result(raw))
        return raw

    async def answer(self, method: str, params: Json, who: Principal) -> Json:
        packs, uri = await self._packs(who), str(params.get("uri"))
        if method == "skills/list":
            return {"skills": [_json(skill) for pack in packs for skill in pack.skills.values()]}
        for pack in packs:
            if method == "skills/get" and uri in pack.skills:
                return {"skill": _json(pack.skills[uri])}
            if method != "skills/get" and uri in pack.directories:
                return {"resources": list(map(_json, pack.directories[uri]))}
        raise Failure(Code.INVALID_ARGUMENT, f"There is no such skill or directory: {uri[:200]}")

    async def _packs(self, who: Principal) -> "list[SkillCatalog]":
        shelf = self._runtime.skills
        visible = shelf.visible(who)
        if visible and shelf not in self._packed:
            self._packed[shelf] = await asyncio.to_thread(_pack, list(shelf.skills.values()))
        return [pack for skill in visible if (pack := self._packed[shelf].get(skill.name))]


def _pack(skills: list[Skill]) -> "dict[str, SkillCatalog]":
    from mcp.extensions.skills.catalog import SkillCatalog

    packs: dict[str, SkillCatalog] = {}
    for skill in skills:
        try:
            packs[skill.name] = SkillCatalog(skill.folder)
        except (ValueError, OSError) as error:
            log.warning("the skill %s is offered only as a prompt: %s", skill.name, error)
    return packs


def _contents(pack: "SkillCatalog", uri: str) -> Json:
    from base64 import b64encode
    from urllib.parse import unquote

    content = pack.files[unquote(uri.removeprefix(SCHEME))]
    body = {"text": content} if isinstance(content, str) else {"blob": b64encode(content).decode()}
    return {"uri": uri, "mimeType": pack.resources[uri].mime_type, **body}


def _json(model: "BaseModel") -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
