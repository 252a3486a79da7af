"""`${VAR}` and `${VAR:-default}` in the registry's values."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from trunkline.registry.document import KeyPath
from trunkline_common.json_values import is_array, is_object

# `$${VAR}` is the text `${VAR}`. `${{ ... }}` is an expression, and does not match.
_REFERENCE = re.compile(r"(\$?)\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def unset_reason(name: str) -> str:
    return f"the variable {name} is not set. Export it, or put it in .env."


def _key(name: str) -> str:
    """On Windows, the names of variables are not case-sensitive."""
    return name.upper() if sys.platform == "win32" else name


def _read_env_file(path: Path) -> dict[str, str | None]:
    if not os.path.lexists(path):
        return {}
    from dotenv import dotenv_values

    return dotenv_values(path, interpolate=False, encoding="utf-8-sig")


class Environment:
    """The variables that a registry can use: the process's, then those in a folder's `.env`.

    It records which of them `expand` used, and which were unset.
    """

    def __init__(self, folder: Path) -> None:
        from_file = _read_env_file(folder / ".env")
        from_process = dict(os.environ)
        if "GEMINI_CLI" in from_process:  # it passes an unset variable on as an empty one
            from_process = {name: value for name, value in from_process.items() if value}
        self._values = {_key(name): value for name, value in (from_file | from_process).items()}
        self.unset: dict[KeyPath, str] = {}
        self._unset_names: set[str] = set()
        self.used: dict[str, str] = {}
        self.defaults: dict[str, str] = {}
        """The default that was used for each variable that has no value."""

    def get(self, name: str) -> str | None:
        return self._values.get(_key(name))

    @property
    def referenced(self) -> set[str]:
        """The names of all variables that `expand` met, with a value or without."""
        return {*self.used, *self.defaults, *self._unset_names}

    def expand(self, value: Any, place: KeyPath = ()) -> Any:
        """A copy with references replaced. Those with no value are recorded in `unset`."""
        if is_object(value):
            return {key: self.expand(item, (*place, key)) for key, item in value.items()}
        if is_array(value):
            return [self.expand(item, (*place, index)) for index, item in enumerate(value)]
        if isinstance(value, str):
            return _REFERENCE.sub(lambda match: self._replace(match, place), value)
        return value

    def _replace(self, match: re.Match[str], place: KeyPath) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        value = self.get(name)
        if not value and default is not None:
            self.defaults[name] = default
            return default
        if value is None:
            self.unset[place] = name
            self._unset_names.add(name)
            return match[0]
        self.used[name] = value
        return value
