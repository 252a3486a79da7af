"""The keys of registry.yaml. Editors get these models as a JSON Schema."""

from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, model_validator

from trunkline_common.search.settings import DEFAULT_MODEL, EmbeddingsEndpoint, Fusion

Effect = Literal["read", "write", "destructive"]
Revision = Literal["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_CENTURY = 100 * 365 * 86_400


def _as_text(value: object) -> object:
    """YAML reads `8080` and `true` as a number and a boolean; a process takes only text."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _date_as_text(value: object) -> object:
    """YAML reads 2025-11-25 as a date."""
    return value.isoformat() if isinstance(value, date) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _at_path(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


def _switch(value: object) -> object:
    """`true` is a section with its defaults."""
    return {} if value is True else None if value is False else value


def _off(value: object) -> object:
    """YAML reads a bare `off` as false."""
    return "off" if value is False else value


Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
Words = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class ToolSettings(Section):
    enabled: bool = True
    """False leaves the tool out: nobody is shown it, and nobody can call it."""
    effect: Effect | None = None
    """What a call does. Default: a trusted server's annotations, else write."""
    scope: str | None = None
    """The scope that a caller needs. Default: <server>:read or <server>:write."""
    timeout: Seconds | None = None
    """Seconds for a call. Default: the server's."""
    approve: bool | None = None
    """Whether a person must approve each call. Overrides the registry's `approve` list."""
    summary: str | None = None
    """What a person is asked to approve, such as "Pay ${{ args.amount }}"."""
    idempotency_key: str | None = None
    """The argument that the server de-duplicates by. The host hides it, and fills it."""
    status_tool: str | None = None
    """A read tool of this server that says whether a write with a lost answer was applied."""
    repeatable: bool = False
    """Identical calls are meant as separate writes, so one is never taken for another's retry."""
    cache: Seconds | None = None
    """Seconds for which a principal's identical read gets the same result."""
    keywords: Words = []
    """More words by which a search finds it."""
    always: bool = False
    """Show it to a model even when the other tools must be searched for."""


class BreakerSettings(Section):
    failures: PositiveInt = 5
    """After this many calls in a row get no answer, calls fail at once."""
    seconds: Seconds = 10
    """How long before one call is let through to try."""


class OAuthSettings(Section):
    client_id: Text | None = None
    """For an authorization server that does not register clients by itself."""
    client_secret: Text | None = None
    scopes: Words = []
    """Default: those that the server asks for."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The loopback port of the redirect address, if it must be a fixed one."""


class ServerSettings(Section):
    command: str | None = None
    """A program that speaks MCP on stdio. Looked up beside Trunkline's Python, then on PATH."""
    args: list[Text] = []
    env: dict[str, Text] = {}
    """The child gets these and a safe few, such as PATH and HOME."""
    cwd: str | None = None
    """The child's folder. Default: the registry's."""
    url: str | None = None
    """A streamable HTTP endpoint."""
    headers: dict[str, Text] = {}
    transport: Literal["http", "sse"] | None = None
    """`sse` is the old HTTP+SSE transport. Default: try `http`, then `sse`."""
    oauth: Annotated[
        OAuthSettings | None, BeforeValidator(_switch, json_schema_input_type=bool | OAuthSettings)
    ] = None
    """Sign in with `trunkline login`: true, or a client's details."""
    description: str = ""
    """What it is for. It helps a search find its tools."""
    prefix: str | None = None
    """Stands before each tool's name. Default: the server's key; "" for none."""
    timeout: Seconds = 30
    """Seconds for a call. Progress restarts it, up to ten times its length."""
    start_timeout: Seconds = 60
    """Seconds to start, negotiate and list tools."""
    idle_seconds: Seconds | None = None
    """Stop it after this long without a call. Default: keep it running."""
    per_principal: bool = True
    """In the gateway, give each principal their own connection if it speaks an old revision."""
    forward_principal: bool | None = None
    """Tell this server who is calling. Default: only a command that declares that it reads it."""
    roots: Literal["client"] | list[str] | None = None
    """Folders that it is given as its roots, or `client`. Default: a stdio client's, else none."""
    protocol: Annotated[Revision | None, BeforeValidator(_date_as_text)] = None
    """The revision of MCP that is spoken to it. Default: the newest that both sides know."""
    only: Words | None = None
    """Globs of the server's own names for its tools. The others are left out. Default: all."""
    approve: bool | None = None
    """Whether a person must approve each call of its tools. A tool's own `approve` overrides it."""
    trusted: bool | None = None
    """Believe its annotations. Default: true for a command, false for a URL."""
    concurrency: PositiveInt = 64
    """Calls under way at once. Others wait, for as long as their timeout."""
    breaker: BreakerSettings = BreakerSettings()
    tools: dict[str, ToolSettings] = {}
    """Settings by the server's own name for a tool."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`, and not both")
        misplaced = ("headers", "transport", "oauth") if self.command else ("args", "env", "cwd")
        for key in misplaced:
            if getattr(self, key):
                raise ValueError(f"`{key}` goes with `{'url' if self.command else 'command'}`")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        return self

    def offers(self, tool: str) -> bool:
        """Whether `only` and `enabled` keep the tool that the server lists under this name."""
        if tool in self.tools and not self.tools[tool].enabled:
            return False
        return self.only is None or any(fnmatchcase(tool, glob) for glob in self.only)

    @property
    def is_trusted(self) -> bool:
        return self.command is not None if self.trusted is None else self.trusted


class PrincipalSettings(Section):
    token: Text | None = None
    """The bearer token that identifies this principal over HTTP."""
    claims: dict[str, Words] = {}
    """A JWT from the gateway's issuer is this principal if each claim has one of these values."""
    scopes: Words = []
    """Scopes or globs, such as tickets:read or "*:read"."""
    deny: Words = []
    """Globs of tools that are refused, whatever the scopes."""
    attributes: dict[str, Any] = {}
    """Facts for rules and for servers, such as projects or limit."""
    self_approve: bool = True
    """False if someone else must approve this principal's calls."""
    calls_per_minute: PositiveInt | None = None
    """A rate limit, shared by all processes that use the store."""


class RuleSettings(Section):
    tools: Words
    """Globs of the tools that the rule covers."""
    require: str
    """A CEL expression over args, principal, tool and now. The call runs only if it is true."""
    reason: str | None = None
    """What the model is told when it is not. It may hold ${{ ... }}."""


class LimitSettings(Section):
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    """Further tries for a read, or for a write with an idempotency_key."""
    result_chars: Annotated[int, Field(ge=100)] = 20_000
    """A longer result is stored, and a model gets its head and a handle."""
    hold_seconds: Annotated[float, Field(ge=0, le=_CENTURY)] = 3600
    """How long a write with an unknown outcome holds back an identical one."""
    approval_seconds: Annotated[float, Field(gt=0, le=_CENTURY)] = 86_400
    """How long a request for approval, and then its answer, is good for."""
    steps: PositiveInt = 30
    """Rounds of calls in one run of the agent."""
    seconds: Seconds = 600
    """A run's working time. Waiting for a person does not count."""
    tokens: PositiveInt = 500_000
    """A run's tokens, in and out, with those of its sub-agents."""
    replans: Annotated[int, Field(ge=0)] = 3


class RecordSettings(Section):
    days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    """Remove calls older than this, except unknown outcomes. Default: keep all."""
    mask: Words = []
    """Regular expressions (RE2). What they match is not recorded."""
    mask_results: bool = False
    """Also mask secrets and these patterns in results, before a model sees them."""


class IncludeSettings(Section):
    path: str
    """An IDE's config file."""
    trust: Words = []
    """Its remote servers whose annotations are believed."""
    skip: Words = []
    """Its servers that are left out."""


class ModelSettings(Section):
    provider: Literal["openai", "openai-responses", "anthropic", "google"] = "openai"
    """`openai` is Chat Completions, at any compatible endpoint."""
    model: Text
    base_url: str | None = None
    api_key: Text | None = None
    """Default, with no base_url: the provider's usual environment variable."""
    context_window: Annotated[int, Field(ge=1000)] = 128_000
    options: dict[str, Any] = {}
    """Settings for each request, by pydantic-ai's names: temperature, max_tokens, thinking."""


class SearchSettings(Section):
    fusion: Fusion = "score"
    """How the keyword and embedding rankings are joined."""
    glossary: dict[str, Words] = {}
    """Each term, and others that mean the same."""


class IssuerSettings(Section):
    url: str
    """An OpenID Connect issuer."""
    audience: str | None = None
    """What a token's `aud` must name. Default: the gateway's `url`."""


class GatewaySettings(Section):
    url: str | None = None
    """The address that callers use, such as https://mcp.example.com/mcp."""
    origins: Words = []
    """Web origins, besides its own, whose pages may call it."""
    issuer: IssuerSettings | None = None
    """Accept JWTs from here."""
    replicated: bool | None = None
    """Keep nothing in memory between requests. Default: true if the store is PostgreSQL."""


class TemporalSettings(Section):
    address: str = "127.0.0.1:7233"
    namespace: str = "default"
    task_queue: str = "trunkline"
    """Workers of one queue must share the store and the registry."""
    api_key: Text | None = None
    tls: bool = False


class Settings(Section):
    model_config = ConfigDict(title="Trunkline registry")

    version: Literal[1] = 1
    """The format of this file."""
    servers: dict[str, ServerSettings]
    include: list[
        Annotated[
            IncludeSettings, BeforeValidator(_at_path, json_schema_input_type=str | IncludeSettings)
        ]
    ] = []
    """IDE config files whose servers are added."""
    principals: dict[str, PrincipalSettings] = {}
    """Who may call what. `local` may do everything unless it is listed here."""
    store: str = ".trunkline/host.db"
    """A SQLite file or a postgresql:// URL, for the journal, the record and runs."""
    rules: list[RuleSettings] = []
    approve: Words = ["destructive"]
    """Effects or tool globs whose calls a person must approve. `assumed` is any unknown effect."""
    pins: Annotated[Literal["off", "warn", "enforce"], BeforeValidator(_off)] = "warn"
    """What happens when a tool's definition changes after it was first seen."""
    expose: Literal["all", "search", "auto"] = "auto"
    """Show a model all its tools, or tools that search them. `auto` goes by how many there are."""
    embeddings: Annotated[EmbeddingsEndpoint | str, BeforeValidator(_off)] = DEFAULT_MODEL
    """For search by meaning: a hub name, a folder, an OpenAI-compatible endpoint, or off."""
    skills: Words = []
    """Folders of skills."""
    models: dict[Literal["main", "planner", "helper"], ModelSettings] = {}
    """`planner` and `helper` default to `main`."""
    search: SearchSettings = SearchSettings()
    gateway: GatewaySettings = GatewaySettings()
    temporal: TemporalSettings = TemporalSettings()
    limits: LimitSettings = LimitSettings()
    record: RecordSettings = RecordSettings()
