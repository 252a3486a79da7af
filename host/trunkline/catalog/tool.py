"""One tool as the host knows it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from mcp.shared.inbound import find_invalid_x_mcp_header

from trunkline.catalog.names import plain_name
from trunkline.catalog.portable import MalformedSchema, Portable, make_portable
from trunkline.registry.schema import Effect, ToolSettings
from trunkline.upstream.server import Server
from trunkline_common.json_values import Json, as_array, as_object, is_object

if TYPE_CHECKING:
    from trunkline.catalog.validation import Validator

CALL = "tools/call"
_NO_SETTINGS, _A_READ = ToolSettings(), ToolSettings(effect="read")
# An effect that nothing states is destructive by MCP's defaults, and is treated as a write.
_STRICTNESS: tuple[Effect | None, ...] = ("read", "write", None, "destructive")


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    """The name that models and callers use."""
    server: Server
    definition: Json
    """As the server listed it."""
    portable: Portable
    builtin: bool = False
    """One of the host's own, which no server runs."""
    method: str = CALL
    """A resource or a prompt is read down the same path, as a tool with another method."""
    parts: "tuple[Tool, ...] | None" = None
    """For a workflow, the tools that it cannot do without."""
    only_for: tuple[str, ...] | None = None
    """The principals in whose sessions the server offers it, if it does not in all."""
    accepted: bool = True
    """False if it changed since it was pinned, or is new and must be accepted first."""
    pinned: Json | None = None
    """The definition that it changed from. It keeps the stricter of the two effects."""

    @property
    def served(self) -> bool:
        """Whether it is a server's tool: what pins and approvals are about."""
        return not self.builtin and self.method == CALL and self.parts is None

    @property
    def own_name(self) -> str:
        return self.definition["name"]

    @cached_property
    def spellings(self) -> tuple[str, ...]:
        """A glob is matched against both, so that no rename takes a tool out of its reach."""
        return tuple({self.name, plain_name(self.server.prefix, self.own_name)})

    @property
    def description(self) -> str:
        return str(self.definition.get("description") or self.definition.get("title") or "")

    @cached_property
    def input_schema(self) -> Json:
        """What a caller's arguments must fit: the server's schema, less the idempotency key."""
        return _without(self.definition.get("inputSchema"), self.idempotency_key)

    @cached_property
    def idempotency_key(self) -> str | None:
        """None unless the tool has that argument: a server that ignored it would write twice."""
        return _idempotency_key(self.server, self.definition)

    @cached_property
    def status_tool(self) -> "Tool | None":
        name = self.settings.status_tool
        listed = self.server.listing.tools if name and self.server.listing else []
        found = [as_object(other) for other in listed if as_object(other).get("name") == name]
        with suppress(MalformedSchema):
            for definition in found[:1]:
                tool = read_tool(self.server, definition)
                return None if tool.writes else tool
        return None

    @cached_property
    def settings(self) -> ToolSettings:
        if self.method != CALL:
            return _A_READ
        return self.server.settings.tools.get(self.own_name, _NO_SETTINGS)

    @cached_property
    def stated_effect(self) -> Effect | None:
        """The effect by the registry's word or a believable annotation, if there is one."""
        if self.settings.effect:
            return self.settings.effect
        trusted = self.server.settings.is_trusted
        definitions = filter(None, (self.definition, self.pinned))
        effects: list[Effect | None] = [_annotated(one, trusted) for one in definitions]
        return max(effects, key=_STRICTNESS.index)

    @property
    def keeps_pinned_effect(self) -> bool:
        """Whether it would have a milder effect if its change were accepted."""
        return self.stated_effect != replace(self, pinned=None).stated_effect

    @property
    def effect(self) -> Effect:
        return self.stated_effect or "write"

    @property
    def writes(self) -> bool:
        return self.effect != "read"

    @cached_property
    def scope(self) -> str:
        return self.settings.scope or f"{self.server.name}:{'write' if self.writes else 'read'}"

    @property
    def timeout(self) -> float:
        return self.settings.timeout or self.server.settings.timeout

    @cached_property
    def argument_check(self) -> "Validator":
        from trunkline.catalog.validation import Validator

        return Validator(self.input_schema)

    @cached_property
    def output_check(self) -> "Validator | None":
        from trunkline.catalog.validation import Validator

        schema = self.definition.get("outputSchema")
        return Validator(schema) if is_object(schema) else None


def read_tools(server: Server) -> tuple[list[Tool], dict[str, str]]:
    """The server's usable tools under their plain names, and why any other was set aside."""
    tools: dict[str, Tool] = {}
    set_aside: dict[str, str] = {}
    for index, definition in enumerate(server.listing.tools if server.listing else []):
        name = as_object(definition).get("name")
        if not is_object(definition) or not isinstance(name, str) or not name:
            set_aside[f"#{index + 1}"] = "it has no name"
        elif not server.settings.offers(name):
            continue
        elif name in tools:
            if definition != tools[name].definition:
                set_aside[name] = "it is listed twice with different definitions; the first is used"
        else:
            try:
                tools[name] = read_tool(server, definition)
            except MalformedSchema as error:
                set_aside[name] = str(error)
    return list(tools.values()), set_aside


def read_tool(server: Server, definition: Json, *, builtin: bool = False) -> Tool:
    schema = definition.get("inputSchema")
    if schema is not None and not is_object(schema):
        raise MalformedSchema("its inputSchema is not an object")
    if as_object(definition.get("execution")).get("taskSupport") == "required":
        raise MalformedSchema("it runs only as an MCP task, which Trunkline does not start")
    portable = make_portable(_without(schema, _idempotency_key(server, definition)))
    if problem := find_invalid_x_mcp_header(schema):
        raise MalformedSchema(problem)
    name = plain_name(server.prefix, definition["name"])
    listing, own_name = server.listing, definition["name"]
    if listing is None:
        return Tool(name, server, definition, portable, builtin)
    return Tool(
        name,
        server,
        definition,
        portable,
        only_for=tuple(listing.private[own_name]) if own_name in listing.private else None,
        accepted=own_name not in listing.unaccepted,
        pinned=listing.unaccepted.get(own_name),
    )


def _annotated(definition: Json, trusted: bool) -> Effect | None:
    hints = as_object(definition.get("annotations"))
    if trusted and hints.get("readOnlyHint") is True:  # MCP gives the other hints no meaning then
        return "read"
    if hints.get("destructiveHint") is True:
        return "destructive"
    if trusted and (hints.get("readOnlyHint") is False or hints.get("destructiveHint") is False):
        return "write"
    return None


def _idempotency_key(server: Server, definition: Json) -> str | None:
    key = server.settings.tools.get(definition["name"], _NO_SETTINGS).idempotency_key
    properties = as_object(as_object(definition.get("inputSchema")).get("properties"))
    return key if key in properties else None


def _without(schema: object, key: str | None) -> Json:
    whole = as_object(schema)
    if key is None:
        return whole
    return whole | {
        "properties": {name: rule for name, rule in whole["properties"].items() if name != key},
        "required": [name for name in as_array(whole.get("required")) if name != key],
    }
