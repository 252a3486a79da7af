"""Skills as MCP prompts, and their files as MCP resources."""

# The SDK's provisional `mcp.extensions` gives the files their URIs. No other module imports it.
# ruff: noqa: TID251

import asyncio
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from trunkline.guard.permissions import Principal
from trunkline.skills.skill_set import Skill, SkillSet
from trunkline.sources.result import text_block
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from mcp.extensions.skills.catalog import SkillCatalog
    from pydantic import BaseModel

log = logging.getLogger(__name__)

SCHEME = "skill://"
_ARGUMENTS = re.compile(r"\$ARGUMENTS(?![\w\[])")
"""Where a skill for Claude Code takes what the user typed after its name."""


class SkillResources:
    """The prompts and files of the skills that each principal may see."""

    def __init__(self, current_skills: Callable[[], SkillSet]) -> None:
        self._current_skills = current_skills
        self._catalogs = WeakKeyDictionary[SkillSet, "dict[str, SkillCatalog]"]()

    @property
    def has_skills(self) -> bool:
        return bool(self._current_skills().skills)

    def prompts(self, principal: Principal) -> list[Json]:
        return [_describe_prompt(skill) for skill in self._current_skills().visible(principal)]

    async def resources(self, principal: Principal) -> list[Json]:
        catalogs = await self.catalogs(principal)
        return [model_to_json(one.resources[uri]) for one in catalogs for uri in one.skills]

    def get_prompt(self, principal: Principal, name: str, arguments: Json) -> Json | None:
        """None unless it is the prompt of a skill that this principal may see."""
        for skill in self._current_skills().visible(principal):
            if skill.prompt == name:
                typed = str(arguments.get("arguments") or "")
                text = typed.join(_ARGUMENTS.split(skill.instructions))
                message = {"role": "user", "content": text_block(text)}
                return {"description": skill.description, "messages": [message]}
        return None

    async def read_file(self, principal: Principal, uri: str, *, for_model: bool) -> Json | None:
        """None unless it is a file of a skill that this principal may see."""
        if uri.startswith(SCHEME):
            for catalog in await self.catalogs(principal, for_model=for_model):
                if uri in catalog.resources:
                    return {"contents": [_contents(catalog, uri)]}
        return None

    async def catalogs(
        self, principal: Principal, *, for_model: bool = False
    ) -> "list[SkillCatalog]":
        """`for_model` leaves out the skills that only a person may choose."""
        skills = self._current_skills()
        visible = [one for one in skills.visible(principal) if not (for_model and one.is_manual)]
        if visible and skills not in self._catalogs:
            self._catalogs[skills] = await asyncio.to_thread(
                _load_catalogs, list(skills.skills.values())
            )
        return [catalog for skill in visible if (catalog := self._catalogs[skills].get(skill.name))]


def _describe_prompt(skill: Skill) -> Json:
    prompt: Json = {"name": skill.prompt, "description": skill.description}
    if _ARGUMENTS.search(skill.instructions):
        prompt["arguments"] = [{"name": "arguments", "description": "What to use the skill on."}]
    return prompt


def _load_catalogs(skills: list[Skill]) -> "dict[str, SkillCatalog]":
    catalogs: dict[str, SkillCatalog] = {}
    for skill in skills:
        try:
            catalogs[skill.name] = _load_catalog(skill)
        except (ValueError, OSError) as error:
            log.warning("the skill %s is offered only as a prompt: %s", skill.name, error)
    return catalogs


def _load_catalog(skill: Skill) -> "SkillCatalog":
    """A skill that breaks the extension's strict rules is served with new front matter."""
    from mcp.extensions.skills.catalog import SkillCatalog, SkillDefinition

    if skill.folder.name == skill.name:
        with suppress(ValueError):
            return SkillCatalog(skill.folder)
    definition = SkillDefinition(
        name=skill.name,
        description=skill.description,
        instructions=skill.instructions,
        files={name: (skill.folder / name).read_bytes() for name in skill.supporting_files()},
        frontmatter={"disable-model-invocation": True} if skill.is_manual else {},
    )
    return SkillCatalog(definition)


def _contents(catalog: "SkillCatalog", uri: str) -> Json:
    from base64 import b64encode
    from urllib.parse import unquote

    content = catalog.files[unquote(uri.removeprefix(SCHEME))]
    body = {"text": content} if isinstance(content, str) else {"blob": b64encode(content).decode()}
    return {"uri": uri, "mimeType": catalog.resources[uri].mime_type, **body}


def model_to_json(model: "BaseModel") -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
