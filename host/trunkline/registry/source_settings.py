"""The entries under `servers`: the keys that all have, and those of each kind of source."""

import json
import re
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PositiveInt, model_validator

from trunkline.registry.fields import Seconds, Section, StringList, Text, is_http_url
from trunkline.registry.personal_secrets import check_references, names_in, refuse_references
from trunkline.registry.sandbox_settings import SandboxSettings
from trunkline.registry.sign_in_settings import OAuthSettings

Effect = Literal["read", "write", "destructive"]
Revision = Literal["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
_MAX_PROCESSES, _MAX_HTTP_CONNECTIONS = 100, 2000

MayHaveSecrets = Annotated[Text, AfterValidator(check_references)]
NoSecrets = AfterValidator(refuse_references)


def _check_tool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("must be 1 to 64 letters, digits, _ or -, as model providers require")
    return name


def _date_as_text(value: object) -> object:
    """YAML reads 2025-11-25 as a date."""
    return value.isoformat() if isinstance(value, date) else value


def _flag_as_section(value: object) -> object:
    """`true` means the section with its defaults, and `false` means no section."""
    if value is True:
        return {}
    if value is False:
        return None
    return value


def _as_sandbox(value: object) -> object:
    """YAML reads a key with nothing under it as null. Whoever wrote this one wants a sandbox."""
    return _flag_as_section(True if value is None else value)


class ToolSettings(Section):
    """Settings for one tool of a server."""

    enabled: bool = True
    """False leaves the tool out: it is not listed, and cannot be called."""
    name: Annotated[Text, AfterValidator(_check_tool_name)] | None = None
    """The name that callers use after the prefix, in place of the server's own."""
    description: str | None = None
    """What a model is told about the tool, in place of the server's own description."""
    fixed: dict[str, JsonValue] = {}
    """Arguments that every call gets. A model does not see them, and cannot change them."""
    effect: Effect | None = None
    """What a call does. Default: what a trusted server's annotations say, or else write."""
    scope: str | None = None
    """The scope that a caller needs. Default: <server>:read or <server>:write."""
    timeout: Seconds | None = None
    """The time limit of a call, in seconds. Default: the server's `timeout`."""
    approve: bool | None = None
    """Whether a person must approve each call. Overrides the registry's `approve` list."""
    summary: str | None = None
    """What a person is asked to approve, such as "Pay ${{ args.amount }}"."""
    idempotency_key: str | None = None
    """The argument by which the server detects a repeated write. The host hides and fills it."""
    status_tool: str | None = None
    """A read tool of this server that says whether a write with a lost answer was applied."""
    repeatable: bool = False
    """True if identical calls are separate writes. None is then treated as a retry of another."""
    cache: Seconds | None = None
    """Seconds for which a read's result is reused for identical calls by the same person."""
    keywords: StringList = []
    """Extra words by which a search finds the tool."""
    always: bool = False
    """Show it to a model even when the other tools must be searched for."""

    @model_validator(mode="after")
    def _check_fixed(self) -> Self:
        if self.idempotency_key in self.fixed:
            raise ValueError("the idempotency key cannot be `fixed`: all writes would count as one")
        text = json.dumps(self.fixed, allow_nan=False)
        refuse_references(text)
        return self


class BreakerSettings(Section):
    """The circuit breaker, which stops calls to a server that does not answer."""

    failures: PositiveInt = 5
    """After this many calls in a row get no answer, calls fail at once."""
    seconds: Seconds = 10
    """Seconds until one trial call is sent to the server again."""


class SourceSettings(Section):
    """The settings that every kind of tool source has."""

    enabled: bool = True
    """False switches it off: it is not started, and has no tools."""
    description: str = ""
    """What the server is for. It helps a search find its tools."""
    prefix: str | None = None
    """Added before each tool's name. Default: the server's key; "" for none."""
    timeout: Seconds = 30
    """The time limit of a call, in seconds. Progress restarts it, up to ten times this in all."""
    only: StringList | None = None
    """Globs of the tools to keep, by their names without the prefix. Default: all tools."""
    approve: bool | None = None
    """Whether a person must approve each call of its tools. A tool's own `approve` overrides it."""
    trusted: bool | None = None
    """Whether to trust its tool annotations. Default: true for a command, false for a URL."""
    concurrency: PositiveInt = 64
    """The most calls that run at the same time. Other calls wait, up to their timeout."""
    breaker: BreakerSettings = BreakerSettings()
    tools: dict[str, ToolSettings] = {}
    """Settings for single tools, by their names without the prefix."""

    @model_validator(mode="after")
    def _check_new_names(self) -> Self:
        renamed: dict[str, str] = {}
        for own_name, tool in self.tools.items():
            if tool.name and tool.enabled and renamed.setdefault(tool.name, own_name) != own_name:
                raise ValueError(f"{renamed[tool.name]} and {own_name} are both named {tool.name}")
        return self

    def prefix_for(self, name: str) -> str:
        """The prefix of its tools, if `name` is its key under `servers`."""
        return name if self.prefix is None else self.prefix

    def offers(self, tool: str) -> bool:
        """Whether `only` and `enabled` keep the tool that the server lists under this name."""
        if tool in self.tools and not self.tools[tool].enabled:
            return False
        return self.only is None or any(fnmatchcase(tool, glob) for glob in self.only)

    @property
    def is_trusted(self) -> bool:
        return self.trusted is not False

    @property
    def secret_names(self) -> list[str]:
        """The secrets that each person must set."""
        return []


class ServerSettings(SourceSettings):
    """An MCP server: a `command` to start, or a `url` to connect to."""

    command: Annotated[str, NoSecrets] | None = None
    """A program that speaks MCP on stdio. Looked up on PATH, then beside Trunkline's Python."""
    args: list[Annotated[Text, NoSecrets]] = []
    env: dict[str, MayHaveSecrets] = {}
    """The program's environment variables. It also inherits a few safe ones, such as PATH."""
    cwd: Annotated[str, NoSecrets] | None = None
    """The program's working folder. Default: the registry's folder."""
    sandbox: Annotated[
        SandboxSettings | None,
        BeforeValidator(_as_sandbox, json_schema_input_type=bool | SandboxSettings),
    ] = None
    """Confine the program: true, or what it may read, write and connect to."""
    url: Annotated[str, NoSecrets] | None = None
    """A streamable HTTP endpoint."""
    headers: dict[str, MayHaveSecrets] = {}
    """As in `env`, ${{ secrets.NAME }} is the calling person's own secret."""
    transport: Literal["http", "sse"] | None = None
    """`sse` is the old HTTP+SSE transport. Default: try `http`, then `sse`."""
    oauth: Annotated[
        OAuthSettings | None,
        BeforeValidator(_flag_as_section, json_schema_input_type=bool | OAuthSettings),
    ] = None
    """Sign in with `trunkline login`: true, or a client's details."""
    start_timeout: Seconds = 60
    """The time limit, in seconds, for the server to start, connect and list its tools."""
    idle_seconds: Seconds | None = None
    """Stop the server after this many seconds without a call. Default: 900 for a person's own
    connection, and never for a shared one."""
    max_connections: PositiveInt | None = None
    """The most persons with a connection of their own. Default: 100 commands, or 2,000 to a URL."""
    per_principal: bool = True
    """In the gateway, give each person their own connection to a server of an old MCP revision."""
    forward_principal: bool | None = None
    """Tell this server who is calling. Default: only if it is a command that asks for this."""
    roots: Literal["client"] | list[str] | None = None
    """Folders to give the server as its roots, or `client`. Default: a stdio client's, or none."""
    protocol: Annotated[Revision | None, BeforeValidator(_date_as_text)] = None
    """The revision of MCP to use with the server. Default: the newest that both sides support."""

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`, and not both")
        if self.command:
            misplaced, required = ("headers", "transport", "oauth"), "url"
        else:
            misplaced, required = ("args", "env", "cwd", "sandbox"), "command"
        for key in misplaced:
            if getattr(self, key):
                raise ValueError(f"`{key}` goes with `{required}`")
        if self.url and not is_http_url(self.url):
            raise ValueError("`url` must start with http:// or https://")
        return self

    @property
    def is_trusted(self) -> bool:
        return self.command is not None if self.trusted is None else self.trusted

    @property
    def secret_names(self) -> list[str]:
        return names_in([*self.env.values(), *self.headers.values()])

    @property
    def signs_in_per_person(self) -> bool:
        return self.oauth is not None and self.oauth.per_person

    @property
    def is_personal(self) -> bool:
        """Whether each person reaches it with their own credentials."""
        return self.signs_in_per_person or bool(self.secret_names)

    @property
    def connection_limit(self) -> int:
        return self.max_connections or (_MAX_PROCESSES if self.command else _MAX_HTTP_CONNECTIONS)


class PythonSettings(SourceSettings):
    """Python functions, which run in the host's own process."""

    python: Annotated[str, Field(min_length=1)]
    """A .py file or the name of a module. Its @trunkline.tool functions are the tools."""
    start_timeout: Seconds = 60
    """The time limit, in seconds, for importing it."""
