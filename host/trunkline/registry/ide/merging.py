"""Serving one server once, although several IDEs have it under different names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import ValidationError

from trunkline.registry.aliases import Alias
from trunkline.registry.document import KeyPath
from trunkline.registry.ide.additions import (
    ConflictingAdditions,
    combine_additions,
    find_overruled,
    is_switched_off,
    with_additions,
)
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.origin import real_path
from trunkline.registry.ide.sameness import CONNECTION_KEYS, connection_of, program_of
from trunkline.registry.source_settings import ServerSettings
from trunkline_common.json_values import Json


@dataclass(eq=False)
class IdeServer:
    """A server with all the entries that stand for it. The first gives its name and command."""

    entries: list[IdeEntry]
    limits: ServerLimits
    additions: Json = field(default_factory=dict[str, object])
    """What the registry adds to its entries, with all of its names combined."""
    aliases: list[Alias] = field(default_factory=list[Alias])
    has_unset_variable: bool = False
    """True if its additions need one. They are then incomplete."""
    _additions_by_name: dict[str, Json] = field(default_factory=dict[str, Json])
    """Those of each name, before they were combined. Empty while it has one name."""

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

    def is_limited_by(self, off: "IdeServer") -> bool:
        """Whether an entry that its IDE has switched off would be part of this server if on."""
        entry = off.entries[0]
        path = real_path(entry.origin.path)
        elsewhere = [one for one in self.entries if real_path(one.origin.path) != path]
        if elsewhere and self.connection == off.connection:
            return True
        same_name = [one for one in elsewhere if one.name == entry.name]
        return any(program_of(one.settings) == program_of(entry.settings) for one in same_name)

    def absorb(self, twin: "IdeServer") -> None:
        """Raises `ConflictingAdditions`, and then changes nothing."""
        self._combine_with(twin.name, twin.additions)
        self.aliases.append(_alias(twin.name, twin.additions, is_served=True))
        self.entries += twin.entries
        self.add_limits(twin.limits)

    def add_limits(self, limits: ServerLimits) -> None:
        """An entry that is switched off does not switch off the others."""
        self.limits = self.limits.combine(replace(limits, off=None))

    def add_name(self, name: str, additions: Json, *, is_served: bool) -> None:
        """For a name that no entry serves now. Raises `ConflictingAdditions`."""
        rest = {key: value for key, value in additions.items() if key not in CONNECTION_KEYS}
        if not _is_valid(self.entries[0].settings | rest):
            raise ConflictingAdditions(next(iter(rest), "command"))
        if rest:
            self._combine_with(name, rest)
        elif is_served:  # its scopes still reach the server, so its defaults count
            try:
                self._combine_with(name, {})
            except ConflictingAdditions:
                is_served = False
        self.aliases.append(_alias(name, additions, is_served=is_served))

    def find_overruled_keys(self) -> Iterator[tuple[str, KeyPath]]:
        """Each name with each of its keys that gave way to another name's stricter value."""
        for name, written in self._additions_by_name.items():
            for key in find_overruled(self.entries[0].settings, written, self.additions):
                yield name, key

    def find_names_switched_off(self) -> list[str]:
        """Of a server with several names, those that have `enabled: false` in the registry."""
        settings, by_name = self.entries[0].settings, self._additions_by_name
        return [name for name in by_name if is_switched_off(settings, by_name[name])]

    def _combine_with(self, name: str, additions: Json) -> None:
        combined = combine_additions(self.entries[0].settings, self.additions, additions)
        self._additions_by_name.setdefault(self.name, self.additions)
        self._additions_by_name[name] = additions
        self.additions = combined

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
