"""The keys of registry.yaml. Editors get these models as a JSON Schema."""

from datetime import date
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    model_validator,
)

from trunkline.registry.fields import Seconds, Section, StringList, Text
from trunkline.registry.model_settings import ModelSettings
from trunkline.registry.notify_settings import NotifySettings
from trunkline.registry.personal_secrets import check_references, names_in, refuse_references
from trunkline.registry.sandbox_settings import SandboxSettings
from trunkline.registry.sign_in_settings import IssuerSettings, OAuthSettings
from trunkline_common.search.settings import DEFAULT_MODEL, EmbeddingsEndpoint, Fusion

Effect = Literal["read", "write", "destructive"]
Revision = Literal["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
_CENTURY_SECONDS = 100 * 365 * 86_400
_MAX_PROCESSES, _MAX_HTTP_CONNECTIONS = 100, 2000

_MayHaveSecrets = Annotated[Text, AfterValidator(check_references)]
_NoSecrets = AfterValidator(refuse_references)


def _date_as_text(value: object) -> object:
    """YAML reads 2025-11-25 as a date."""
    return value.isoformat() if isinstance(value, date) else value


def _as_path_section(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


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


def _false_as_off(value: object) -> object:
    """YAML reads a bare `off` as false."""
    return "off" if value is False else value


def _check_networks(texts: list[str]) -> list[str]:
    try:
        for text in texts:
            ip_network(text, strict=False)
    except ValueError:
        raise ValueError("each must be an IP address or a network, such as 10.0.0.0/8") from None
    return texts


class ToolSettings(Section):
    """Settings for one tool of a server."""

    enabled: bool = True
    """False leaves the tool out: it is not listed, and cannot be called."""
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


class BreakerSettings(Section):
    """The circuit breaker, which stops calls to a server that does not answer."""

    failures: PositiveInt = 5
    """After this many calls in a row get no answer, calls fail at once."""
    seconds: Seconds = 10
    """Seconds until one trial call is sent to the server again."""


class SourceSettings(Section):
    """The settings that every kind of tool source has."""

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

    def offers(self, tool: str) -> bool:
        """Whether `only` and `enabled` keep the tool that the server lists under this name."""
        if tool in self.tools and not self.tools[tool].enabled:
            return False
        return self.only is None or any(fnmatchcase(tool, glob) for glob in self.only)

    @property
    def is_trusted(self) -> bool:
        return self.trusted is not False


class ServerSettings(SourceSettings):
    """An MCP server: a `command` to start, or a `url` to connect to."""

    command: Annotated[str, _NoSecrets] | None = None
    """A program that speaks MCP on stdio. Looked up on PATH, then beside Trunkline's Python."""
    args: list[Annotated[Text, _NoSecrets]] = []
    env: dict[str, _MayHaveSecrets] = {}
    """The program's environment variables. It also inherits a few safe ones, such as PATH."""
    cwd: Annotated[str, _NoSecrets] | None = None
    """The program's working folder. Default: the registry's folder."""
    sandbox: Annotated[
        SandboxSettings | None,
        BeforeValidator(_as_sandbox, json_schema_input_type=bool | SandboxSettings),
    ] = None
    """Confine the program: true, or what it may read, write and connect to."""
    url: Annotated[str, _NoSecrets] | None = None
    """A streamable HTTP endpoint."""
    headers: dict[str, _MayHaveSecrets] = {}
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
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        return self

    @property
    def is_trusted(self) -> bool:
        return self.command is not None if self.trusted is None else self.trusted

    @property
    def secret_names(self) -> list[str]:
        """The secrets that each person must set."""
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


class PrincipalSettings(Section):
    """A caller's role: how it is identified, and what it may call."""

    token: Text | None = None
    """The bearer token that identifies this principal over HTTP."""
    claims: dict[str, StringList] = {}
    """A JWT from the gateway's issuer is this principal if each claim has one of these values."""
    scopes: StringList = []
    """Scopes or globs, such as tickets:read or "*:read"."""
    deny: StringList = []
    """Globs of tools that are refused, whatever the scopes."""
    attributes: dict[str, Any] = {}
    """Values that rules and servers can read, such as projects or limit."""
    self_approve: bool = True
    """False if another person must approve the calls of a person in this role."""
    calls_per_minute: PositiveInt | None = None
    """A rate limit for each person, shared by all processes that use the store."""


class RuleSettings(Section):
    """A condition that calls to some tools must meet."""

    tools: StringList
    """Globs of the tools that the rule covers."""
    require: str
    """A CEL expression over args, principal, tool and now. The call runs only if it is true."""
    reason: str | None = None
    """The message for the model when the rule refuses a call. It may hold ${{ ... }}."""


class LimitSettings(Section):
    """Limits on calls, approvals and runs of the agent."""

    retries: Annotated[int, Field(ge=0, le=10)] = 2
    """How many times to retry a read, or a write with an idempotency_key."""
    result_chars: Annotated[int, Field(ge=100)] = 20_000
    """A longer result is stored, and a model gets its start and a handle to read the rest."""
    hold_seconds: Annotated[float, Field(ge=0, le=_CENTURY_SECONDS)] = 3600
    """Seconds for which a write with an unknown outcome blocks an identical write."""
    approval_seconds: Annotated[float, Field(gt=0, le=_CENTURY_SECONDS)] = 86_400
    """Seconds until a request for approval expires. Its answer is valid for the same time."""
    steps: PositiveInt = 30
    """The most rounds of tool calls in one run of the agent."""
    seconds: Seconds = 600
    """The time limit of a run, in seconds. Waiting for a person does not count."""
    tokens: PositiveInt = 500_000
    """The most input and output tokens in one run, including those of its sub-agents."""
    replans: Annotated[int, Field(ge=0)] = 3


class RecordSettings(Section):
    """How long calls stay in the record, and what is masked in it."""

    days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    """Remove calls older than this many days, except unknown outcomes. Default: keep all."""
    mask: StringList = []
    """Regular expressions (RE2). What they match is not recorded."""
    mask_results: bool = False
    """Also mask secrets and these patterns in results, before a model sees them."""


class IncludeSettings(Section):
    """An IDE's config file whose servers are added to the registry."""

    path: str
    """An IDE's config file."""
    trust: StringList = []
    """The names of its remote servers whose tool annotations are trusted."""
    skip: StringList = []
    """The names of its servers to leave out."""


class SearchSettings(Section):
    """How tools are searched."""

    fusion: Fusion = "score"
    """How the keyword and embedding rankings are combined."""
    glossary: dict[str, StringList] = {}
    """Synonyms: each term, with other terms that mean the same."""


class GatewaySettings(Section):
    """The gateway, when it serves over HTTP."""

    url: str | None = None
    """The address that callers use, such as https://mcp.example.com/mcp."""
    origins: StringList = []
    """Web origins, besides its own, whose pages may call it."""
    trusted_proxies: Annotated[StringList, AfterValidator(_check_networks)] = []
    """The addresses or networks of proxies whose X-Forwarded-For names the caller."""
    issuer: IssuerSettings | None = None
    """Accept JWTs from this issuer."""
    replicated: bool | None = None
    """Keep nothing in memory between requests. Default: true if the store is PostgreSQL."""

    @property
    def proxies(self) -> list[IPv4Network | IPv6Network]:
        return [ip_network(text, strict=False) for text in self.trusted_proxies]


class TemporalSettings(Section):
    """The Temporal service that runs durable workflows."""

    address: str = "127.0.0.1:7233"
    namespace: str = "default"
    task_queue: str = "trunkline"
    """Workers of one queue must share the store and the registry."""
    api_key: Text | None = None
    tls: bool = False


class Settings(Section):
    """The content of registry.yaml."""

    model_config = ConfigDict(title="Trunkline registry")

    version: Literal[1] = 1
    """The version of this file's format."""
    servers: dict[str, ServerSettings]
    include: list[
        Annotated[
            IncludeSettings,
            BeforeValidator(_as_path_section, json_schema_input_type=str | IncludeSettings),
        ]
    ] = []
    """IDE config files whose servers are added."""
    principals: dict[str, PrincipalSettings] = {}
    """Who may call what. `local` may do everything unless it is listed here."""
    store: str = ".trunkline/host.db"
    """A SQLite file or a postgresql:// URL, for the journal, the record and runs."""
    rules: list[RuleSettings] = []
    approve: StringList = ["destructive"]
    """Effects or tool globs whose calls a person must approve. `assumed` is any unknown effect."""
    pins: Annotated[Literal["off", "warn", "enforce"], BeforeValidator(_false_as_off)] = "warn"
    """What happens when a tool's definition changes after it was first seen."""
    expose: Literal["all", "search", "auto"] = "auto"
    """Show a model all its tools, or tools that search them. `auto` decides by their number."""
    embeddings: Annotated[EmbeddingsEndpoint | str, BeforeValidator(_false_as_off)] = DEFAULT_MODEL
    """To search by meaning: multilingual, a hub name, a folder, an endpoint, or off."""
    skills: StringList = []
    """Folders of skills."""
    shipped_skills: bool | None = None
    """Whether to load the skills that come with Trunkline. Default: true if `skills` is set."""
    models: dict[Literal["main", "planner", "helper"], ModelSettings] = {}
    """`planner` and `helper` default to `main`."""
    search: SearchSettings = SearchSettings()
    gateway: GatewaySettings = GatewaySettings()
    temporal: TemporalSettings = TemporalSettings()
    limits: LimitSettings = LimitSettings()
    record: RecordSettings = RecordSettings()
    notify: list[NotifySettings] = []
    """Who is told of approvals, unknown outcomes, changed tools and servers that are down."""

    @property
    def loads_shipped_skills(self) -> bool:
        return bool(self.skills) if self.shipped_skills is None else self.shipped_skills
