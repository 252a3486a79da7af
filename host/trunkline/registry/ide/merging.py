"""Serving one server once, although several IDEs have it under different names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import ValidationError

from trunkline.registry.aliases import Alias
from trunkline.registry.ide.additions import ConflictingAdditions, combine_additions, with_additions
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.origin import real_path
from trunkline.registry.ide.sameness import CONNECTION_KEYS, connection_of
from trunkline.registry.source_settings import ServerSettings
from trunkline_common.json_values import Json


@dataclass(eq=False)
class IdeServer:
    """A server with all the entries that stand for it. The first gives its name and command."""

    entries: list[IdeEntry]
    limits: ServerLimits
    additions: Json = field(default_factory=dict[str, object])
    """What the registry has for it under `servers`."""
    aliases: list[Alias] = field(default_factory=list[Alias])
    has_unset_variable: bool = False
    """True if its additions need one. They are then incomplete."""

    @property
    def name(self) -> str:
        return self.entries[0].name

    @property
    def names(self) -> list[str]:
        return [self.name, *(alias.name for alias in self.aliases)]

    @cached_property
    def connection(self) -> object | None:
        """None if it cannot be known, or if its settings have a mistake to report by its name."""
        entry = self.entries[0]
        if self.has_unset_variable or entry.find_problem(self.additions):
            return None
        settings = with_additions(entry.settings, self.additions)
        if not _is_valid(settings):
            return None
        return connection_of(settings, entry.origin.registry_folder)

    def is_twin_of(self, other: "IdeServer") -> bool:
        """Two entries of one file are two servers: their user wants two processes or sessions."""
        is_same = self.connection is not None and self.connection == other.connection
        return is_same and not self._shares_a_file_with(other)

    def differs_only_by_additions(self, other: "IdeServer") -> bool:
        if self.connection is None or other.connection is None or self._shares_a_file_with(other):
            return False
        one, another = self.entries[0], other.entries[0]
        has_placeholders = one.references.problems or another.references.problems
        return not has_placeholders and one.connection == another.connection

    def absorb(self, twin: "IdeServer") -> None:
        """Raises `ConflictingAdditions`, and then changes nothing."""
        self.additions = combine_additions(self.additions, twin.additions)
        self.aliases.append(_alias(twin.name, twin.additions, is_served=True))
        self.entries += twin.entries
        self.limits = self.limits.combine(twin.limits)

    def add_name(self, name: str, additions: Json, *, is_served: bool) -> None:
        """For a name that no entry serves now. Raises `ConflictingAdditions`."""
        rest = {key: value for key, value in additions.items() if key not in CONNECTION_KEYS}
        if not _is_valid(self.entries[0].settings | rest):
            raise ConflictingAdditions(next(iter(rest), "command"))
        if rest:
            self.additions = combine_additions(self.additions, rest)
        self.aliases.append(_alias(name, additions, is_served=is_served))

    def _shares_a_file_with(self, other: "IdeServer") -> bool:
        paths = {real_path(entry.origin.path) for entry in self.entries}
        return any(real_path(entry.origin.path) in paths for entry in other.entries)


def merge_twins(servers: Mapping[str, IdeServer]) -> tuple[dict[str, IdeServer], dict[str, str]]:
    """The servers that remain, and why some of them were not merged with an earlier one."""
    kept, reasons = dict[str, IdeServer](), dict[str, str]()
    for name, server in servers.items():
        for earlier in kept.values():
            if earlier.is_twin_of(server):
                try:
                    earlier.absorb(server)
                except ConflictingAdditions as conflict:
                    reasons[name] = _explain_apart(name, earlier, f"values of `{conflict.key}`")
                else:
                    reasons.pop(name, None)
                    break
            elif earlier.differs_only_by_additions(server):
                reasons[name] = _explain_apart(name, earlier, "settings for the connection")
        else:
            kept[name] = server
    return kept, reasons


def _explain_apart(name: str, earlier: IdeServer, what: str) -> str:
    return (
        f"{name} and {earlier.name} are the same in their IDEs, but have different {what} under "
        "`servers`. So they are two servers, and a rule for one does not cover the other."
    )


def _alias(name: str, additions: Json, *, is_served: bool) -> Alias:
    prefix = additions.get("prefix")
    return Alias(name, name if prefix is None else prefix, is_served)


def _is_valid(settings: Json) -> bool:
    try:
        ServerSettings.model_validate(settings)
    except ValidationError:
        return False
    return True
