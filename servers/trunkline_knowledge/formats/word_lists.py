"""Word's styles, and the numbers that it shows before paragraphs but does not store."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from trunkline_knowledge.formats.numerals import numeral
from trunkline_knowledge.formats.package import flag_at, number_at, value_at

MAX_STYLE_DEPTH = 20
MAX_PATTERN_CHARS = 200

_BODY_TEXT = 9
_PLACEHOLDER = re.compile(r"%([1-9])")


class Styles:
    """A document's styles, each of which inherits from the one that it is based on."""

    def __init__(self, root: Element) -> None:
        self._by_id = {style.get("styleId", ""): style for style in root.findall("style")}

    def chain(self, style_id: str | None) -> Iterator[Element]:
        """Yield the style, and then the styles that it is based on."""
        for _ in range(MAX_STYLE_DEPTH):
            if style_id is None or (style := self._by_id.get(style_id)) is None:
                return
            yield style
            style_id = value_at(style, "basedOn")

    def heading_level(self, paragraph: Element) -> int | None:
        """Return 0 for the title. A built-in style has its English name in any language."""
        for element in (paragraph, *self.chain(value_at(paragraph, "pPr/pStyle"))):
            name = (value_at(element, "name") or "").lower()
            if named := re.fullmatch(r"title|heading (\d)", name):
                return int(named[1] or 0)
            if (level := number_at(element, "pPr/outlineLvl")) is not None:
                return level + 1 if level < _BODY_TEXT else None
        return None


@dataclass(frozen=True, slots=True)
class _Level:
    """One of the nine levels of a list."""

    start: int
    format: str
    pattern: str
    style: str | None
    restarts_after: int | None
    """It restarts after any of this many top levels. None means all levels above it."""
    is_legal: bool
    has_space: bool


@dataclass(frozen=True, slots=True)
class _List:
    """A `w:num`. Lists with the same definition share their counters."""

    definition: str
    levels: dict[int, _Level]
    restarts: set[int]
    """The levels that restart when this list is first used. Each is removed after it does."""


class Numbering:
    """The counters of a document's lists. Give it the paragraphs in order."""

    def __init__(self, root: Element, styles: Styles) -> None:
        self._styles = styles
        self._instances = {each.get("numId"): each for each in root.findall("num")}
        self._definitions = {
            each.get("abstractNumId"): each for each in root.findall("abstractNum")
        }
        self._lists: dict[str, _List | None] = {}
        self._counters = defaultdict[str, dict[int, int]](dict)

    def next_label(self, paragraph: Element) -> str:
        """Count the paragraph, and return its number with the space after it, if any."""
        if (place := self._list_and_level(paragraph)) is None:
            return ""
        word_list, depth = place
        counters, level = self._counters[word_list.definition], word_list.levels[depth]
        if depth in word_list.restarts:
            word_list.restarts.remove(depth)
            counters.pop(depth, None)
        counters[depth] = counters.get(depth, level.start - 1) + 1
        for other, each in word_list.levels.items():
            if other < depth:
                counters.setdefault(other, each.start)
            elif other > depth and (each.restarts_after is None or depth < each.restarts_after):
                counters.pop(other, None)
        if level.format == "bullet":
            return ""

        def format_placeholder(placeholder: re.Match[str]) -> str:
            at = int(placeholder[1]) - 1
            if at > depth or at not in word_list.levels:
                return ""
            format = word_list.levels[at].format
            is_digits = level.is_legal and format != "decimalZero"
            return numeral(counters[at], "decimal" if is_digits else format)

        label = _PLACEHOLDER.sub(format_placeholder, level.pattern)
        # With no space, clause 1.1 and "30 days" would read as 1.130.
        return f"{label} " if label and (level.has_space or label[-1].isascii()) else label

    def _list_and_level(self, paragraph: Element) -> tuple[_List, int] | None:
        """The list and the level may each come from the paragraph or from a style."""
        styles = list(self._styles.chain(value_at(paragraph, "pPr/pStyle")))
        ids = (value_at(element, "pPr/numPr/numId") for element in (paragraph, *styles))
        if (list_id := next(filter(None, ids), "0")) == "0":
            return None
        if list_id not in self._lists:
            self._lists[list_id] = self._load(list_id)
        if (word_list := self._lists[list_id]) is None:
            return None
        linked = {level.style: depth for depth, level in word_list.levels.items() if level.style}
        depths = [number_at(paragraph, "pPr/numPr/ilvl")]
        for style in styles:
            depths += [linked.get(style.get("styleId", "")), number_at(style, "pPr/numPr/ilvl")]
        depth = next((each for each in depths if each is not None), 0)
        return (word_list, depth) if depth in word_list.levels else None

    def _load(self, list_id: str) -> _List | None:
        if (definition := self._definition(list_id)) is None:
            return None
        # A list style keeps its levels in another definition.
        for style in self._styles.chain(value_at(definition, "numStyleLink")):
            if (linked := self._definition(value_at(style, "pPr/numPr/numId"))) is not None:
                definition = linked
                break
        levels = {int(each.get("ilvl", 0)): _level(each) for each in definition.findall("lvl")}
        restarts: set[int] = set()
        for override in self._instances[list_id].findall("lvlOverride"):
            depth = int(override.get("ilvl", 0))
            if (own := override.find("lvl")) is not None:
                levels[depth] = _level(own)
            if (start := number_at(override, "startOverride")) is not None and depth in levels:
                levels[depth] = replace(levels[depth], start=start)
                restarts.add(depth)
        return _List(definition.get("abstractNumId", ""), levels, restarts)

    def _definition(self, list_id: str | None) -> Element | None:
        instance = self._instances.get(list_id)
        if instance is None:
            return None
        return self._definitions.get(value_at(instance, "abstractNumId"))


def _level(element: Element) -> _Level:
    number_format = element.find(".//numFmt")
    format = (
        "decimal"
        if number_format is None
        else number_format.get("format") or number_format.get("val", "")
    )
    return _Level(
        start=number_at(element, "start") or 0,
        format=format,
        pattern=(value_at(element, "lvlText") or "")[:MAX_PATTERN_CHARS],
        style=value_at(element, "pStyle"),
        restarts_after=number_at(element, "lvlRestart"),
        is_legal=bool(flag_at(element, "isLgl")),
        has_space=value_at(element, "suff") != "nothing",
    )
