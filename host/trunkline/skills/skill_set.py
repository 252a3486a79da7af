"""The skills of a registry: folders with a SKILL.md, and perhaps a workflow.yaml."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from typing_extensions import TypedDict

from trunkline.catalog.names import plain_name
from trunkline.catalog.workflow_tools import WorkflowDefinition, workflow_tool_name
from trunkline.guard.permissions import Principal
from trunkline.registry.document import Document, format_suggestion
from trunkline.registry.loader import Registry
from trunkline.registry.schema import ServerSettings, Settings
from trunkline.skills.copies import SHIPPED_FOLDER, is_unedited
from trunkline.skills.workflow import Workflow, find_problems, with_lookups_of
from trunkline_common.errors import Code, Failure, TrunklineError, UsageError
from trunkline_common.han import has_han
from trunkline_common.json_values import Json, as_object
from trunkline_common.text import open_text

_MAX_CHARS = 1_000_000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", re.DOTALL)
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,55}")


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

    @property
    def tool(self) -> str:
        return workflow_tool_name(self.name)

    @property
    def is_shipped(self) -> bool:
        return self.folder.parent == SHIPPED_FOLDER

    @cached_property
    def problems(self) -> list[str]:
        """Mistakes in its workflow. Found when first needed, because that loads CEL."""
        if not (self.workflow and self.document):
            return []
        return [self.document.problem(*problem) for problem in find_problems(self.workflow)]

    def as_row(self) -> SkillRow:
        return {
            "name": self.name,
            "description": self.description,
            "tool": self.tool if self.workflow else None,
            "shipped": self.is_shipped,
            "examples": self.workflow.examples if self.workflow else [],
        }

    def read(self, file: str) -> str:
        path = (self.folder / file.replace("\0", "")).resolve()
        hidden = any(part.startswith(".") for part in Path(file).parts)
        if hidden or not path.is_relative_to(self.folder.resolve()) or not path.is_file():
            raise Failure(Code.NO_DATA, f"The skill {self.name} has no file {file[:200]!r}.")
        try:
            return _read_text(path)
        except TrunklineError as error:
            raise Failure(Code.NO_DATA, f"{file} cannot be read as text.") from error


class SkillSet:
    """The skills of a registry. One that cannot be read is in `set_aside`, with the reason."""

    def __init__(self, registry: Registry) -> None:
        self.skills: dict[str, Skill] = {}
        self.set_aside: list[str] = []
        self.watched_files: list[Path] = []
        self._broken: set[str] = set()
        self._add_own(registry)
        if registry.settings.loads_shipped_skills:
            self._add_shipped(registry.settings)

    def _add_own(self, registry: Registry) -> None:
        for index, name in enumerate(registry.settings.skills):
            self.watched_files.append(root := registry.locate(name))
            if not root.is_dir():
                self.set_aside.append(
                    registry.document.problem(("skills", index), f"{root} is not a folder.")
                )
                continue
            for folder in [root, *sorted(path for path in root.iterdir() if path.is_dir())]:
                self.watched_files += [folder / "SKILL.md", folder / "workflow.yaml"]
                try:
                    self._add(folder)
                except TrunklineError as error:
                    self.set_aside.append(str(error))
                    self._broken.add(folder.name)

    def _add_shipped(self, settings: Settings) -> None:
        """The user's own skill of the same name wins, even one that cannot be read."""
        prefixes = tuple(
            plain_name(name if server.prefix is None else server.prefix, "")
            for name, server in settings.servers.items()
            if server.prefix != "" and _may_be_ours(server)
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
        return [one for one in self.skills.values() if not principal.deny_list.match(one.tool)]

    def guides(self, principal: Principal) -> list[Skill]:
        """The visible skills that have no workflow."""
        return [skill for skill in self.visible(principal) if skill.workflow is None]

    def named(self, principal: Principal, name: str) -> Skill:
        visible = {skill.name: skill for skill in self.visible(principal)}
        if skill := visible.get(name.removeprefix(workflow_tool_name(""))):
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

    def _add(self, folder: Path) -> None:
        main, flow = folder / "SKILL.md", folder / "workflow.yaml"
        if not main.is_file():
            if flow.is_file():
                raise UsageError(f"{folder} has a workflow.yaml but no SKILL.md. Add one.")
            return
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
    front, instructions = _read_skill_file(main)
    name = str(front.get("name", ""))
    description = " ".join(str(front.get("description") or "").split())
    if not _NAME.fullmatch(name):
        raise UsageError(f"{main}: `name` must be up to 56 lower-case letters, digits and hyphens.")
    if not 0 < len(description) <= 1024:
        raise UsageError(f"{main}: `description` must have 1 to 1,024 characters.")
    document = Document(flow) if flow.is_file() else None
    workflow = document.validate(Workflow, document.data) if document else None
    needed = str(as_object(front.get("metadata")).get("server", ""))
    return Skill(name, description, instructions, folder, workflow, document, needed)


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


def _read_skill_file(path: Path) -> tuple[Json, str]:
    found = _FRONT_MATTER.match(_read_text(path).replace("\r\n", "\n"))
    if found is None:
        raise UsageError(f"{path} must begin with its name and description between --- lines.")
    try:
        front: Any = yaml.safe_load(found[1])
    except (yaml.YAMLError, RecursionError):
        raise UsageError(
            f"{path}: its front matter is not YAML. Quote text that has a colon."
        ) from None
    return as_object(front), found[2].strip()


def _read_text(path: Path) -> str:
    with open_text(path, None) as stream:
        text = stream.read(_MAX_CHARS + 1)
    if len(text) > _MAX_CHARS:
        raise UsageError(f"{path} has more than {_MAX_CHARS:,} characters.")
    return text
