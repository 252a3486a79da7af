"""Regular expressions and globs, both on RE2, whose time is linear in the text."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import re2

from trunkline_common.errors import Code, Failure
from trunkline_files.names import fold_name

Matcher = Callable[[str], bool]

_GLOB_PART = re.compile(r"(?<![^/{,])\*\*(?:/|$)|/\*\*$|\[[!^]?+.[^\]]*\]|\\.|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "/**": "/.*", "*": "[^/]*", "?": "[^/]"}


class RegexMatch(Protocol):
    """The part of RE2's match object that we use."""

    def start(self) -> int: ...


class Regex(Protocol):
    """The part of RE2's compiled pattern that we use."""

    def search(self, text: bytes, pos: int = 0) -> RegexMatch | None: ...


def compile_regex(pattern: str, ignore_case: bool = False, field: str = "pattern") -> Regex:
    """Compile a pattern that matches within one line of UTF-8. `^` and `$` are its ends."""
    library = cast(Any, re2)
    options = library.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, True
    options.case_sensitive = not ignore_case
    try:
        return library.compile(f"(?m){pattern}".encode(), options)
    except library.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        message = f"{field}: {reason}. Escape special characters; there is no look-around."
        raise Failure(Code.INVALID_ARGUMENT, message) from None


def compile_glob(glob: str, field: str) -> Matcher:
    """Compile a glob for relative paths. `**` crosses folders, and `*` does not."""
    regex = compile_regex(
        f"^(?:{_glob_to_regex(fold_name(glob).removeprefix('./'))})$", field=field
    )
    return lambda path: regex.search(fold_name(path).encode()) is not None


def compile_exclusions(globs: Sequence[str]) -> Matcher:
    """A glob with no `*`, such as `node_modules`, matches at any depth."""
    trimmed = (glob.removeprefix("./").removesuffix("/") for glob in globs)
    anchored = (glob if "*" in glob else f"**/{glob}" for glob in trimmed)
    matchers = [compile_glob(glob, "excludePatterns") for glob in anchored]
    return lambda path: any(matches(path) for matches in matchers)


def _glob_to_regex(glob: str) -> str:
    parts: list[str] = _GLOB_PART.findall(glob)
    has_alternatives = "," in parts and parts.count("{") == parts.count("}")
    regex, depth = "", 0
    for part in parts:
        if part in _WILDCARDS:
            regex += _WILDCARDS[part]
        elif has_alternatives and part == "{":
            regex, depth = regex + "(?:", depth + 1
        elif depth and part == "}":
            regex, depth = regex + ")", depth - 1
        elif depth and part == ",":
            regex += "|"
        elif part.startswith("[") and len(part) > 1:
            regex += "[^/" + part[2:] if part[1] in "!^" else part
        else:
            regex += f"\\x{{{ord(part[-1]):x}}}"
    return regex
