"""Moves the credentials of a new entry to `.env`, since a registry is often shared or committed."""

import itertools
import os
import re
import stat
import subprocess
import sys
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path

from trunkline.registry.credentials import Credential, find_credentials
from trunkline.registry.editing.registry_file import replace_file
from trunkline.registry.ide.files import OWNER_ONLY, read_bytes
from trunkline.registry.variables import Environment
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json

_REFERENCE = re.compile(r"\$\{(?:[A-Za-z_]\w*(?::-[^}]*)?\}|\{)")
_SWITCH = re.compile(r"|true|false|yes|no|on|off|none|0|1", re.IGNORECASE)
_GIT_SECONDS = 10


class EnvFile:
    """The `.env` beside a registry, with the variables that one new server needs there."""

    def __init__(self, registry: Path, server: str) -> None:
        self.path, self._server = registry.with_name(".env"), server
        self._environment = Environment(registry.parent)
        self.variables: dict[str, str] = {}
        self.notes: list[str] = []
        """What else was changed to keep the variables private, for the user."""

    def take_credentials(self, entry: Json) -> Json:
        """The entry with a `${VARIABLE}` in place of each credential."""
        entry = dict(entry)
        for key in entry.keys() & {"command", "url", "openapi"}:
            entry[key] = self._replace(key, entry[key], find_credentials(key, entry[key]))
        for key in entry.keys() & {"env", "headers"}:
            entry[key] = {
                name: self._replace(name, text, find_credentials(name, text))
                for name, text in entry[key].items()
            }
        if args := entry.get("args"):
            entry["args"] = list(map(self._replace_in_argument, ["", *args], args))
        return entry

    @contextmanager
    def saving(self) -> Generator[None]:
        """Write the variables. If the block fails, they are taken out again."""
        if not self.variables:
            yield
            return
        old = read_bytes(self.path) if self.path.exists() else None
        self._keep_out_of_git()
        replace_file(self.path, self._with_variables(old or b""), self._choose_mode())
        try:
            yield
        except BaseException:
            if old is None:
                self.path.resolve().unlink()
            else:
                replace_file(self.path, old)
            raise

    def _replace_in_argument(self, before: str, text: str) -> str:
        of_before = set(find_credentials("args", [before]))
        found = [one for one in find_credentials("args", [before, text]) if one not in of_before]
        found += find_credentials("args", [text])
        named = re.match(r"-*([\w-]{1,30})[=:](?!//)", text) or re.fullmatch(r"--([\w-]+)", before)
        # The name of a variable must not repeat a part of the credential.
        is_safe = named and not any(named[1] in one.value for one in found)
        return self._replace(named[1] if named and is_safe else "argument", text, found)

    def _replace(self, label: str, text: str, found: Iterable[Credential]) -> str:
        values = {one.value for one in found}
        for value in sorted(values, key=lambda value: (-len(value), value)):
            if _SWITCH.fullmatch(value) or _REFERENCE.search(value):
                continue
            if text.count(value) == 1 and not _REFERENCE.search(text) and f"${value}" not in text:
                text = text.replace(value, self._refer_to(label, value))
            elif value in text:
                text = self._replace_literal_parts(label, text, value)
        return text

    def _replace_literal_parts(self, label: str, text: str, value: str) -> str:
        """Each stretch between references that holds the value becomes a variable as a whole."""
        parts = re.split(r"(\$?\$\{[A-Za-z_]\w*(?::-[^}]*)?\}|\$\{\{.*?\}\})", text)
        parts[::2] = [self._refer_to(label, one) if value in one else one for one in parts[::2]]
        return "".join(parts)

    def _refer_to(self, label: str, value: str) -> str:
        """The prefix keeps the user's own variables, which would win, from reaching the server."""
        base = re.sub(r"[^A-Z0-9]+", "_", f"TRUNKLINE_{self._server}_{label}".upper()).rstrip("_")
        for number in itertools.count(1):
            name = base if number == 1 else f"{base}_{number}"
            known = self.variables.get(name, self._environment.get(name))
            if known is None or (known == value and name not in os.environ):
                self.variables[name] = value
                return f"${{{name}}}"
        raise AssertionError

    def _with_variables(self, content: bytes) -> bytes:
        newline = "\r\n" if b"\r\n" in content else "\n"
        added = "".join(
            f"{name}={_quote(value)}{newline}"
            for name, value in self.variables.items()
            if self._environment.get(name) is None
        )
        return content + _lines_after(content, added, newline)

    def _choose_mode(self) -> int | None:
        if sys.platform != "win32" and self.path.exists():
            if self.path.stat().st_mode & stat.S_IROTH:
                self.notes.append(f"Everyone could read {self.path}. Now only you can.")
                return OWNER_ONLY
        return None

    def _keep_out_of_git(self) -> None:
        target = self.path.resolve()
        if _run_git(target, "ls-files", "--error-unmatch") == 0:
            raise UsageError(
                f"The entry has a credential, and git tracks {self.path}, so it cannot go there. "
                "Export it as a variable and write '${NAME}' in its place, "
                "or use --inline-credentials. Nothing was changed."
            )
        if _run_git(target, "check-ignore", "--quiet") == 1:  # outside a repository it is 128
            ignore = target.with_name(".gitignore")
            old = ignore.read_bytes() if ignore.exists() else b""
            with ignore.open("ab") as stream:
                stream.write(_lines_after(old, f"/{target.name}\n", "\n"))
            self.notes.append(f"Added {target.name} to {ignore}.")


def _lines_after(content: bytes, lines: str, newline: str) -> bytes:
    separator = newline if content and not content.endswith(b"\n") else ""
    return (separator + lines).encode()


def _quote(value: str) -> str:
    for character, escape in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("\r", "\\r")):
        value = value.replace(character, escape)
    return f'"{value}"'


def _run_git(file: Path, *words: str) -> int | None:
    """Its exit status. None if there is no git."""
    try:
        command = ["git", *words, "--", file.name]
        done = subprocess.run(command, cwd=file.parent, capture_output=True, timeout=_GIT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.returncode
