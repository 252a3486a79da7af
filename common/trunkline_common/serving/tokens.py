"""The token file, which names a server's HTTP callers."""

import hashlib
import hmac
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from trunkline_common.errors import UsageError
from trunkline_common.serving.caller import DELEGATE, Caller
from trunkline_common.serving.problems import describe


class _Entry(BaseModel, extra="forbid"):
    token: str = Field(pattern=r"^[!-~]+$")
    scopes: list[str] = []
    attributes: dict[str, Any] = {}


class Tokens:
    def __init__(self, callers: Mapping[str, Caller]) -> None:
        self._callers = [(_digest(token), caller) for token, caller in callers.items()]

    @classmethod
    def load(cls, path: Path, server: str) -> "Tokens":
        """The callers in a token file, each with their scopes for `server`."""
        callers: dict[str, Caller] = {}
        for name, entry in _read(path).items():
            if entry.token in callers:
                raise UsageError(f"{path}: {callers[entry.token].name} and {name} share a token.")
            if "${" in entry.token:
                raise UsageError(f"{path}: {name}.token: variables are not read here.")
            scopes = frozenset(_scopes_for(server, entry.scopes))
            callers[entry.token] = Caller(name, scopes, entry.attributes)
        return cls(callers)

    def caller(self, token: str) -> Caller | None:
        """Compares digests, and all of them, so that the time taken says nothing of a token."""
        given = _digest(token)
        found = [caller for known, caller in self._callers if hmac.compare_digest(known, given)]
        return found[0] if found else None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _read(path: Path) -> dict[str, _Entry]:
    try:
        document = yaml.safe_load(path.read_bytes())
        if not document:
            raise UsageError(f"{path} is empty. It maps each caller to a token and scopes.")
        return TypeAdapter(dict[str, _Entry]).validate_python(document)
    except OSError as error:
        raise UsageError(f"Cannot read the token file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}," if mark else path
        raise UsageError(f'{place} is not valid YAML. A scope like "*" needs quotes.') from None
    except ValidationError as error:
        raise UsageError(f"{path}: {describe(error)}") from None


def _scopes_for(server: str, scopes: list[str]) -> Iterator[str]:
    for scope in scopes:
        prefix, colon, action = scope.partition(":")
        if scope in ("*", DELEGATE):
            yield scope
        elif not colon:
            raise UsageError(f"The scope '{scope}' names no server. Write {server}:{scope}.")
        # A glob never grants `delegate`, not even in the server's place.
        elif prefix == server or (action != DELEGATE and fnmatchcase(server, prefix)):
            yield action
