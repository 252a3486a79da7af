"""Translates a server in a client's config file into the registry's settings."""

import io
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import ValidationError

from trunkline.registry.document import KeyPath, reword_pydantic_error
from trunkline.registry.ide.clients import CLIENTS, IdeClient
from trunkline.registry.ide.files import read_bytes
from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.readers import read_limits
from trunkline.registry.ide.limits.settings import ServerContext, Setting, SettingsFiles
from trunkline.registry.schema import ServerSettings
from trunkline.registry.variables import Environment, unset_reason
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import Json, as_array, as_object, is_array, is_object

GATEWAY_NAME = "trunkline"

_REFERENCE = re.compile(r"\$\{([^{}]+)\}|\$([A-Za-z_]\w*)", re.ASCII)
_WITH_DEFAULT = re.compile(r"([A-Za-z_]\w*)(?::-(.*))?", re.DOTALL)
_SERVE_COMMAND = re.compile(
    r"(?<![\w-])trunkline(\.exe|\.cli|[/\\]__main__\.py|[@:=<>~\[]\S*)?[\"']?(\s+--)?\s+[\"']?serve\b",
    re.IGNORECASE,
)
# For each timeout of the registry: the keys that clients use, each with its units per second.
_TIMEOUT_KEYS = {
    "timeout": (("tool_timeout_sec", 1), ("timeout", 1000)),
    "start_timeout": (("startup_timeout_sec", 1), ("startup_timeout_ms", 1000)),
}


@dataclass(frozen=True)
class EntryOrigin:
    """The config file that entries come from, and what is needed to expand their variables."""

    client: IdeClient
    path: Path
    project: Path | None
    registry_folder: Path
    environment: Environment
    has_gateway: bool = False
    """True if the client can reach these servers through the gateway, under the gateway's name."""
    files: SettingsFiles = field(default_factory=SettingsFiles)


class IdeEntry:
    """A server in a client's config file, with its registry settings and its limits."""

    def __init__(self, name: str, written: Any, origin: EntryOrigin) -> None:
        self.name = name
        self.origin = origin
        self._written = as_object(written)
        self.secrets: dict[str, str] = {}
        self.variables: set[str] = set()
        """The environment variables that it reads."""
        self.files: list[Path] = []
        """The other files that it reads, such as its `envFile`."""
        self.follows_workspace = False
        """True if it refers to the open project, which only the IDE knows."""
        self._problems: dict[KeyPath, str] = {}
        self.settings = self._translate()

    @cached_property
    def limits(self) -> ServerLimits:
        """The limits to enforce. A gateway cannot tell projects apart, so it keeps those of all."""
        return self.read_limits(every_project=self.origin.has_gateway)

    def read_limits(self, *, every_project: bool) -> ServerLimits:
        """Its limits in the project that its file belongs to.

        A user's own file has none. The registry's folder is used, or else every known project.
        """
        origin, client = self.origin, self.origin.client
        server = ServerContext(
            name=self.name,
            launch=self.launch,
            path=origin.path,
            project=origin.project,
            projects=tuple(dict.fromkeys([self._project, self._project.resolve()])),
            user_file=client.user_file if client.name in CLIENTS else None,
            files=origin.files,
        )
        written = Setting(self._written, origin.path, (client.key, self.name))
        every_project = every_project and origin.project is None
        return read_limits(client.name, server, written, every_project=every_project)

    @property
    def launch(self) -> Json:
        """Its `command` and `args`, or its `url`. Entries with equal ones are the same server."""
        return {k: v for k, v in self.settings.items() if k in ("command", "args", "url")}

    @property
    def _project(self) -> Path:
        return self.origin.project or self.origin.registry_folder

    @property
    def is_extension(self) -> bool:
        """Zed lists its extensions here too, and only Zed can start them."""
        return self.origin.client.name == "zed" and not {"command", "url"} & set(self._written)

    @property
    def is_gateway(self) -> bool:
        command = [self.settings.get("command"), *as_array(self.settings.get("args"))]
        command_line = " ".join(map(str, command))
        return self.name == GATEWAY_NAME or bool(_SERVE_COMMAND.search(command_line))

    def find_problem(self, overrides: Json) -> str | None:
        """Why it cannot be used. A problem in a value that the registry overrides is ignored."""
        for (key, *inner), problem in self._problems.items():
            override = overrides.get(str(key))
            if override is None or (inner and is_object(override) and inner[0] not in override):
                return problem
        try:
            ServerSettings.model_validate(self.settings)
        except ValidationError as error:
            first = error.errors()[0]
            subject = ".".join(map(str, first["loc"])) or "it"
            return f"{subject} {reword_pydantic_error(first)}"
        return None

    def _translate(self) -> Json:
        written = self._written
        if is_object(nested := written.get("command")):  # Zed's older form
            written = written | nested | {"command": nested.get("path")}
        kind = str(written.get("type") or written.get("transport") or "").lower()
        url = written.get("httpUrl") or written.get("serverUrl") or written.get("url")
        if not url or (written.get("command") and kind in ("", "stdio")):
            settings = self._translate_local(written)
        else:
            settings = self._translate_remote(written, url, kind)
        settings |= _translate_timeouts(written)
        return {key: value for key, value in settings.items() if value not in (None, {}, [])}

    def _translate_local(self, written: Json) -> Json:
        settings = {
            k: self._expand(written.get(k), (k,)) for k in ("command", "args", "env", "cwd")
        }
        if is_object(env := settings["env"] or {}):
            passed = [v if isinstance(v, str) else "" for v in as_array(written.get("env_vars"))]
            inherited = {name: self._optional_variable(name) for name in passed if name}
            merged = inherited | self._read_env_file(written.get("envFile")) | env
            settings["env"] = {name: value for name, value in merged.items() if value is not None}
        if self.origin.project and isinstance(cwd := settings["cwd"] or ".", str):
            settings["cwd"] = str(self._locate(cwd))
        return settings

    def _translate_remote(self, written: Json, url: Any, kind: str) -> Json:
        headers = self._expand(written.get("headers") or written.get("http_headers"), ("headers",))
        if is_object(headers := headers or {}):
            for header, name in as_object(written.get("env_http_headers")).items():
                if value := self._optional_variable(str(name)):
                    headers[header] = value
            if name := written.get("bearer_token_env_var"):
                token = self._required_variable(str(name), ("headers", "Authorization"))
                headers["Authorization"] = f"Bearer {token}"
        if "headersHelper" in written:
            self._problems["headers",] = "`headersHelper` is not run. Give it `headers` instead."
        oauth = written.get("oauth", written.get("auth"))
        if written.get("scopes") and "Authorization" not in as_object(
            headers
        ):  # as Codex writes it
            oauth = {"scopes": written["scopes"]} | as_object(oauth)
        return {
            "url": self._expand(url, ("url",)),
            "headers": headers,
            "transport": "sse" if kind == "sse" else None,
            "oauth": self._translate_oauth(oauth),
        }

    def _translate_oauth(self, written: Any) -> Json | bool | None:
        if not is_object(written) or written.get("enabled") is False:
            return None
        given = {key.lower().replace("_", ""): value for key, value in written.items()}
        keys = {"client_id": "clientid", "client_secret": "clientsecret", "scopes": "scopes"}
        details = {
            key: given[client_key] for key, client_key in keys.items() if given.get(client_key)
        }
        if port := given.get("callbackport"):
            details["port"] = port
        if not details:
            return True
        return self._expand(details, ("oauth",))

    def _read_env_file(self, name: Any) -> Json:
        if not isinstance(name, str):
            return {}
        text = self._read_file(self._expand(name, ("env",)), ("env",))
        return dict(dotenv_values(stream=io.StringIO(text), interpolate=False))

    def _read_file(self, name: str, place: KeyPath) -> str:
        path = self._locate(name)
        self.files.append(path)
        try:
            return read_bytes(path).decode("utf-8-sig")
        except (OSError, ValueError, TrunklineError) as error:
            why = error.strerror if isinstance(error, OSError) else "it is not a UTF-8 file"
            self._problems.setdefault(place, f"cannot read {path}: {why}.")
            return ""

    def _locate(self, name: str) -> Path:
        folder = self.origin.project or self.origin.path.parent
        return folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)

    def _expand(self, value: Any, place: KeyPath) -> Any:
        if is_array(value) and len(place) < 3:
            return [self._expand(item, (*place, n)) for n, item in enumerate(value)]
        if is_object(value) and len(place) < 3:
            return {key: self._expand(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, str):
            return _REFERENCE.sub(lambda found: self._replace(found, place), value)
        return value

    def _replace(self, found: re.Match[str], place: KeyPath) -> str:
        syntax = self.origin.client.syntax
        braced, bare = found.groups()
        if bare:
            # In `pa$word` the dollar is just a character.
            is_variable = "bare" in syntax and (bare.isupper() or self.origin.environment.get(bare))
            return self._required_variable(bare, place) if is_variable else found[0]
        if "editor" in syntax and (value := self._editor_variable(braced, place)) is not None:
            return value
        if "braces" in syntax and (plain := _WITH_DEFAULT.fullmatch(braced)):
            name, default = plain.groups()
            if name == "CLAUDE_PROJECT_DIR":
                return str(self._use_workspace())
            if default is None:
                return self._required_variable(name, place)
            return self._optional_variable(name) or default
        return found[0]

    def _editor_variable(self, reference: str, place: KeyPath) -> str | None:
        match reference.split(":", 1):
            case ["env", name]:
                return self._required_variable(name, place)
            case ["file", name]:
                text = self.secrets[reference] = self._read_file(name, place).strip()
                return text
            case ["userHome"]:
                return str(Path.home())
            case ["workspaceFolder" | "workspaceRoot" | "cwd"]:
                return str(self._use_workspace())
            case ["workspaceFolderBasename"]:
                return self._use_workspace().name
            case ["pathSeparator" | "/"]:
                return os.sep
            case ["input" | "command" | "config" | "workspaceFolder", _]:
                self._problems[place] = (
                    f"only the IDE can fill in ${{{reference}}}. "
                    f"Set `{place[0]}` under `servers.{self.name}` in the registry."
                )
                return "unset"
            case _:
                return None

    def _use_workspace(self) -> Path:
        self.follows_workspace = self.origin.project is None
        return self._project

    def _optional_variable(self, name: str) -> str | None:
        self.variables.add(name)
        if value := self.origin.environment.get(name):
            self.secrets[name] = value
        return value

    def _required_variable(self, name: str, place: KeyPath) -> str:
        if (value := self._optional_variable(name)) is None:
            self._problems[place] = unset_reason(name)
        return value or ""


def _translate_timeouts(written: Json) -> dict[str, float]:
    timeouts: dict[str, float] = {}
    for key, client_keys in _TIMEOUT_KEYS.items():
        for client_key, units_per_second in client_keys:
            value = written.get(client_key)
            if isinstance(value, int | float) and 0 < value < 1e12:
                # `timeout` is in seconds in some clients, and nobody means less than a second.
                is_in_seconds = client_key == "timeout" and value < 1000
                timeouts.setdefault(key, value if is_in_seconds else value / units_per_second)
    return timeouts
