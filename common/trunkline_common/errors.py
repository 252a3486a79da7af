"""The error codes, and the JSON form in which a model receives a failed call."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar, cast

_Error = TypeVar("_Error", bound=Exception)


class Code(StrEnum):
    """The kind of a failed call. The values are public: they appear in results and records."""

    UNKNOWN_TOOL = "UNKNOWN_TOOL"
    PERMISSION_DENIED = "PERMISSION_DENIED"
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    APPROVAL_REQUIRED = "APPROVAL_REQUIRED"
    NO_DATA = "NO_DATA"
    CONFLICT = "CONFLICT"
    TIMEOUT = "TIMEOUT"
    UNAVAILABLE = "UNAVAILABLE"
    DOWNSTREAM_ERROR = "DOWNSTREAM_ERROR"
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"


class TrunklineError(Exception):
    """An error that a user can act on. A command prints its message, with no traceback."""

    exit_code = 1


class UsageError(TrunklineError):
    """An error in a flag, an argument or a setting."""

    exit_code = 2


class FileError(TrunklineError):
    """A file that cannot be read.

    The message is the path, `separator`, `problem` and `flag_hint`. A caller that names the file
    itself, or that has no such flag, can show `problem` alone.
    """

    def __init__(
        self, path: Path, problem: str, *, separator: str = " ", flag_hint: str = ""
    ) -> None:
        super().__init__(f"{path}{separator}{problem}. {flag_hint}".rstrip())
        self.problem = problem


class Failure(TrunklineError):
    """A call that failed or was refused. The message tells a model what to do next."""

    def __init__(self, code: Code, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code, self.message, self.details = code, message, details

    def as_dict(self) -> dict[str, Any]:
        return {"code": self.code.value, "message": self.message, **self.details}

    def as_text(self) -> str:
        return json.dumps({"error": self.as_dict()}, ensure_ascii=False)

    @classmethod
    def from_text(cls, text: str) -> "Failure | None":
        """Parse the output of `as_text`. Return None for any other text."""
        try:
            error = dict(json.loads(text)["error"])
            failure = cls(Code(error.pop("code")), str(error.pop("message")))
        except (ValueError, KeyError, TypeError, RecursionError):
            return None
        failure.details = error
        return failure


def first_error(error: _Error | ExceptionGroup[_Error]) -> _Error:
    """Unwrap nested groups: each task group that an error passes through adds one."""
    if isinstance(error, ExceptionGroup):
        return first_error(cast(ExceptionGroup[_Error], error).exceptions[0])
    return error


def describe_missing_extra(subject: str, extra: str) -> str:
    """The message for a feature whose optional packages are not installed."""
    return f"{subject} needs an extra. In a clone, run: {_install_command(extra)}"


def _install_command(extra: str) -> str:
    """pip does not reach the environment of a uv tool, and uv removes each extra not named."""
    import tomllib

    try:
        receipt = tomllib.loads(Path(sys.prefix, "uv-receipt.toml").read_text("utf-8"))
        tool = receipt["tool"]["requirements"][0]
        if tool["name"] == "trunkline":
            extras = ",".join(sorted({extra, *tool.get("extras", ())}))
            return f'uv tool install ".[{extras}]"'
    except (OSError, ValueError, LookupError, TypeError):
        pass
    return f'pip install ".[{extra}]"'
