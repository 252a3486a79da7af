"""Translates a server in a client's config file into the registry's settings."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trunkline.registry.aliases import Alias
from trunkline.registry.document import reword_pydantic_error
from trunkline.registry.ide.clients import GATEWAY_NAME
from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.readers import read_limits
from trunkline.registry.ide.limits.settings import ServerContext, Setting
from trunkline.registry.ide.origin import EntryOrigin
from trunkline.registry.ide.references import References
from trunkline.registry.ide.sameness import connection_of
from trunkline.registry.ide.sign_in import SignIn, find_token_provider
from trunkline.registry.ide.timeouts import translate_timeouts
from trunkline.registry.source_settings import ServerSettings
from trunkline_common.json_values import Json, as_array, as_object, is_array, is_object

_SERVE_COMMAND = re.compile(
    r"(?<![\w-])trunkline(\.exe|\.cli|[/\\]__main__\.py|[@:=<>~\[]\S*)?[\"']?(\s+--)?\s+[\"']?serve\b",
    re.IGNORECASE,
)
_RELATIVE_PATH = re.compile(r"(--?[\w-]+=)?\.\.?([/\\].*)?")
# As in `docker run -e TOKEN`, and in `sh -c 'server $TOKEN'`.
_VARIABLE_IN_ARGUMENTS = re.compile(
    r"(?:^|\s)(?:-e |--env[ =])([A-Z_][A-Z0-9_]*)(?=\s|$)|\$\{?([A-Z_][A-Z0-9_]*)\b"
)
_HEADER_HELPERS = ("headersHelper", "http_headers_helper")


class IdeEntry:
    """A server in a client's config file, with its registry settings and its limits."""

    def __init__(self, name: str, written: Any, origin: EntryOrigin) -> None:
        self.name = name
        self.origin = origin
        self.written = as_object(written)
        if is_object(nested := self.written.get("command")):  # Zed's older form
            self.written = self.written | nested | {"command": nested.get("path")}
        self.references = References(name, origin, as_object(self.written.get("env")))
        self.inherited_env: dict[str, str] = {}
        """The variables that the client would give it, besides those in its settings."""
        self.twins: list[IdeEntry] = []
        """The entries in other files that are served as this one."""
        self.aliases: tuple[Alias, ...] = ()
        self.switched_off_under: list[str] = []
        """If it has aliases: those of its names that have `enabled: false` in the registry."""
        self.sign_in_difference: str | None = None
        """Why `login` would not sign in to it as the client does."""
        self.settings = self._translate()

    @property
    def secrets(self) -> dict[str, str]:
        return self.references.secrets

    @cached_property
    def limits(self) -> ServerLimits:
        """The limits to enforce. A gateway cannot tell projects apart, so it keeps those of all."""
        return self.read_limits(every_project=self.origin.has_gateway)

    def read_limits(self, *, every_project: bool) -> ServerLimits:
        """Its limits in the project that its file belongs to.

        A user's own file has none. The registry's folder is used, or else every known project.
        """
        origin, client = self.origin, self.origin.client
        folder = origin.project or origin.registry_folder
        server = ServerContext(
            name=self.name,
            launch=self.launch,
            path=origin.path,
            project=origin.project,
            projects=tuple(dict.fromkeys([folder, folder.resolve()])),
            user_file=origin.user_file,
            files=origin.files,
        )
        written = Setting(self.written, origin.path, (client.key, self.name))
        every_project = every_project and origin.project is None
        return read_limits(client.name, server, written, every_project=every_project)

    @property
    def launch(self) -> Json:
        """Its `command` and `args`, or its `url`, by which a client's policy may name it."""
        return {k: v for k, v in self.settings.items() if k in ("command", "args", "url")}

    @property
    def connection(self) -> object:
        """Equal for entries that reach one program with one account."""
        return connection_of(self.settings, self.origin.registry_folder)

    @property
    def is_extension(self) -> bool:
        """Zed lists its extensions here too, and only Zed can start them."""
        return self.origin.client.name == "zed" and not {"command", "url"} & set(self.written)

    @property
    def is_gateway(self) -> bool:
        return self.name == GATEWAY_NAME or bool(_SERVE_COMMAND.search(" ".join(self._words)))

    @property
    def follows_workspace(self) -> bool:
        """True if it refers to the open project, which only the IDE knows."""
        if self.origin.project or "command" not in self.settings:
            return self.references.follows_workspace
        if cwd := self.settings.get("cwd"):
            has_relative_path = not Path(os.path.expanduser(str(cwd))).anchor  # noqa: PTH111
        else:
            has_relative_path = any(map(_RELATIVE_PATH.fullmatch, self._words))
        return self.references.follows_workspace or has_relative_path

    @property
    def _words(self) -> list[str]:
        return list(map(str, [self.settings.get("command"), *as_array(self.settings.get("args"))]))

    def find_problem(self, overrides: Json) -> str | None:
        """Why it cannot be used. A problem in a value that the registry overrides is ignored."""
        for place, problem in self.references.problems.items():
            override, inner = overrides.get(str(place[0])), place[1:]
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
        written = self.written
        kind = str(written.get("type") or written.get("transport") or "").lower()
        url = written.get("httpUrl") or written.get("serverUrl") or written.get("url")
        if not url or (written.get("command") and kind in ("", "stdio")):
            settings = self._translate_local()
        else:
            settings = self._translate_remote(url, kind)
        settings |= translate_timeouts(written, self.origin)
        return {key: value for key, value in settings.items() if value not in (None, {}, [])}

    def _translate_local(self) -> Json:
        references = self.references
        keys = ("command", "args", "env", "cwd")
        settings = {key: references.expand(self.written.get(key), (key,)) for key in keys}
        if is_object(env := settings["env"] or {}):
            if isinstance(name := self.written.get("envFile"), str):
                env = references.read_env_file(references.expand(name, ("env",))) | env
            names = [name for name in self._passed_variables(settings["args"]) if name not in env]
            env = {name: references.optional_variable(name) for name in names} | env
            settings["env"] = {name: value for name, value in env.items() if value is not None}
        if self.origin.project and isinstance(cwd := settings["cwd"] or ".", str):
            settings["cwd"] = str(references.locate(cwd))
        return _as_vscode_starts(settings) if self.origin.client.name == "vscode" else settings

    def _passed_variables(self, args: object) -> list[str]:
        """The variables of the client's environment that the entry asks for by name."""
        names: list[str] = []
        for item in as_array(self.written.get("env_vars")):
            table = item if is_object(item) else {"name": item}
            name = str(table.get("name"))
            if table.get("source", "local") == "local":
                names.append(name)
            else:
                self.references.problems["env", name] = (
                    f"`env_vars` takes {name} from another machine, which Trunkline cannot do."
                )
        if not self.origin.client.filters_environment:
            found = _VARIABLE_IN_ARGUMENTS.findall(" ".join(map(str, as_array(args))))
            names += [flag or reference for flag, reference in found]
        return names

    def _translate_remote(self, url: Any, kind: str) -> Json:
        written, references = self.written, self.references
        url = references.expand(url, ("url",))
        headers: Any = written.get("headers") or written.get("http_headers") or {}
        if is_object(headers := references.expand(headers, ("headers",))):
            for header, name in as_object(written.get("env_http_headers")).items():
                if (value := references.optional_variable(str(name))) and value.strip():
                    _set_header(headers, header, value)
            if name := written.get("bearer_token_env_var"):
                token = references.required_variable(str(name), ("headers", "Authorization"))
                _set_header(headers, "Authorization", f"Bearer {token}")
        for key in _HEADER_HELPERS:
            if key in written:
                references.problems["headers",] = f"`{key}` is not run. Give it `headers` instead."
        if provider := find_token_provider(written):
            references.problems["headers",] = (
                f"only the IDE can get the token for {provider}. Give it `headers` instead."
            )
        if "authorization" in map(str.lower, as_object(headers)):
            # Codex does not sign in if it has a token.
            written = written | {"scopes": None, "oauth_resource": None}
        sign_in = SignIn(written, str(url), self.origin, references)
        self.sign_in_difference = sign_in.difference
        return {
            "url": url,
            "headers": headers,
            "transport": "sse" if kind == "sse" else None,
            "oauth": sign_in.settings,
        }


def _set_header(headers: Json, name: str, value: str) -> None:
    """Replace the header, in whatever case its name is written."""
    headers[next((key for key in headers if key.lower() == name.lower()), name)] = value


def _as_vscode_starts(settings: Json) -> Json:
    """VS Code expands `~` in arguments, and adds the entry's PATH to the end of its own."""
    if is_array(args := settings["args"]):
        settings["args"] = [
            str(Path.home()) + arg[1:] if re.match(r"~($|[/\\])", str(arg)) else arg for arg in args
        ]
    for name, value in (env := as_object(settings["env"])).items():
        if name.upper() == "PATH":
            env[name] = os.pathsep.join([*os.get_exec_path(), str(value)])
    return settings
