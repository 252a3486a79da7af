"""The registry's rules on a call's arguments, and the summary of a call for a person."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Generic, TypeVar

from trunkline.catalog.tool import Naming, Tool
from trunkline.guard.expressions import EvaluationError, Expression, Template, Variables
from trunkline.guard.permissions import Actor
from trunkline.guard.summaries import describe, fill
from trunkline.registry.document import Document, KeyPath, format_suggestion
from trunkline.registry.globs import Globs
from trunkline.registry.loader import Registry
from trunkline.registry.schema import RuleSettings
from trunkline_common.errors import Code, Failure, UsageError
from trunkline_common.json_values import Json, as_object
from trunkline_common.terminal import printable

log = logging.getLogger(__name__)

Compiled = TypeVar("Compiled", Expression, Template)

_NAMES = ("args", "principal", "tool", "now")


class _LazyCel(Generic[Compiled]):
    """Text in the registry that is compiled when it is first needed."""

    def __init__(
        self, kind: Callable[[str], Compiled], text: str, document: Document, place: KeyPath
    ) -> None:
        self._kind: Callable[[str], Compiled] = kind
        self._text, self._document, self._place = text, document, place

    @cached_property
    def _outcome(self) -> Compiled | str:
        try:
            compiled = self._kind(self._text)
        except ValueError as error:
            return f"does not compile: {error}."
        if unknown := sorted(compiled.names.difference(_NAMES)):
            return f"there is no variable `{unknown[0]}`. {format_suggestion(unknown[0], _NAMES)}"
        return compiled

    def problem(self) -> str | None:
        outcome = self._outcome
        return self._document.problem(self._place, outcome) if isinstance(outcome, str) else None

    def compiled(self) -> Compiled:
        outcome = self._outcome
        if isinstance(outcome, str):
            log.warning("%s", self.problem())
            raise EvaluationError("it does not compile")
        return outcome


class _Rule:
    def __init__(self, settings: RuleSettings, document: Document, place: KeyPath) -> None:
        self.tools = Globs(settings.tools)
        self._words = frozenset(re.findall(r"[\w.-]+", settings.require))
        self.require = _LazyCel(Expression, settings.require, document, (*place, "require"))
        self.reason = _LazyCel(Template, settings.reason or "", document, (*place, "reason"))

    def name_for(self, naming: Naming) -> str:
        """Of a renamed tool. A rule that was written for its old name must still apply."""
        if naming.name in self._words:
            return naming.name
        return min(naming.names & self._words, default=naming.name)

    def violation(self, variables: Variables) -> str | None:
        try:
            allowed = self.require.compiled().value(variables)
            if not isinstance(allowed, bool):
                raise EvaluationError("it is neither true nor false")
        except EvaluationError as cause:
            message = f"A rule could not be evaluated: {printable(str(cause))}."
            reason = self._reason(variables)
            return f"{message} Its reason: {reason}" if reason else message
        if allowed:
            return None
        return self._reason(variables) or "A rule does not allow this call. Tell the user."

    def _reason(self, variables: Variables) -> str:
        try:
            return fill(self.reason.compiled(), variables)
        except EvaluationError:
            return ""


class Rules:
    """The rules and summaries of one version of the registry.

    With `lazily`, mistakes are raised only by `compile`. Until then a broken rule refuses.
    """

    def __init__(self, registry: Registry, lazily: bool = False) -> None:
        document, settings = registry.document, registry.settings
        self._rules = [_Rule(rule, document, ("rules", n)) for n, rule in enumerate(settings.rules)]
        self._summaries = {
            (server, name): _LazyCel(
                Template, tool.summary, document, ("servers", server, "tools", name, "summary")
            )
            for server, entry in settings.servers.items()
            for name, tool in entry.tools.items()
            if tool.summary
        }
        self._covering: dict[tuple[str, ...], list[_Rule]] = {}
        if not lazily:
            self.compile()

    def compile(self) -> None:
        """Raises UsageError with the line of each mistake. It may be run in a thread."""
        sources = [source for rule in self._rules for source in (rule.require, rule.reason)]
        found = (source.problem() for source in (*sources, *self._summaries.values()))
        if problems := list(filter(None, found)):
            raise UsageError("\n".join(problems[:20]))

    def check(self, actor: Actor, tool: Tool, arguments: Json) -> None:
        if not (rules := self._rules_for(tool)):
            return
        variables = variables_of(actor, tool, arguments)
        for naming in tool.namings:  # a rule may test `tool.server` for any of the server's names
            for rule in rules:
                name = rule.name_for(naming) if tool.settings.name else naming.name
                variables["tool"] |= {"name": name, "server": naming.server}
                if rule.tools.match(*naming.names) and (violation := rule.violation(variables)):
                    raise Failure(Code.PERMISSION_DENIED, f"{tool.name} was not run. {violation}")

    def covers_as_well(self, tool: Tool, other: Tool) -> bool:
        """Whether every rule that covers the first covers the other too."""
        return set(self._rules_for(tool)) <= set(self._rules_for(other))

    def _rules_for(self, tool: Tool) -> list[_Rule]:
        rules = self._covering.get(tool.all_names)
        if rules is None:
            rules = [rule for rule in self._rules if rule.tools.match(*tool.all_names)]
            if tool.is_external:  # a caller can make up names of resources without end
                self._covering[tool.all_names] = rules
        return rules

    def summary(self, actor: Actor, tool: Tool, arguments: Json) -> str:
        source = self._summaries.get((tool.source.name, tool.own_name))
        if source is None and tool.shared_name:
            source = self._summaries.get((tool.source.name, tool.shared_name))
        if source:
            with suppress(EvaluationError):
                if line := fill(source.compiled(), variables_of(actor, tool, arguments)):
                    return line
        # Declared arguments come first, so that a heap of invented ones cannot hide them.
        declared = as_object(tool.input_schema.get("properties"))
        first = {key: value for key, value in arguments.items() if key in declared}
        return describe(tool.name, first | arguments)


def variables_of(actor: Actor, tool: Tool, arguments: Json) -> Json:
    settings = actor.principal.settings
    # A registry may already have an attribute `person`, and its rules must keep their meaning.
    principal = {"person": actor.person} | settings.attributes
    return {
        "args": arguments,
        "principal": principal | {"name": actor.principal.name, "scopes": settings.scopes},
        "tool": {"name": tool.name, "server": tool.source.name, "effect": tool.effect},
        "now": datetime.now(UTC),
    }
