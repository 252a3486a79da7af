"""The sources of a model's answer: the tickets, passages and resources that it names or quotes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pydantic_core import from_json

from trunkline.calls.resource_headings import OpenedResource, find_opened_resource
from trunkline.skills.reports import Source
from trunkline_common.json_values import Json, as_array, as_object

_MAX_DEPTH = 4
_QUOTABLE_FIELDS = ("text", "quote", "description", "excerpt", "answer", "body")
# In bytes of UTF-8 without spaces and punctuation: about 8 English words, or 13 Chinese characters.
_MIN_QUOTE_BYTES, _MIN_SENTENCE_BYTES = 40, 20
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|[。！？；]|\n\s*\n")


@dataclass
class _Candidate:
    """A ticket, a passage or a resource in the results."""

    source: Source
    name: str
    """What an answer would call it. The passages of a document share it."""
    aliases: list[str]
    """A document's file name and title."""
    heading: str
    quotes: set[int]
    """The positions in the answer that repeat its text."""


def find_cited(answer: str, results: Iterable[str], request: str) -> list[Source]:
    """A source is an object with a `title` and a `uri` or `url`, or a resource that was opened.

    Of a named document's passages, those are cited that the answer quotes or whose location it
    names, or else the first. Words that several sources share count for only one of them.
    A result may be cut short.
    """
    candidates = _find_candidates(results, _QuoteFinder(answer, request))
    by_name: dict[str, list[_Candidate]] = {}
    for candidate in candidates:
        by_name.setdefault(candidate.name, []).append(candidate)
    named = _find_named(answer, by_name)
    cited = {one.source["uri"] for one in candidates if _is_in(answer, one.source["uri"])}
    quoted = set[int]()
    for one in sorted(candidates, key=lambda one: (one.name not in named, -len(one.quotes))):
        if len(one.quotes - quoted) >= _MIN_SENTENCE_BYTES:
            cited.add(one.source["uri"])
            quoted |= one.quotes
    for name in named:
        cited.update(one.source["uri"] for one in by_name[name] if _is_in(answer, one.heading))
        if not any(one.source["uri"] in cited for one in by_name[name]):
            cited.add(by_name[name][0].source["uri"])
    return [one.source for one in candidates if one.source["uri"] in cited]


class _QuoteFinder:
    """Finds what an answer repeats of a text. The user's own words are no quotation."""

    def __init__(self, answer: str, request: str) -> None:
        self._answer, self._request = _letters(answer), _letters(request)
        asked = set(_windows(self._request))
        windows = enumerate(_windows(self._answer))
        self._windows = {window: start for start, window in windows if window not in asked}

    def find(self, text: str) -> set[int]:
        """Positions in the answer's letters."""
        positions = set[int]()
        for window in self._windows.keys() & _windows(_letters(text)):
            start = self._windows[window]
            positions.update(range(start, start + len(window)))
        for sentence in map(_letters, _SENTENCE_END.split(text)):
            is_quotable = len(sentence) >= _MIN_SENTENCE_BYTES and sentence not in self._request
            if is_quotable and (start := self._answer.rfind(sentence)) >= 0:
                positions.update(range(start, start + len(sentence)))
        return positions


def _letters(text: str) -> bytes:
    return re.sub(r"[\W_]+", "", text.casefold()).encode()


def _windows(letters: bytes) -> Iterator[bytes]:
    last = len(letters) - _MIN_QUOTE_BYTES
    return (letters[start : start + _MIN_QUOTE_BYTES] for start in range(last + 1))


def _find_candidates(results: Iterable[str], finder: _QuoteFinder) -> list[_Candidate]:
    found: dict[str, _Candidate] = {}
    resources: list[OpenedResource] = []
    for text in results:
        resource = find_opened_resource(text)
        items = _objects_in(_parse(resource.text if resource else text), _MAX_DEPTH)
        has_sources = False
        for item in items:
            if item.get("title") and (uri := str(item.get("uri") or item.get("url") or "")):
                candidate = found.setdefault(uri, _read_candidate(item, uri))
                candidate.quotes.update(*map(finder.find, _quotable_texts(item)))
                has_sources = True
        if resource:  # a quotation counts for the source within it, which is more exact
            resources.append(resource._replace(text="") if has_sources else resource)
    for uri, title, text in resources:  # last, because another result may have a better title
        candidate = _Candidate(Source(title=title, uri=uri), title, [], "", set())
        found.setdefault(uri, candidate).quotes.update(finder.find(text))
    return list(found.values())


def _read_candidate(item: Json, uri: str) -> _Candidate:
    """A skill's source has only a title, which begins with a key, or with a file and a location."""
    title, document = str(item["title"]), item.get("document")
    leading = re.match(r"[^,]*\.\w{2,4}(?::\d+)?(?=,|$)|\S*\d\S*(?= )", title)
    name = str(item.get("key") or document or (leading[0] if leading else title))
    aliases = [name.rpartition("/")[2]] if "." in name else []
    if document:
        location = str(item.get("location") or "")
        aliases += [title] if len(_letters(title)) >= _MIN_SENTENCE_BYTES // 2 else []
        title = ", ".join(filter(None, (str(document), location)))
    else:
        location = title.removeprefix(f"{name}, ") if title.startswith(f"{name}, ") else ""
        title = " ".join(str(part) for part in (item.get("key"), title) if part)
    heading = location.rpartition(" > ")[2]
    # The location of a document's opening is its title, which names the whole of it.
    heading = "" if document and heading == item["title"] else heading
    return _Candidate(Source(title=title, uri=uri), name, aliases, heading, set())


def _quotable_texts(item: Json) -> Iterator[str]:
    for part in (item, *map(as_object, as_array(item.get("comments")))):
        yield from (part[name] for name in _QUOTABLE_FIELDS if isinstance(part.get(name), str))


def _find_named(answer: str, by_name: dict[str, list[_Candidate]]) -> set[str]:
    """A file name that is part of one document's path does not name another's too."""
    named = {name for name in by_name if _is_in(answer, name)}
    for name in named:
        answer = answer.replace(name, " ")
    return named | {
        name
        for name, [first, *_] in by_name.items()
        if any(_is_in(answer, alias) for alias in first.aliases)
    }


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


def _is_in(answer: str, name: str) -> bool:
    """OPS-1 is not in OPS-12 or in DEV-OPS-1."""
    whole = rf"(?<![A-Za-z0-9])(?<![A-Za-z0-9][-_]){re.escape(name)}(?![A-Za-z0-9])"
    return bool(name) and re.search(whole, answer) is not None
