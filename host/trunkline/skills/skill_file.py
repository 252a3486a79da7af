"""Reads a SKILL.md as leniently as the clients that skills are written for.

Every value is read as text, so none can be a wrong date or number.
"""

import re
import textwrap
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_object, is_object
from trunkline_common.text import open_text
from trunkline_common.yaml_values import parse_yaml

FILE_NAMES = ("SKILL.md", "skill.md")
_MAX_CHARS = 1_000_000
_MAX_FRONT_MATTER_CHARS = 65_536
_MAX_NAME_CHARS, _MAX_DESCRIPTION_CHARS = 64, 1024
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"^([A-Za-z_][\w-]*)[ \t]*:(?!//)", re.MULTILINE)
_QUOTED = re.compile(r"([\"'])(.*)\1|[|>][-+]?\s(.*)", re.DOTALL)
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


@dataclass(frozen=True)
class SkillFile:
    """The content of a SKILL.md."""

    name: str
    description: str
    instructions: str
    server: str
    """Its `metadata.server`."""
    is_manual: bool
    """True if only a person may choose it, and not a model."""
    warning: str | None


def read_skill_file(path: Path) -> SkillFile:
    """Raises a TrunklineError that names the file and the cause."""
    front, instructions = _split(path)
    name = _as_name(_text(front, "name")) or _as_name(path.parent.name)
    if not name:
        raise UsageError(f"{path}: `name` must have a letter or a digit.")
    description, warning = _text(front, "description"), None
    if not description:
        description = _first_paragraph(instructions)
        warning = f"{path} has no `description`, so its first paragraph is used."
    if not description:
        raise UsageError(f"{path} has no `description` and no instructions.")
    description = f"{description} {_text(front, 'when_to_use')}".strip()
    if len(description) > _MAX_DESCRIPTION_CHARS:
        description = description[: _MAX_DESCRIPTION_CHARS - 1] + "…"
    is_manual = _text(front, "disable-model-invocation").lower() in _TRUE
    server = _text(as_object(front.get("metadata")), "server")
    is_manual = is_manual or _is_manual_in_codex(path.parent)
    return SkillFile(name, description, instructions, server, is_manual, warning)


def read_text(path: Path) -> str:
    with open_text(path, _plain_utf8(path)) as stream:
        text = stream.read(_MAX_CHARS + 1)
    if len(text) > _MAX_CHARS:
        raise UsageError(f"{path} has more than {_MAX_CHARS:,} characters.")
    return text


def _plain_utf8(path: Path) -> str | None:
    """The usual case, for which the detector of encodings need not be loaded."""
    with suppress(OSError, UnicodeError), path.open("rb") as file:
        if "\0" not in file.read(4 * _MAX_CHARS).decode():
            return "utf-8"
    return None


def codex_settings_path(folder: Path) -> Path:
    return folder / "agents" / "openai.yaml"


def _split(path: Path) -> tuple[Json, str]:
    """The front matter, which may be absent, and the instructions."""
    text = re.sub(r"\r+\n?", "\n", read_text(path))
    if not (opening := _OPENING.match(text)):
        return {}, text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise UsageError(f"{path}: its front matter has no closing --- line.")
    front = text[opening.end() : closing.start()]
    if len(front) > _MAX_FRONT_MATTER_CHARS:
        raise UsageError(
            f"{path}: its front matter is over {_MAX_FRONT_MATTER_CHARS:,} characters."
        )
    return _parse_front_matter(textwrap.dedent(front)), text[closing.end() :].strip()


def _parse_front_matter(text: str) -> Json:
    """A value that is not YAML, such as text with a colon in it, is taken as it is written."""
    front = _parse_mapping(text)
    if front and isinstance(front.get("description", ""), str):
        return front
    _, *parts = _KEY.split(text)
    front.clear()
    for key, written in zip(parts[::2], parts[1::2], strict=True):
        value = _parse_mapping(f"{key}: {written}").get(key)
        if value is None or (key == "description" and not isinstance(value, str)):
            quoted = _QUOTED.fullmatch(written.strip())
            value = (quoted[2] or quoted[3]) if quoted else written
        front[key] = value
    return front


def _parse_mapping(text: str) -> Json:
    """Empty if the text is not a mapping."""
    try:
        data = parse_yaml(text, only_text=True)
    except yaml.YAMLError:
        return {}
    return data if is_object(data) else {}


def _text(front: Json, key: str) -> str:
    value = front.get(key)
    if not isinstance(value, str) or value in ("null", "~"):
        return ""
    return " ".join(value.split())


def _as_name(written: str) -> str:
    """`PDF Forms` becomes `pdf-forms`."""
    lower = unicodedata.normalize("NFKC", written).lower()
    if re.fullmatch(r"[^\W_][\w-]*", lower):
        return lower[:_MAX_NAME_CHARS]
    return "-".join(re.findall(r"[^\W_]+", lower))[:_MAX_NAME_CHARS]


def _first_paragraph(instructions: str) -> str:
    """A heading is used only if there is nothing else."""
    without_headings = re.sub(r"^#+ .*", "", instructions, flags=re.MULTILINE).strip()
    paragraph = (without_headings or instructions.lstrip("# ")).partition("\n\n")[0]
    return " ".join(paragraph.split())


def _is_manual_in_codex(folder: Path) -> bool:
    if not (path := codex_settings_path(folder)).is_file():
        return False
    policy = as_object(_parse_front_matter(read_text(path)).get("policy"))
    return _text(policy, "allow_implicit_invocation").lower() in _FALSE
