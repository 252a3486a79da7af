"""The sources of a model's answer: the tickets and documents in its results that it names."""

import re
from collections.abc import Iterable, Iterator

from pydantic_core import from_json

from trunkline.skills.reports import Source
from trunkline_common.json_values import Json, as_array, as_object

_MAX_DEPTH = 4


def find_cited(answer: str, results: Iterable[str]) -> list[Source]:
    """A source is an object with a `title` and a `uri` or `url`. A result may be cut short.

    Of a document's passages, those whose location the answer names are cited, or else the first.
    """
    by_name: dict[str, list[Json]] = {}
    for text in results:
        for item in _objects_in(_parse(text), _MAX_DEPTH):
            if (
                item.get("title")
                and _uri_of(item)
                and _is_in(answer, _name_of(item), _uri_of(item))
            ):
                by_name.setdefault(_name_of(item), []).append(item)
    cited: dict[str, Source] = {}
    for items in by_name.values():
        named = [one for one in items if _is_in(answer, _last_heading(one), _uri_of(one))]
        for item in named or items[:1]:
            cited.setdefault(_uri_of(item), Source(title=_title_of(item), uri=_uri_of(item)))
    return list(cited.values())


def _parse(text: str) -> object:
    try:
        return from_json(text[max(text.find("{"), 0) :], allow_partial=True)
    except ValueError:
        return None


def _objects_in(value: object, depth: int) -> Iterator[Json]:
    if fields := as_object(value):
        yield fields
    if depth:
        for inner in [*fields.values(), *as_array(value)]:
            yield from _objects_in(inner, depth - 1)


def _uri_of(item: Json) -> str:
    return str(item.get("uri") or item.get("url") or "")


def _name_of(item: Json) -> str:
    """What an answer would call it. A skill's source begins its title with a key or a file."""
    leading = re.match(r"[^,]*\.\w{2,4}(?::\d+)?(?=,|$)|\S*\d\S*(?= )", str(item["title"]))
    return str(
        item.get("key") or item.get("document") or (leading[0] if leading else item["title"])
    )


def _last_heading(item: Json) -> str:
    return str(item.get("location") or "").rpartition(" > ")[2]


def _title_of(item: Json) -> str:
    if item.get("document"):
        return ", ".join(str(part) for part in (item["document"], item.get("location")) if part)
    return " ".join(str(part) for part in (item.get("key"), item["title"]) if part)


def _is_in(answer: str, name: str, uri: str) -> bool:
    """OPS-1 is not in OPS-12. A document may be named without its folder."""
    texts = {uri, name, name.rpartition("/")[2] if "." in name else ""} - {""}
    return any(
        re.search(rf"(?<![A-Za-z0-9]){re.escape(one)}(?![A-Za-z0-9])", answer) for one in texts
    )
