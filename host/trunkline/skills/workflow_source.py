"""The tools that skills give. Listing them does not import the code that runs a workflow."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from trunkline.calls.call import AuthorizedCall
from trunkline.calls.internal_sources import InternalSource
from trunkline.catalog.workflow_tools import SKILLS_SOURCE, WorkflowDefinition
from trunkline.registry.source_settings import SourceSettings
from trunkline.skills.skill_set import SkillSet
from trunkline.sources.result import Result, text_block
from trunkline.sources.source import SharedState


class WorkflowSource(InternalSource):
    """The source of the tools `skills__<name>`."""

    def __init__(
        self,
        shared: SharedState,
        workflows: Sequence[WorkflowDefinition],
        run: Callable[[AuthorizedCall], Awaitable[Result]],
    ) -> None:
        definitions = [one.definition for one in workflows]
        super().__init__(SKILLS_SOURCE, SourceSettings(), shared, definitions)
        self._run_workflow = run

    async def call(self, request: AuthorizedCall) -> Result:
        return await self._run_workflow(request)


async def load_skill(skills: SkillSet, call: AuthorizedCall) -> Result:
    """The built-in tool of this name."""
    skill = skills.named(call.actor.principal, call.arguments["name"])
    file = call.arguments.get("file")
    text = await asyncio.to_thread(skill.read, file) if file else skill.instructions
    return Result({"content": [text_block(text)]})
