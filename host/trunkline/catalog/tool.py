"""Tools as the host sees them, read from a source's listing."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from trunkline.catalog.builtin import RUN_CODE
from trunkline.catalog.names import hashed_name, is_valid, plain_name
from trunkline.catalog.plain_arguments import PlainArguments
from trunkline.catalog.portable import MalformedSchema, PortableSchema, make_portable
from trunkline.protocol.header_parameters import find_invalid_header_mark, marks_headers
from trunkline.registry.document import find_similar, format_suggestion
from trunkline.registry.source_settings import Effect, SourceSettings, ToolSettings
from trunkline.sources.request import CALL
from trunkline.sources.source import ToolSource
from trunkline_common.json_values import Json, as_array, as_object, is_object

if TYPE_CHECKING:
    from trunkline.catalog.validation import SchemaValidator

_NO_SETTINGS, _READ_SETTINGS = ToolSettings(), ToolSettings(effect="read")
# An effect that nothing states is destructive by MCP's defaults, and is treated as a write.
_STRICTNESS: tuple[Effect | None, ...] = ("read", "write", None, "destructive")
_COMBINING_KEYWORDS = (
    *("$ref", "allOf", "anyOf", "oneOf", "if"),
    *("dependencies", "dependentRequired", "dependentSchemas", "minProperties"),
)


@dataclass(frozen=True)
class Naming:
    """What a tool is called under one of its server's names."""

    server: str
    name: str
    names: frozenset[str]
    """`name`, and what it would be if it were not renamed or hashed."""
    is_served: bool = True


@dataclass(frozen=True, eq=False)
class Tool:
    """One tool of one source: its name, schema, effect and settings. It never changes."""

    name: str
    """The name that models and callers use."""
    source: ToolSource
    source_settings: SourceSettings
    """As they were when the tool was read, so that a reload changes no tool."""
    definition: Json
    """As its source listed it."""
    portable: PortableSchema
    """The arguments that a model may give."""
    method: str = CALL
    """A resource or a prompt goes through the pipeline too, as a tool with another method."""
    required_tools: "tuple[Tool, ...] | None" = None
    """For a workflow, the tools of its steps that are not optional."""
    only_for: tuple[str, ...] | None = None
    """The persons in whose sessions the server offers it, if it does not in all."""
    accepted: bool = True
    """False if it changed since it was pinned, or is new and must be accepted first."""
    pinned: Json | None = None
    """The definition that it changed from. It keeps the stricter of the two effects."""
    declared_key: str | None = None
    """The idempotency key that its source declares. The registry's overrides it."""
    shared_name: str | None = None
    """The name that it would have if no other tool of its source had that name too."""

    @cached_property
    def is_builtin(self) -> bool:
        return self.source.is_builtin

    @cached_property
    def is_workflow(self) -> bool:
        return self.required_tools is not None

    @cached_property
    def runs_code(self) -> bool:
        return self.is_builtin and self.name == RUN_CODE

    @cached_property
    def makes_calls(self) -> bool:
        """A workflow or code. Its writes are child calls, and it continues by its key."""
        return self.is_workflow or self.runs_code

    @cached_property
    def is_external(self) -> bool:
        """Whether it is a tool of one of the registry's sources. Pins are only for those."""
        return self.method == CALL and not self.is_builtin and not self.is_workflow

    @property
    def hashed_name(self) -> str:
        """A name that reaches it whether or not its plain name is valid and unique."""
        return hashed_name(self.source.name, self.source.prefix, self.own_name)

    @cached_property
    def own_name(self) -> str:
        return self.definition["name"]

    @cached_property
    def short_name(self) -> str:
        """Without the prefix: the registry's name for it, or else the server's."""
        return self.settings.name or self.own_name

    @cached_property
    def all_names(self) -> tuple[str, ...]:
        """A glob is matched against each, so that a new name or a hashed one escapes no rule."""
        return tuple({name for naming in self.namings for name in naming.names})

    @cached_property
    def served_names(self) -> tuple[str, ...]:
        """Those of `all_names` by which a list of allowed tools may name it."""
        return tuple({name for one in self.namings if one.is_served for name in one.names})

    @cached_property
    def namings(self) -> tuple[Naming, ...]:
        """Its names under its server's own name, and then under each alias of the server.

        A shared name comes last. It is not served, so it restricts the tool and grants nothing.
        """
        source, unprefixed = self.source, (self.own_name, self.short_name)
        plain = {plain_name(source.prefix, one) for one in unprefixed}
        namings = [Naming(source.name, self.name, frozenset({self.name, *plain}))]
        for alias in (source.signs_in_to or source).base.aliases:
            plain = {plain_name(alias.prefix, one) for one in unprefixed}
            name = plain_name(alias.prefix, self.short_name)
            if self.method == CALL and not is_valid(name):
                name = hashed_name(alias.name, alias.prefix, self.own_name)
            namings.append(Naming(alias.name, name, frozenset({name, *plain}), alias.is_served))
        if self.under_shared_name:
            namings += [replace(one, is_served=False) for one in self.under_shared_name.namings]
        return tuple(namings)

    @cached_property
    def under_shared_name(self) -> "Tool | None":
        """The tool as it was, or would be, with its shared name to itself."""
        if self.shared_name is None:
            return None
        settings = self.source_settings.tools.get(self.shared_name, _NO_SETTINGS)
        return replace(
            self,
            name=plain_name(self.source.prefix, settings.name or self.shared_name),
            definition=self.definition | {"name": self.shared_name},
            shared_name=None,
        )

    @cached_property
    def alias_names(self) -> tuple[str, ...]:
        """The names that call it besides `name`. They are not listed."""
        return tuple(one.name for one in self.namings[1:] if one.is_served)

    @property
    def description(self) -> str:
        if self.settings.description is not None:
            return self.settings.description
        return str(self.definition.get("description") or self.definition.get("title") or "")

    @cached_property
    def input_schema(self) -> Json:
        """What the arguments must fit: the server's schema, less the idempotency key."""
        return _without(self.definition.get("inputSchema"), [self.idempotency_key])

    @cached_property
    def shown_schema(self) -> Json:
        """For an MCP client: `input_schema`, less the fixed arguments."""
        if self.settings.fixed and not self.input_schema.keys().isdisjoint(_COMBINING_KEYWORDS):
            return self.portable.schema  # any of its parts may ask for a fixed argument
        return _without(self.input_schema, list(self.settings.fixed))

    @cached_property
    def idempotency_key(self) -> str | None:
        """None unless the tool has that argument: a server that ignored it would write twice."""
        return _idempotency_key(self.settings, self.definition, self.declared_key)

    @cached_property
    def status_tool(self) -> "Tool | None":
        name = self.settings.status_tool
        listed = self.source.listing.tools if name and self.source.listing else []
        found = [as_object(other) for other in listed if as_object(other).get("name") == name]
        with suppress(MalformedSchema):
            for definition in found[:1]:
                tool = read_tool(self.source, definition)
                return None if tool.is_write else tool
        return None

    @cached_property
    def settings(self) -> ToolSettings:
        if self.method != CALL:
            return _READ_SETTINGS
        return _settings_for(self.source_settings, self.definition, self.shared_name)

    @cached_property
    def stated_effect(self) -> Effect | None:
        """The effect that the registry or a trusted annotation states, if one does."""
        if self.settings.effect:
            return self.settings.effect
        trusted = self.source_settings.is_trusted
        definitions = filter(None, (self.definition, self.pinned))
        effects: list[Effect | None] = [_annotated(one, trusted) for one in definitions]
        return max(effects, key=_STRICTNESS.index)

    @property
    def keeps_pinned_effect(self) -> bool:
        """Whether it would have a milder effect if its change were accepted."""
        return self.stated_effect != replace(self, pinned=None).stated_effect

    @cached_property
    def effect(self) -> Effect:
        return self.stated_effect or "write"

    @cached_property
    def is_write(self) -> bool:
        return self.effect != "read"

    @cached_property
    def scope(self) -> str:
        return self.scope_as(self.source.name)

    def scope_as(self, server: str) -> str:
        """The scope that grants it under one of its server's names."""
        return self.settings.scope or f"{server}:{'write' if self.is_write else 'read'}"

    @cached_property
    def timeout(self) -> float:
        return self.settings.timeout or self.source_settings.timeout

    @cached_property
    def marks_headers(self) -> bool:
        return marks_headers(self.input_schema)

    @cached_property
    def plain_arguments(self) -> PlainArguments:
        return PlainArguments(self.input_schema)

    @cached_property
    def argument_validator(self) -> "SchemaValidator":
        from trunkline.catalog.validation import SchemaValidator

        return SchemaValidator(self.input_schema)

    @cached_property
    def output_validator(self) -> "SchemaValidator | None":
        from trunkline.catalog.validation import SchemaValidator

        schema = self.definition.get("outputSchema")
        return SchemaValidator(schema) if is_object(schema) else None


def read_tools(source: ToolSource) -> tuple[list[Tool], dict[str, str]]:
    """The server's usable tools under their plain names, and why any other was set aside."""
    tools: dict[str, Tool] = {}
    unusable = source.listing.set_aside if source.listing else {}
    set_aside = {name: why for name, why in unusable.items() if source.settings.offers(name)}
    shared_names = source.listing.shared_names if source.listing else {}
    for index, definition in enumerate(source.listing.tools if source.listing else []):
        name = as_object(definition).get("name")
        if not is_object(definition) or not isinstance(name, str) or not name:
            set_aside[f"#{index + 1}"] = "it has no name"
        elif not source.settings.offers(name):
            continue
        elif not _settings_for(source.settings, definition, shared_names.get(name)).enabled:
            set_aside[name] = f"it shares the name {shared_names[name]}, which is switched off"
        elif name in tools:
            if definition != tools[name].definition:
                set_aside[name] = "it is listed twice with different definitions; the first is used"
        else:
            try:
                tools[name] = read_tool(source, definition)
            except MalformedSchema as error:
                set_aside[name] = str(error)
    return list(tools.values()), set_aside


def read_tool(source: ToolSource, definition: Json) -> Tool:
    schema = definition.get("inputSchema")
    if schema is not None and not is_object(schema):
        raise MalformedSchema("its inputSchema is not an object")
    if as_object(definition.get("execution")).get("taskSupport") == "required":
        raise MalformedSchema("it runs only as an MCP task, which Trunkline does not start")
    declared_key = source.declared_idempotency_key(definition)
    listing, own_name = source.listing, definition["name"]
    shared_name = listing.shared_names.get(own_name) if listing else None
    settings = _settings_for(source.settings, definition, shared_name)
    key = _idempotency_key(settings, definition, declared_key)
    portable = make_portable(_without(schema, [key]))
    if problem := find_invalid_header_mark(schema):
        raise MalformedSchema(problem)
    if settings.fixed:
        portable = _hide_fixed(portable, settings.fixed, key)
    name = plain_name(source.prefix, settings.name or own_name)
    if listing is None:
        return Tool(name, source, source.settings, definition, portable, declared_key=declared_key)
    return Tool(
        name,
        source,
        source.settings,
        definition,
        portable,
        only_for=tuple(listing.private[own_name]) if own_name in listing.private else None,
        accepted=own_name not in listing.unaccepted,
        pinned=listing.unaccepted.get(own_name),
        declared_key=declared_key,
        shared_name=shared_name,
    )


def _settings_for(
    settings: SourceSettings, definition: Json, shared_name: str | None
) -> ToolSettings:
    """A tool's own settings, over those of its shared name.

    Those may have been written for another of the tools, so they take no safeguard away.
    """
    own = settings.tools.get(definition["name"], _NO_SETTINGS)
    shared = settings.tools.get(shared_name) if shared_name else None
    if shared is None:
        return own
    changes: dict[str, object] = {"name": None}
    if shared.approve is False:
        changes["approve"] = None
    stated = _annotated(definition, settings.is_trusted)
    if _STRICTNESS.index(shared.effect) < _STRICTNESS.index(stated):
        changes["effect"] = None
    changes |= {key: getattr(own, key) for key in own.model_fields_set}
    return shared.model_copy(update=changes | {"fixed": shared.fixed | own.fixed})


def _annotated(definition: Json, trusted: bool) -> Effect | None:
    hints = as_object(definition.get("annotations"))
    if trusted and hints.get("readOnlyHint") is True:  # MCP gives the other hints no meaning then
        return "read"
    if hints.get("destructiveHint") is True:
        return "destructive"
    if trusted and (hints.get("readOnlyHint") is False or hints.get("destructiveHint") is False):
        return "write"
    return None


def _idempotency_key(settings: ToolSettings, definition: Json, declared: str | None) -> str | None:
    key = settings.idempotency_key or declared
    properties = as_object(as_object(definition.get("inputSchema")).get("properties"))
    return key if key in properties else None


def _hide_fixed(
    portable: PortableSchema, fixed: Collection[str], idempotency_key: str | None
) -> PortableSchema:
    """A misspelt name would leave the real argument to the model, so the tool is set aside."""
    if idempotency_key in fixed:
        raise MalformedSchema(f"the registry fixes {idempotency_key}, which the host must fill in")
    schema = portable.schema
    keys = {portable.original_keys.get(key, key): key for key in as_object(schema["properties"])}
    takes_others = not keys or schema.get("additionalProperties", False) is not False
    for name in fixed:
        if name not in keys and (find_similar(name, keys) or not takes_others):
            raise MalformedSchema(
                f"the registry fixes {name}, but the tool has no such argument. "
                f"{format_suggestion(name, keys)}".rstrip(".")
            )
    return replace(portable, schema=_without(schema, [keys.get(name, name) for name in fixed]))


def _without(schema: object, keys: Collection[str | None]) -> Json:
    whole = as_object(schema)
    if not any(key is not None for key in keys):
        return whole
    properties = as_object(whole.get("properties")).items()
    return whole | {
        "properties": {name: rule for name, rule in properties if name not in keys},
        "required": [name for name in as_array(whole.get("required")) if name not in keys],
    }
