"""One server in a client's file, put in the registry's terms."""

import io
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import ValidationError

from trunkline.registry.document import Place
from trunkline.registry.ide.clients import CLIENTS, Client
from trunkline.registry.ide.files import read_bytes
from trunkline.registry.ide.limits.model import Limits
from trunkline.registry.ide.limits.readers import read_limits
from trunkline.registry.ide.limits.settings import ClientServer, Setting, SettingsFiles
from trunkline.registry.schema import ServerSettings
from trunkline.registry.variables import Variables, unset_reason
from trunkline_common.errors import TrunklineError
from trunkline_common.json_values import Json, as_array, as_object, is_array, is_object

GATEWAY = "trunkline"

_REFERENCE = re.compile(r"\$\{([^{}]+)\}|\$([A-Za-z_]\w*)", re.ASCII)
_WITH_DEFAULT = re.compile(r"([A-Za-z_]\w*)(?::-(.*))?", re.DOTALL)
_SERVE = re.compile(
    r"(?<![\w-])trunkline(\.exe|\.cli|[/\\]__main__\.py|[@:=<>~\[]\S*)?[\"']?(\s+--)?\s+[\"']?serve\b",
    re.IGNORECASE,
)
_PER_SECOND = {
    "timeout": (("tool_timeout_sec", 1), ("timeout", 1000)),
    "start_timeout": (("startup_timeout_sec", 1), ("startup_timeout_ms", 1000)),
}


@dataclass(frozen=True)
class Origin:
    """The file that entries come from, and what their variables mean there."""

    client: Client
    path: Path
    project: Path | None
    registry_folder: Path
    variables: Variables
    has_gateway: bool = False
    """The client can reach these servers through the gateway, under the gateway's name."""
    files: SettingsFiles = field(default_factory=SettingsFiles)


class Entry:
    """A server in a client's file: how it is reached, and how the client limits it."""

    def __init__(self, name: str, written: Any, origin: Origin) -> None:
        self.name, self.origin, self._written = name, origin, as_object(written)
        self.secrets: dict[str, str] = {}
        self.variables: set[str] = set()
        """The environment variables that it reads."""
        self.files: list[Path] = []
        self.follows_workspace = False
        """It names the open project, which only the IDE knows."""
        self._problems: dict[Place, str] = {}
        self.settings = self._translate()

    @cached_property
    def limits(self) -> Limits:
        """The gateway is not told which project a call is from, so it keeps the limits of all."""
        return self.limits_in(every_project=self.origin.has_gateway)

    def limits_in(self, *, every_project: bool) -> Limits:
        """Its limits in its own project, or else in the registry's folder or in every project."""
        origin, client = self.origin, self.origin.client
        server = ClientServer(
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
        """What tells one server from another."""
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
        words = [self.settings.get("command"), *as_array(self.settings.get("args"))]
        return self.name == GATEWAY or bool(_SERVE.search(" ".join(map(str, words))))

    def problem(self, additions: Json) -> str | None:
        """Why it cannot be used. A value that the registry gives anew is no problem."""
        for (key, *inner), why in self._problems.items():
            given = additions.get(str(key))
            if given is None or (inner and is_object(given) and inner[0] not in given):
                return why
        try:
            ServerSettings.model_validate(self.settings)
        except ValidationError as error:
            first = error.errors()[0]
            said = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
            return f"{'.'.join(map(str, first['loc'])) or 'it'} {said}."
        return None

    def _translate(self) -> Json:
        written = self._written
        if is_object(nested := written.get("command")):  # Zed's older form
            written = written | nested | {"command": nested.get("path")}
        kind = str(written.get("type") or written.get("transport") or "").lower()
        url = written.get("httpUrl") or written.get("serverUrl") or written.get("url")
        remote = url and not (written.get("command") and kind in ("", "stdio"))
        settings = self._remote(written, url, kind) if remote else self._local(written)
        for key, spellings in _PER_SECOND.items():
            for spelling, per_second in spellings:
                if isinstance(value := written.get(spelling), int | float) and 0 < value < 1e12:
                    # `timeout` is seconds in some clients, and nobody means under a second.
                    in_seconds = spelling == "timeout" and value < 1000
                    settings.setdefault(key, value if in_seconds else value / per_second)
        return {key: value for key, value in settings.items() if value not in (None, {}, [])}

    def _local(self, written: Json) -> Json:
        settings = {
            k: self._expand(written.get(k), (k,)) for k in ("command", "args", "env", "cwd")
        }
        if is_object(env := settings["env"] or {}):
            passed = [v if isinstance(v, str) else "" for v in as_array(written.get("env_vars"))]
            inherited = {name: self._optional(name) for name in passed if name}
            merged = inherited | self._env_file(written.get("envFile")) | env
            settings["env"] = {name: value for name, value in merged.items() if value is not None}
        if self.origin.project and isinstance(cwd := settings["cwd"] or ".", str):
            settings["cwd"] = str(self._locate(cwd))
        return settings

    def _remote(self, written: Json, url: Any, kind: str) -> Json:
        headers = self._expand(written.get("headers") or written.get("http_headers"), ("headers",))
        if is_object(headers := headers or {}):
            for header, name in as_object(written.get("env_http_headers")).items():
                if value := self._optional(str(name)):
                    headers[header] = value
            if name := written.get("bearer_token_env_var"):
                token = self._required(str(name), ("headers", "Authorization"))
                headers["Authorization"] = f"Bearer {token}"
        if "headersHelper" in written:
            self._problems["headers",] = "`headersHelper` is not run. Give it `headers` instead."
        oauth = written.get("oauth", written.get("auth"))
        if written.get("scopes") and "Authorization" not in as_object(headers):  # Codex's place
            oauth = {"scopes": written["scopes"]} | as_object(oauth)
        return {
            "url": self._expand(url, ("url",)),
            "headers": headers,
            "transport": "sse" if kind == "sse" else None,
            "oauth": self._oauth(oauth),
        }

    def _oauth(self, written: Any) -> Json | bool | None:
        if not is_object(written) or written.get("enabled") is False:
            return None
        given = {key.lower().replace("_", ""): value for key, value in written.items()}
        keys = {"client_id": "clientid", "client_secret": "clientsecret", "scopes": "scopes"}
        details = {key: given[spelled] for key, spelled in keys.items() if given.get(spelled)}
        if port := given.get("callbackport"):
            details["port"] = port
        return self._expand(details, ("oauth",)) or True

    def _env_file(self, name: Any) -> Json:
        text = self._file(self._expand(name, ("env",)), ("env",)) if isinstance(name, str) else ""
        return dict(dotenv_values(stream=io.StringIO(text), interpolate=False))

    def _file(self, name: str, place: Place) -> str:
        self.files.append(path := self._locate(name))
        try:
            return read_bytes(path).decode("utf-8-sig")
        except (OSError, ValueError, TrunklineError) as error:
            why = error.strerror if isinstance(error, OSError) else "it is not a UTF-8 file"
            self._problems.setdefault(place, f"cannot read {path}: {why}.")
            return ""

    def _locate(self, name: str) -> Path:
        folder = self.origin.project or self.origin.path.parent
        return folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)

    def _expand(self, value: Any, place: Place) -> Any:
        if is_array(value) and len(place) < 3:
            return [self._expand(item, (*place, n)) for n, item in enumerate(value)]
        if is_object(value) and len(place) < 3:
            return {key: self._expand(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, str):
            return _REFERENCE.sub(lambda found: self._replace(found, place), value)
        return value

    def _replace(self, found: re.Match[str], place: Place) -> str:
        syntax, (braced, bare) = self.origin.client.syntax, found.groups()
        if bare:
            # In `pa$word` the dollar is just a character.
            meant = "bare" in syntax and (bare.isupper() or self.origin.variables.get(bare))
            return self._required(bare, place) if meant else found[0]
        if "editor" in syntax and (value := self._editor_variable(braced, place)) is not None:
            return value
        if "braces" in syntax and (plain := _WITH_DEFAULT.fullmatch(braced)):
            name, default = plain.groups()
            if name == "CLAUDE_PROJECT_DIR":
                return str(self._workspace())
            if default is None:
                return self._required(name, place)
            return self._optional(name) or default
        return found[0]

    def _editor_variable(self, reference: str, place: Place) -> str | None:
        match reference.split(":", 1):
            case ["env", name]:
                return self._required(name, place)
            case ["file", name]:
                text = self.secrets[reference] = self._file(name, place).strip()
                return text
            case ["userHome"]:
                return str(Path.home())
            case ["workspaceFolder" | "workspaceRoot" | "cwd"]:
                return str(self._workspace())
            case ["workspaceFolderBasename"]:
                return self._workspace().name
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

    def _workspace(self) -> Path:
        self.follows_workspace = self.origin.project is None
        return self._project

    def _optional(self, name: str) -> str | None:
        self.variables.add(name)
        if value := self.origin.variables.get(name):
            self.secrets[name] = value
        return value

    def _required(self, name: str, place: Place) -> str:
        if (value := self._optional(name)) is None:
            self._problems[place] = unset_reason(name)
        return value or ""
