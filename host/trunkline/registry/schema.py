"""The keys of registry.yaml. Editors get these models as a JSON Schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Effect = Literal["read", "write", "destructive"]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _as_text(value: object) -> object:
    """YAML reads `8080` and `true` as a number and a boolean; a process takes only text."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
Words = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class ToolSettings(Section):
    effect: Effect | None = None
    """What a call does. Default: a trusted server's annotations, else write."""
    scope: str | None = None
    """The scope that a caller needs. Default: <server>:read or <server>:write."""
    timeout: Seconds | None = None
    """Seconds for a call. Default: the server's."""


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
    prefix: str | None = None
    """Stands before each tool's name. Default: the server's key; "" for none."""
    timeout: Seconds = 30
    """Seconds for a call. Progress restarts it, up to ten times its length."""
    start_timeout: Seconds = 60
    """Seconds to start, negotiate and list tools."""
    forward_principal: bool = False
    """Tell this server who is calling."""
    trusted: bool | None = None
    """Believe its annotations. Default: true for a command, false for a URL."""
    tools: dict[str, ToolSettings] = {}
    """Settings by the server's own name for a tool."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`, and not both")
        misplaced = ("headers",) if self.command else ("args", "env", "cwd")
        for key in misplaced:
            if getattr(self, key):
                raise ValueError(f"`{key}` goes with `{'url' if self.command else 'command'}`")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        return self

    @property
    def is_trusted(self) -> bool:
        return self.command is not None if self.trusted is None else self.trusted


class PrincipalSettings(Section):
    token: Text | None = None
    """The bearer token that identifies this principal over HTTP."""
    scopes: Words = []
    """Scopes or globs, such as tickets:read or "*:read"."""
    deny: Words = []
    """Globs of tools that are refused, whatever the scopes."""
    attributes: dict[str, Any] = {}
    """Facts for rules and for servers, such as projects or limit."""


class Settings(Section):
    model_config = ConfigDict(title="Trunkline registry")

    version: Literal[1] = 1
    """The format of this file."""
    servers: dict[str, ServerSettings]
    principals: dict[str, PrincipalSettings] = {}
    """Who may call what. `local` may do everything unless it is listed here."""
