"""The skills of a registry: folders with a SKILL.md, and perhaps a workflow.yaml."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from typing_extensions import TypedDict

from trunkline.catalog.names import plain_name
from trunkline.catalog.workflow_tools import SKILLS_SOURCE, WorkflowDefinition, workflow_tool_name
from trunkline.guard.permissions import Principal
from trunkline.registry.document import Document, format_suggestion
from trunkline.registry.loader import Registry
from trunkline.registry.schema import Settings
from trunkline.registry.source_settings import ServerSettings
from trunkline.skills.copies import SHIPPED_FOLDER, is_unedited
from trunkline.skills.discovery import find_skill_folders
from trunkline.skills.renamed_tools import find_new_names, with_new_names
from trunkline.skills.skill_file import FILE_NAMES, codex_settings_path, read_skill_file, read_text
from trunkline.skills.workflow import Workflow, find_problems, with_lookups_of
from trunkline_common.errors import Code, Failure, TrunklineError, UsageError
from trunkline_common.han import has_han


class SkillRow(TypedDict):
    """A skill in a list of skills."""

    name: str
    description: str
    tool: str | None
    """None for a skill that is only guidance."""
    shipped: bool
    """Whether it is loaded from the package."""
    examples: list[str]


@dataclass(frozen=True)
class Skill:
    """A skill's folder as it was loaded. Without a workflow, it is only guidance for a model."""

    name: str
    description: str
    instructions: str
    folder: Path
    workflow: Workflow | None
    document: Document | None
    server: str
    """The `metadata.server` of its SKILL.md. A shipped guide is loaded only with this server."""
    is_manual: bool = False
    """True if only a person may choose it. A model is not told of it, and cannot load it."""
    warning: str | None = None

    @property
    def prompt(self) -> str:
        return plain_name(SKILLS_SOURCE, self.name)

    @property
    def tool(self) -> str:
        return workflow_tool_name(self.name)

    @property
    def is_shipped(self) -> bool:
        return self.folder.parent == SHIPPED_FOLDER

    @cached_property
    def problems(self) -> list[str]:
        """Its mistakes. Those in a workflow keep it from running, and finding them loads CEL."""
        if not (self.workflow and self.document):
            return [self.warning] if self.warning else []
        return [self.document.problem(*problem) for problem in find_problems(self.workflow)]

    def as_row(self) -> SkillRow:
        return {
            "name": self.name,
            "description": self.description,
            "tool": self.tool if self.workflow else None,
            "shipped": self.is_shipped,
            "examples": self.workflow.examples if self.workflow else [],
        }

    def supporting_files(self) -> list[str]:
        """The relative paths of the files that `read` allows, besides its SKILL.md."""
        names = (path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*"))
        return [name for name in names if name not in FILE_NAMES and self._locate(name)]

    def _locate(self, file: str) -> Path | None:
        """None for a hidden file, and for a link that leads out of the folder."""
        path = Path(os.path.realpath(self.folder / file.replace("\0", "")))
        is_hidden = any(part.startswith(".") for part in Path(file).parts)
        is_inside = path.is_relative_to(self.folder.resolve())
        return path if is_inside and not is_hidden and os.path.isfile(path) else None  # noqa: PTH113

    def read(self, file: str) -> str:
        if not (path := self._locate(file)):
            raise Failure(Code.NO_DATA, f"The skill {self.name} has no file {file[:200]!r}.")
        try:
            return read_text(path)
        except TrunklineError as error:
            raise Failure(Code.NO_DATA, f"{file} cannot be read as text.") from error


class SkillSet:
    """The skills of a registry. One that cannot be read is in `set_aside`, with the reason."""

    def __init__(self, registry: Registry) -> None:
        self.skills: dict[str, Skill] = {}
        self.set_aside: list[str] = []
        self.watched_files: list[Path] = []
        self._broken: set[str] = set()
        self._real_folders: set[str] = set()
        self._add_own(registry)
        if registry.settings.loads_shipped_skills:
            self._add_shipped(registry.settings)
        if new_names := find_new_names(registry.settings):
            for name, skill in self.skills.items():
                if flow := skill.workflow:
                    self.skills[name] = replace(skill, workflow=with_new_names(flow, new_names))

    def _add_own(self, registry: Registry) -> None:
        for index, name in enumerate(registry.settings.skills):
            root = registry.path.parent / os.path.expanduser(name)  # noqa: PTH111
            self.watched_files.append(root)
            if not os.path.isdir(root):  # noqa: PTH112 (Path's can raise)
                self.set_aside.append(
                    registry.document.problem(("skills", index), f"{root} is not a folder.")
                )
                continue
            found = find_skill_folders(root)
            self.set_aside += found.problems
            self.watched_files += found.others
            for folder in found.skills:
                self._try_to_add(folder)

    def _try_to_add(self, folder: Path) -> None:
        if (real := os.path.realpath(folder)) in self._real_folders:
            return  # clients share a skill through links
        self._real_folders.add(real)
        names = (name for name in FILE_NAMES if os.path.isfile(folder / name))  # noqa: PTH113
        main, flow = folder / next(names, FILE_NAMES[0]), folder / "workflow.yaml"
        self.watched_files += [main, flow, codex_settings_path(folder)]
        try:
            self._add(folder, main, flow)
        except (TrunklineError, OSError) as error:
            self.set_aside.append(str(error))
            self._broken.add(folder.name)

    def _add_shipped(self, settings: Settings) -> None:
        """The user's own skill of the same name wins, even one that cannot be read."""
        prefixes = tuple(
            plain_name(server.prefix_for(name), "")
            for name, server in settings.mcp_servers.items()
            if server.enabled and server.prefix != "" and _may_be_ours(server)
        )
        for folder in sorted(SHIPPED_FOLDER.iterdir()):
            is_taken = folder.name in self.skills or folder.name in self._broken
            if folder.is_dir() and not is_taken:
                skill = _load_skill(folder, folder / "SKILL.md", folder / "workflow.yaml")
                if _has_its_servers(skill, prefixes):
                    self.skills[skill.name] = skill

    def visible(self, principal: Principal) -> list[Skill]:
        """A workflow needs its tool's own scope as well."""
        if not principal.has("skills:read"):
            return []
        skills = self.skills.values()
        return [one for one in skills if not principal.why_name_excluded(one.tool, one.prompt)]

    def guides(self, principal: Principal) -> list[Skill]:
        """The visible skills that have no workflow, and that a model may choose."""
        return [one for one in self.visible(principal) if not (one.workflow or one.is_manual)]

    def named(self, principal: Principal, name: str) -> Skill:
        """The skill that a model asks for, by its own name or by that of its tool."""
        visible = {one.name: one for one in self.visible(principal) if not one.is_manual}
        for skill in visible.values():
            if name in (skill.name, skill.prompt, skill.tool):
                return skill
        advice = format_suggestion(name, visible) if visible else ""
        raise Failure(Code.NO_DATA, f"There is no skill {name[:100]!r}. {advice}".strip())

    def workflow_definitions(self) -> list[WorkflowDefinition]:
        return [
            WorkflowDefinition(
                {
                    "name": skill.name,
                    "description": skill.description,
                    "inputSchema": flow.input_schema,
                },
                required_tools=flow.tools(optional=False),
                optional_tools=flow.tools(optional=True),
                has_sub_agent=any(step.goal for step in flow.steps),
                keywords=(*flow.keywords, *_first_in_each_language(flow.examples)),
            )
            for skill in self.skills.values()
            if (flow := skill.workflow)
        ]

    def _add(self, folder: Path, main: Path, flow: Path) -> None:
        if not main.is_file():
            raise UsageError(f"{folder} has a workflow.yaml but no SKILL.md. Add one.")
        shipped = SHIPPED_FOLDER / folder.name
        if shipped.is_dir():
            is_flow_unedited = is_unedited(folder.name, flow) or not flow.is_file()
            if is_flow_unedited and is_unedited(folder.name, main):
                return
            if is_flow_unedited and flow.is_file():
                flow = shipped / "workflow.yaml"
        skill = _load_skill(folder, main, flow)
        if skill.workflow and (shipped / "workflow.yaml").is_file() and flow.parent != shipped:
            original = Document(shipped / "workflow.yaml")
            base = original.validate(Workflow, original.data)
            skill = replace(skill, workflow=with_lookups_of(skill.workflow, base))
        if other := self.skills.get(skill.name):
            raise UsageError(f"{main}: {other.folder} already has the name {skill.name}.")
        self.skills[skill.name] = skill


def _first_in_each_language(examples: list[str]) -> list[str]:
    """With all of its examples, a skill would outrank the plain tools in every search."""
    chinese = [one for one in examples if has_han(one)]
    return [*[one for one in examples if one not in chinese][:2], *chinese[:2]]


def _load_skill(folder: Path, main: Path, flow: Path) -> Skill:
    file = read_skill_file(main)
    document = Document(flow) if flow.is_file() else None
    return Skill(
        name=file.name,
        description=file.description,
        instructions=file.instructions,
        folder=folder,
        workflow=document.validate(Workflow, document.data) if document else None,
        document=document,
        server=file.server,
        is_manual=file.is_manual and document is None,
        warning=file.warning,
    )


def _may_be_ours(server: ServerSettings) -> bool:
    """Another program that the registry calls `files` does not have our tools."""
    return server.command is None or "trunkline" in " ".join([server.command, *server.args])


def _has_its_servers(skill: Skill, prefixes: tuple[str, ...]) -> bool:
    """A workflow needs those of its required steps, or one server if all steps are optional."""
    if skill.workflow is None:
        return plain_name(skill.server, "") in prefixes
    if required := skill.workflow.tools(optional=False):
        return all(tool.startswith(prefixes) for tool in required)
    return any(tool.startswith(prefixes) for tool in skill.workflow.tools(optional=True))
