"""The registry entry that the arguments of `add` describe."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from trunkline.registry.fields import is_http_url
from trunkline.registry.ide.files import is_valid_text
from trunkline.registry.loader import names_a_python_file
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json

_DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "uvx", "pipx")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER = re.compile(r"(?P<name>[\w.-]+) *[:=] *(?P<value>[^\r\n]*)", re.ASCII)
_LOOKS_LIKE_A_FILE = re.compile(r"\.\.?([/\\].*)?|[^@:]*\.[A-Za-z][A-Za-z0-9]{0,6}")
_KINDS_OF_OPTION = {
    "--env": ("command",),
    "--cwd": ("command",),
    "--header": ("url", "openapi"),
    "--oauth": ("url",),
    "--url": ("openapi",),
}
_KIND_NAMES = {
    "command": "a command",
    "url": "the URL of an MCP server",
    "openapi": "an OpenAPI document",
}
_USAGE = (
    "Say where the tools come from, in one of these ways:\n"
    "  trunkline add NAME URL\n"
    "  trunkline add NAME -- COMMAND...\n"
    "  trunkline add NAME --python FILE\n"
    "  trunkline add NAME --openapi DOCUMENT"
)


@dataclass(frozen=True)
class EntryOptions:
    """What the user typed. No error repeats a value, since it may be a credential."""

    targets: Sequence[str] = ()
    """The arguments between the name and `--`."""
    command: Sequence[str] = ()
    """The words after `--`."""
    python: str | None = None
    openapi: str | None = None
    url: str | None = None
    env: Sequence[str] = field(default=(), repr=False)
    headers: Sequence[str] = field(default=(), repr=False)
    only: Sequence[str] = ()
    cwd: str | None = None
    description: str | None = None
    start_timeout: float | None = None
    trusted: bool | None = None
    oauth: bool = False


def build_entry(options: EntryOptions, registry_folder: Path) -> Json:
    """The user's paths start at the current folder, and the entry's at `registry_folder`."""
    kind, target = _choose_source(options)
    _check_options(options, kind)
    entry: Json = {"description": options.description, kind: target}
    if kind == "command":
        entry["args"] = list(options.command[1:])
        entry["env"] = dict(map(_parse_variable, options.env))
        if options.cwd or _may_use_current_folder(options.command, entry["env"]):
            folder = _rebase(options.cwd or ".", registry_folder)
            entry["cwd"] = None if folder == "." else folder
    elif kind == "python":
        entry["python"] = _locate_python(target, registry_folder)
    elif kind == "openapi":
        entry["openapi"] = target if is_http_url(target) else _rebase(target, registry_folder)
        entry["url"] = options.url
    entry |= {
        "headers": dict(map(_parse_header, options.headers)),
        "oauth": options.oauth or None,
        "trusted": options.trusted,
        "only": list(options.only),
        "start_timeout": options.start_timeout,
    }
    entry = {key: value for key, value in entry.items() if value not in (None, [], {})}
    if not all(map(is_valid_text, _texts_in(entry))):
        raise UsageError("An argument, or the current folder's name, is not UTF-8 text.")
    return entry


def _choose_source(options: EntryOptions) -> tuple[str, str]:
    """The entry's main key, and its value."""
    sources = [(_kind_of(target, options), target) for target in options.targets]
    if options.command:
        is_address = len(options.command) == 1 and is_http_url(options.command[0])
        sources.append(("url" if is_address else "command", options.command[0]))
    if options.python:
        sources.append(("python", options.python))
    if options.openapi:
        sources.append(("openapi", options.openapi))
    if not sources and options.url:
        sources.append(("url", options.url))
    if len(sources) != 1 or not all(sources[0]):
        raise UsageError(_USAGE)
    return sources[0]


def _kind_of(target: str, options: EntryOptions) -> str:
    if is_http_url(target):
        is_document = options.url or _path_of(target).lower().endswith(_DOCUMENT_SUFFIXES)
        return "openapi" if is_document else "url"
    if target.lower().endswith(".py"):
        return "python"
    if target.lower().endswith(_DOCUMENT_SUFFIXES):
        return "openapi"
    if target.startswith("${"):
        return "url"
    raise UsageError(
        f"A URL starts with http:// or https://, and a command follows `--`.\n{_USAGE}"
    )


def _check_options(options: EntryOptions, kind: str) -> None:
    has_other_source = options.targets or options.command or options.python or options.openapi
    given = {
        "--env": options.env,
        "--cwd": options.cwd,
        "--header": options.headers,
        "--oauth": options.oauth,
        "--url": options.url and has_other_source,
    }
    for flag, kinds in _KINDS_OF_OPTION.items():
        if given[flag] and kind not in kinds:
            raise UsageError(
                f"{flag} goes with {' or '.join(map(_KIND_NAMES.__getitem__, kinds))}."
            )
    if options.url and not (is_http_url(options.url) or options.url.startswith("${")):
        raise UsageError("--url must start with http:// or https://.")


def _parse_variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not _VARIABLE_NAME.fullmatch(name):
        raise UsageError("Write --env as NAME=VALUE, or as NAME to pass on your own variable.")
    return name, value if equals else f"${{{name}}}"


def _parse_header(text: str) -> tuple[str, str]:
    found = _HEADER.fullmatch(text.strip())
    if not found or not found["value"].isascii():
        raise UsageError("Write --header as 'NAME: VALUE', in ASCII and on one line.")
    return found["name"], found["value"]


def _may_use_current_folder(command: Sequence[str], env: dict[str, str]) -> bool:
    """Any word may be a relative path, or a module or project that is found from this folder.

    So it is false only for the usual commands that have none. Those outlive the folder.
    """
    program, *args = command
    words = [arg.partition("=")[2] if arg.startswith("-") else arg for arg in args]
    words = [word for word in words if word and not _starts_elsewhere(word)]
    if Path(program).name != program and not _starts_elsewhere(program):
        return True
    if words and Path(program).stem not in _PACKAGE_RUNNERS:
        return True
    values = [value for value in env.values() if value and not _starts_elsewhere(value)]
    return any(map(_looks_like_a_path, [*words, *values]))


def _looks_like_a_path(word: str) -> bool:
    first_part = re.split(r"[/\\]", word)[0]
    return bool(_LOOKS_LIKE_A_FILE.fullmatch(word)) or os.path.lexists(first_part)


def _starts_elsewhere(word: str) -> bool:
    return Path(word).is_absolute() or word.startswith(("~", "${")) or is_http_url(word)


def _locate_python(target: str, registry_folder: Path) -> str:
    """A module in the current folder is named by its file, so that the host finds it elsewhere."""
    if not names_a_python_file(target):
        file = f"{target.replace('.', '/')}.py"
        if not os.path.isfile(file) or _rebase(".", registry_folder) == ".":  # noqa: PTH113
            return target
        target = file
    path = _rebase(target, registry_folder)
    return path if names_a_python_file(path) else f"./{path}"


def _rebase(text: str, registry_folder: Path) -> str:
    """A path inside the registry's folder stays relative, so that the folder can be moved."""
    if text.startswith(("~", "${")) or Path(text).is_absolute():
        return text
    path, base = Path(text).absolute(), registry_folder.resolve()
    if ".." in path.parts:
        path = (path.parent.resolve() / path.name) if path.name != ".." else path.resolve()
    if path.is_relative_to(base):
        return path.relative_to(base).as_posix()
    return str(path)


def _path_of(url: str) -> str:
    try:
        return urlsplit(url).path
    except ValueError:
        raise UsageError("The URL is not valid.") from None


def _texts_in(entry: Json) -> list[str]:
    lists = [*entry.get("args", []), *entry.get("only", []), *entry.get("env", {}).values()]
    return [*lists, *(value for value in entry.values() if isinstance(value, str))]
