"""MCP's skills extension, for a gateway's clients."""

from trunkline.guard.permissions import Principal
from trunkline.skills.skill_resources import SkillResources, model_to_json
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json

_CAPABILITY = {"io.modelcontextprotocol/skills": {"directoryRead": True}}
METHODS = ("skills/list", "skills/get", "resources/directory/read")


class SkillsExtension:
    """Serves the skills by the methods of MCP's skills extension."""

    def __init__(self, skills: SkillResources) -> None:
        self._skills = skills

    def capabilities(self) -> Json:
        """What to add to the gateway's capabilities."""
        return {"extensions": _CAPABILITY} if self._skills.has_skills else {}

    async def handle(self, method: str, params: Json, principal: Principal) -> Json:
        catalogs, uri = await self._skills.catalogs(principal), str(params.get("uri"))
        if method == "skills/list":
            return {
                "skills": [
                    model_to_json(skill)
                    for catalog in catalogs
                    for skill in catalog.skills.values()
                ]
            }
        for catalog in catalogs:
            if method == "skills/get" and uri in catalog.skills:
                return {"skill": model_to_json(catalog.skills[uri])}
            if method != "skills/get" and uri in catalog.directories:
                return {"resources": list(map(model_to_json, catalog.directories[uri]))}
        raise Failure(Code.INVALID_ARGUMENT, f"There is no such skill or directory: {uri[:200]}")
