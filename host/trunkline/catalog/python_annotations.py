"""Python annotations and TypedDicts, and how they are written with their comments."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from trunkline.catalog.python_text import is_plain_name, quoted
from trunkline.catalog.schema_notes import join_notes


@dataclass(frozen=True)
class Annotation:
    """A Python type, as the members of a union, and the notes for its comment."""

    members: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " | ".join(self.members)

    def with_notes(self, notes: Iterable[str]) -> "Annotation":
        return Annotation(self.members, (*notes, *self.notes))


@dataclass(frozen=True)
class Member:
    """One key of an object."""

    key: str
    annotation: Annotation
    is_required: bool
    default: str | None
    """As Python."""

    @property
    def notes_with_default(self) -> tuple[str, ...]:
        notes = self.annotation.notes
        return (*notes, f"default {self.default}") if self.default else notes


@dataclass(frozen=True)
class Members:
    """The keys of an object."""

    shown: list[Member]
    others: Annotation | None
    """The type under any other key, if the schema says that there may be some."""
    notes: tuple[str, ...]


ANY = Annotation(("Any",))


def with_comment(code: str, notes: Collection[str]) -> str:
    return f"{code}  # {join_notes(notes)}" if notes else code


def class_text(name: str, members: Members, notes: Iterable[str]) -> str:
    notes = [*notes, *members.notes]
    if others := members.others:
        notes += [f"other keys: {others}", *others.notes]
    is_total = not members.shown or any(one.is_required for one in members.shown)
    total = "" if is_total else ", total=False"
    has_plain_keys = all(is_plain_name(one.key) for one in members.shown)
    lines: list[str] = []
    for one in members.shown:
        kind = f"NotRequired[{one.annotation}]" if is_total and not one.is_required else None
        kind = kind or str(one.annotation)
        code = f"{one.key}: {kind}" if has_plain_keys else f"{quoted(one.key)}: {kind},"
        lines.append(with_comment(f"    {code}", one.notes_with_default))
    if has_plain_keys:
        head = with_comment(f"class {name}(TypedDict{total}):", notes)
        return "\n".join([head, *(lines or ["    pass"])])
    head = with_comment(f'{name} = TypedDict("{name}", {{', notes)
    return "\n".join([head, *lines, f"}}{total})"])


def union_of(options: list[Annotation]) -> Annotation:
    members = dict.fromkeys(member for one in options for member in one.members)
    real = [one for one in options if one.members != ("None",)]
    notes: list[str] = []
    for one in options:
        if len(real) == 1 and one is real[0]:
            notes += one.notes
        else:
            notes += prefixed(f"if {one}", one.notes)
    ordered = sorted(members, key=lambda member: member == "None")
    return Annotation(tuple(ordered), tuple(notes))


def prefixed(prefix: str, notes: tuple[str, ...]) -> tuple[str, ...]:
    return (f"{prefix}: {join_notes(notes)}",) if notes else ()
