"""The keys of registry.yaml. Editors get these models as a JSON Schema."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
)

from trunkline.registry.fields import Seconds, Section, StringList, Text
from trunkline.registry.model_settings import ModelSettings
from trunkline.registry.notify_settings import NotifySettings
from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.registry.sign_in_settings import IssuerSettings
from trunkline.registry.source_settings import PythonSettings, ServerSettings, SourceSettings
from trunkline_common.json_values import as_object
from trunkline_common.search.settings import DEFAULT_MODEL, EmbeddingsEndpoint, Fusion

_SettingsT = TypeVar("_SettingsT", bound=SourceSettings)
_CENTURY_SECONDS = 100 * 365 * 86_400

AnySourceSettings = ServerSettings | PythonSettings | OpenApiSettings
SOURCE_KEYS = ("command", "url", "python", "openapi")
"""An entry under `servers` says where its tools come from with one of these."""


def _as_source(entry: object) -> object:
    """The kind is chosen first. pydantic would report the entry's mistakes once for each kind."""
    if isinstance(entry, SourceSettings):
        return entry
    keys = as_object(entry).keys()
    if len(kinds := [key for key in ("command", "python", "openapi") if key in keys]) > 1:
        raise ValueError(f"has both `{kinds[0]}` and `{kinds[1]}`. Give each its own entry")
    if "python" in keys:
        return PythonSettings.model_validate(entry)
    if "openapi" in keys:
        return OpenApiSettings.model_validate(entry)
    return ServerSettings.model_validate(entry)


def _as_path_section(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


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


class PrincipalSettings(Section):
    """A caller's role: how it is identified, and what it may call."""

    token: Text | None = None
    """The bearer token that identifies this principal over HTTP."""
    claims: dict[str, StringList] = {}
    """A JWT from the gateway's issuer is this principal if each claim has one of these values."""
    scopes: StringList = []
    """Scopes or globs, such as tickets:read or "*:read"."""
    allow: StringList | None = None
    """Globs of tools. If it is set, all other tools are refused. It grants no scope."""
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
    hook_seconds: Seconds = 10
    """The time limit of one hook for one call, in seconds."""
    code_seconds: Seconds = 30
    """Seconds for which `run_code` may compute, and may sleep. Its calls do not count."""
    code_calls: Annotated[int, Field(ge=1, le=100_000)] = 1000
    """The most calls that one `run_code` may make."""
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
    learn: bool = True
    """Learn from each search that a successful call follows, and use what was learned."""
    examples: Annotated[str, Field(min_length=1)] | None = None
    """A file of queries with their tools to learn from, in the format of `eval search`."""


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
    servers: dict[str, Annotated[AnySourceSettings, BeforeValidator(_as_source)]]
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
    hooks: StringList = []
    """Python files or modules with a function `before_call`, `after_call`, or both."""
    rules: list[RuleSettings] = []
    approve: StringList = ["destructive"]
    """Effects or tool globs whose calls a person must approve. `assumed` is any unknown effect."""
    pins: Annotated[Literal["off", "warn", "enforce"], BeforeValidator(_false_as_off)] = "warn"
    """What happens when a tool's definition changes after it was first seen."""
    expose: Literal["all", "search", "code", "auto"] = "auto"
    """Show a model all its tools, or tools that search them. `auto` decides by their number.

    `code` is `search`, and a tool that runs Python which calls the others.
    """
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
    def enabled_servers(self) -> dict[str, AnySourceSettings]:
        return {name: entry for name, entry in self.servers.items() if entry.enabled}

    @property
    def mcp_servers(self) -> dict[str, ServerSettings]:
        """Also those that are switched off."""
        return {name: one for name, one in self.servers.items() if isinstance(one, ServerSettings)}

    def entry(self, name: str, kind: type[_SettingsT]) -> _SettingsT:
        """An entry under `servers` that is known to be of this kind."""
        entry = self.servers[name]
        assert isinstance(entry, kind)
        return entry

    @property
    def loads_shipped_skills(self) -> bool:
        return bool(self.skills) if self.shipped_skills is None else self.shipped_skills
