"""The skills of a registry: folders with a SKILL.md, and perhaps a workflow.yaml."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from trunkline.catalog.workflow_tools import WorkflowDefinition, workflow_tool_name
from trunkline.guard.permissions import Principal
from trunkline.registry.document import Document, KeyPath, format_suggestion
from trunkline.registry.loader import Registry
from trunkline.registry.schema import Seconds, Section, StringList
from trunkline.skills.reports import ReportSection
from trunkline.skills.steps import Step, find_bad_references, find_step_problems
from trunkline_common.errors import Code, Failure, TrunklineError, UsageError
from trunkline_common.json_values import Json, as_object, is_array, is_object
from trunkline_common.text import open_text

_MAX_CHARS = 1_000_000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", re.DOTALL)
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,55}")
_LANGUAGE_INPUT = {"type": "string", "enum": ["en", "zh"], "description": "Of the report."}

EntityKind = Literal["name", "error", "key", "amount", "date", "text"]


def _as_sections(value: object) -> object:
    """Plain text, or text by language, is short for a section that has only `text`."""
    given = value if is_array(value) else [value]
    keys = ReportSection.model_fields.keys()
    return [one if is_object(one) and keys & one.keys() else {"text": one} for one in given]


class Workflow(Section):
    """The content of a workflow.yaml: steps that code runs, and a report on their results."""

    inputs: dict[str, Json] = {}
    """A JSON Schema for each. One with a `default` may be left out."""
    examples: StringList = []
    """Requests that mean this skill, with {name} in place of each input."""
    domain: str | None = None
    """A name for related skills. They share their words when a request is matched."""
    keywords: StringList = []
    """What it is about. They decide between skills that both fit, and help tool search."""
    cues: StringList = []
    """Words that together mean this skill, as `fix|solve + before|last time`."""
    entities: dict[str, EntityKind] = {}
    """What kind of thing an input is, where its schema does not say."""
    needs_one_of: StringList = []
    """Inputs with a default, of which `ask` must have at least one."""
    deadline: Seconds | None = None
    steps: Annotated[list[Step], Field(min_length=1)]
    report: Annotated[list[ReportSection], BeforeValidator(_as_sections)] = []

    @property
    def input_schema(self) -> Json:
        needed = [name for name, schema in self.inputs.items() if "default" not in schema]
        bilingual = any(is_object(one) for section in self.report for one in section.texts)
        properties = self.inputs | ({"language": _LANGUAGE_INPUT} if bilingual else {})
        return {
            "type": "object",
            "properties": properties,
            "required": needed,
            "additionalProperties": False,
        }


class SkillRow(TypedDict):
    """A skill in a list of skills."""

    name: str
    description: str
    tool: str | None
    """None for a skill that is only guidance."""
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

    @property
    def tool(self) -> str:
        return workflow_tool_name(self.name)

    @cached_property
    def problems(self) -> list[str]:
        """Mistakes in its workflow. Found when first needed, because that loads CEL."""
        if not (self.workflow and self.document):
            return []
        return [self.document.problem(*problem) for problem in _find_problems(self.workflow)]

    def as_row(self) -> SkillRow:
        return {
            "name": self.name,
            "description": self.description,
            "tool": self.tool if self.workflow else None,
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
                required_tools=tuple(s.tool for s in flow.steps if s.tool and not s.optional),
                optional_tools=tuple(s.tool for s in flow.steps if s.tool and s.optional),
                has_sub_agent=any(step.goal for step in flow.steps),
                keywords=(*flow.keywords, *flow.examples[:20]),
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
        front, instructions = _read_skill_file(main)
        name, description = (
            str(front.get("name", "")),
            " ".join(str(front.get("description") or "").split()),
        )
        if not _NAME.fullmatch(name):
            raise UsageError(
                f"{main}: `name` must be up to 56 lower-case letters, digits and hyphens."
            )
        if not 0 < len(description) <= 1024:
            raise UsageError(f"{main}: `description` must have 1 to 1,024 characters.")
        if name in self.skills:
            raise UsageError(f"{main}: {self.skills[name].folder} already has the name {name}.")
        document = Document(flow) if flow.is_file() else None
        workflow = document.validate(Workflow, document.data) if document else None
        self.skills[name] = Skill(name, description, instructions, folder, workflow, document)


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


def _find_problems(workflow: Workflow) -> Iterator[tuple[KeyPath, str]]:
    yield from (
        (("steps", index), f"{message}.")
        for index, message in find_step_problems(workflow.steps, workflow.inputs)
    )
    ids = [step.id for step in workflow.steps]
    names = ["item"]
    for index, section in enumerate(workflow.report):
        names += section.let
        try:
            wrong = list(find_bad_references(section.expressions(), ids, workflow.inputs, *names))
        except ValueError as error:
            wrong = [f"an expression does not compile: {error}"]
        yield from ((("report", index), f"{message}.") for message in wrong)
    for key, texts in (("examples", workflow.examples), ("cues", workflow.cues)):
        for index, text in enumerate(texts):
            for name in set(re.findall(r"\{(\w+)\}", text)).difference(workflow.inputs):
                yield (key, index), f"there is no input {name}."
    for name in workflow.entities.keys() - workflow.inputs.keys():
        yield ("entities", name), f"there is no input {name}."
    for name in set(workflow.needs_one_of).difference(workflow.inputs):
        yield ("needs_one_of",), f"there is no input {name}."
