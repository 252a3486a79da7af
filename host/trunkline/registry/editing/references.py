"""The places in a registry that still name a server, after its entry was removed."""

import re
from collections.abc import Iterator

from trunkline.registry.document import KeyPath
from trunkline.registry.loader import Registry
from trunkline_common.json_values import as_object

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)")


def find_references(registry: Registry, name: str, entry: object) -> list[str]:
    """One message for each, with its line. `entry` is what was written under the name."""
    prefix = as_object(entry).get("prefix") or name
    tool_name = re.compile(rf"(?<![\w-]){re.escape(str(prefix))}__|^{re.escape(name)}[_*]*\*$")
    problem = registry.document.problem
    tools = [
        problem(place, text) for place, text in _tool_texts(registry) if tool_name.search(text)
    ]
    scopes = [
        problem(place, text) for place, text in _scopes(registry) if text.startswith(f"{name}:")
    ]
    return [*tools, *scopes]


def find_unused_variables(registry: Registry, entry: object) -> list[str]:
    """The variables that the entry used, and that no other place does."""
    still_used = set(_VARIABLE.findall(repr(registry.document.data)))
    return sorted(set(_VARIABLE.findall(repr(entry))) - still_used - set(registry.secrets))


def _tool_texts(registry: Registry) -> Iterator[tuple[KeyPath, str]]:
    settings = registry.settings
    for index, rule in enumerate(settings.rules):
        yield from ((("rules", index, "tools"), glob) for glob in rule.tools)
        yield ("rules", index, "require"), rule.require
    yield from ((("approve", index), glob) for index, glob in enumerate(settings.approve))
    for name, principal in settings.principals.items():
        yield from ((("principals", name, "allow"), glob) for glob in principal.allow or [])
        yield from ((("principals", name, "deny"), glob) for glob in principal.deny)


def _scopes(registry: Registry) -> Iterator[tuple[KeyPath, str]]:
    for name, principal in registry.settings.principals.items():
        yield from ((("principals", name, "scopes"), scope) for scope in principal.scopes)
    for name, server in registry.settings.servers.items():
        for tool, settings in server.tools.items():
            yield ("servers", name, "tools", tool, "scope"), settings.scope or ""
