"""The paths of an API's operations, to find a call that its server could route to another one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

import httpx2

from trunkline.sources.openapi.addresses import origin
from trunkline.sources.openapi.operations import PLACEHOLDER, Route

_Segment = tuple[str, ...]
"""The literal texts around a segment's parameters: `{id}.json` is `("", ".json")`."""
_Template = tuple[_Segment, ...]


@dataclass(eq=False, slots=True)
class _Node:
    """The paths that start with the same segments."""

    literal: "dict[_Segment, _Node]" = field(default_factory=dict[_Segment, "_Node"])
    with_parameters: "dict[_Segment, _Node]" = field(default_factory=dict[_Segment, "_Node"])
    follows_parameter: bool = False
    template: _Template | None = None
    """Set if a path ends here."""

    def child(self, segment: _Segment) -> "_Node":
        has_parameters = len(segment) > 1
        children = self.with_parameters if has_parameters else self.literal
        if segment not in children:
            children[segment] = _Node(follows_parameter=has_parameters)
        return children[segment]

    def children_for(self, text: str) -> "list[_Node]":
        found = [node for segment, node in self.with_parameters.items() if _fits(text, segment)]
        if (text,) in self.literal:
            found.append(self.literal[(text,)])
        return found


class RouteTable:
    """All routes of one document, each with its base URL.

    Servers differ in how they read a path. Some decode %2F before they route, resolve `..`,
    ignore empty segments, or ignore letter case. The table allows for each of these.
    """

    def __init__(self, routes: Iterable[tuple[httpx2.URL, Route]]) -> None:
        """`routes` is read when the table is first used."""
        self._routes = routes

    def leads_elsewhere(self, request: httpx2.Request, base_url: httpx2.URL, path: str) -> bool:
        """Whether a request that was made from the template `path` fits another operation."""
        if not PLACEHOLDER.search(path):
            return False
        root = self._roots.get((origin(base_url), request.method), _Node())
        own = _read_template(base_url, path)
        sent = request.url.raw_path.decode().partition("?")[0]
        segments = [unquote(one).casefold() for one in sent.split("/") if one]
        # For each segment, the segments that it becomes if %2F is decoded.
        decoded = [[part for part in one.split("/") if part] for one in segments]
        parts = [part for one in decoded for part in one]
        if {".", ".."} & set(parts):
            resolved = _find(root, [[part] for part in _resolve_dots(parts)])
            if any(other != own for other in resolved):
                return True
        before_slash = next((at for at, one in enumerate(segments) if "/" in one), len(segments))
        found = _find(root, [[one] for one in segments]) + _find(root, decoded)
        return any(_is_more_specific(other, own, before_slash) for other in found)

    @cached_property
    def _roots(self) -> dict[tuple[str, str], _Node]:
        """By origin and method."""
        roots: dict[tuple[str, str], _Node] = {}
        for base_url, route in self._routes:
            node = roots.setdefault((origin(base_url), route.method), _Node())
            template = _read_template(base_url, route.path)
            for segment in template:
                node = node.child(segment)
            node.template = template
        return roots


def _read_template(base_url: httpx2.URL, path: str) -> _Template:
    whole = base_url.raw_path.decode() + PLACEHOLDER.sub("{}", path).partition("?")[0]
    return tuple(
        tuple(unquote(text).casefold() for text in segment.split("{}"))
        for segment in whole.split("/")
        if segment
    )


def _find(root: _Node, groups: Sequence[Sequence[str]]) -> list[_Template]:
    """The templates that fit these segments. One parameter may take several of one group."""
    nodes = {root}
    for group in groups:
        continuing = set[_Node]()
        for text in group:
            nodes = continuing | {child for node in nodes for child in node.children_for(text)}
            continuing = {node for node in nodes if node.follows_parameter}
    return [node.template for node in nodes if node.template is not None]


def _fits(text: str, segment: _Segment) -> bool:
    """Each parameter takes one character or more. A regular expression could take too long."""
    first, *middle, last = segment
    if not (text.startswith(first) and text.endswith(last)):
        return False
    end = len(first)
    for literal in middle:
        start = text.find(literal, end + 1)
        if start < 0:
            return False
        end = start + len(literal)
    return end < len(text) - len(last)


def _is_more_specific(other: _Template, own: _Template, before_slash: int) -> bool:
    """The first segment in which they differ decides, as it does in most routers."""
    if len(other) == len(own):
        return _specificity(other) > _specificity(own)
    # Only a decoded slash gives another length, and the segments after it no longer line up.
    return _specificity(other[:before_slash]) >= _specificity(own[:before_slash])


def _specificity(template: _Template) -> list[float]:
    """A literal segment ranks highest, and then the one with the most literal text."""
    return [math.inf if len(segment) == 1 else sum(map(len, segment)) for segment in template]


def _resolve_dots(parts: list[str]) -> list[str]:
    resolved: list[str] = []
    for part in parts:
        if part == "..":
            del resolved[-1:]
        elif part != ".":
            resolved.append(part)
    return resolved
