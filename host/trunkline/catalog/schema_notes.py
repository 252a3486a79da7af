"""What a schema says that a Python type cannot, in a few words for a comment."""

from collections.abc import Iterable

from trunkline.catalog.python_text import literal, one_line
from trunkline.catalog.schema_spellings import with_numeric_bounds
from trunkline_common.json_values import Json

_NUMBER_RULES = {
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
    "multipleOf": "multiple of",
}
_SIZE_RULES = (("minLength", "maxLength", "chars"), ("minItems", "maxItems", "items"))


def notes_on(schema: Json, max_chars: int) -> list[str]:
    """Its description, and then its constraints."""
    notes: list[str] = []
    if isinstance(description := schema.get("description"), str):
        notes.append(one_line(description, max_chars))
    bounds = with_numeric_bounds({key: schema[key] for key in _NUMBER_RULES if key in schema})
    rules = [
        f"{words} {number}"
        for key, words in _NUMBER_RULES.items()
        if (number := _number(bounds.get(key)))
    ]
    for least, most, unit in _SIZE_RULES:
        if size := _size(_number(schema.get(least) or None), _number(schema.get(most))):
            rules.append(f"{size} {unit}" if size != "at least 1" else "not empty")
    for key in ("format", "pattern"):
        if isinstance(text := schema.get(key), str):
            rules.append(f"{key} {one_line(text, max_chars)}")
    return [note for note in (*notes, ", ".join(rules)) if note]


def join_notes(notes: Iterable[str]) -> str:
    """The first note, and the others in brackets, so that it is plain where a pattern ends."""
    first, *others = dict.fromkeys(notes)
    return f"{first} ({'; '.join(others)})" if others else first


def _size(least: str | None, most: str | None) -> str | None:
    if least and most:
        return least if least == most else f"{least} to {most}"
    if least:
        return f"at least {least}"
    return most and f"at most {most}"


def _number(value: object) -> str | None:
    return literal(value) if type(value) in (int, float) else None
