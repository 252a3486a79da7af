"""The documents and tickets that a run's calls found."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic_core import from_json

from trunkline_common.json_values import as_array, as_object

_MAX_CITATIONS = 12


@dataclass(frozen=True)
class Citation:
    """A document or a ticket that is listed under an answer."""

    name: str
    title: str


def find_citations(results: Iterable[str]) -> list[Citation]:
    """Each object with a `title` and a `document`, `key` or `url`. A result may be cut short."""
    found: dict[tuple[str, str], Citation] = {}
    for text in results:
        try:
            result = as_object(from_json(text, allow_partial=True))
        except ValueError:
            continue
        listed = [item for value in result.values() for item in as_array(value)]
        for item in map(as_object, [result, *listed]):
            name = item.get("document") or item.get("key") or item.get("url")
            if name and item.get("title"):
                title = str(item.get("location") or item["title"])
                found.setdefault((str(name), title), Citation(str(name), title))
    return list(found.values())[:_MAX_CITATIONS]
