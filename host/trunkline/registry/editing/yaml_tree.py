"""The nodes of a YAML text, each with its position."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events


@dataclass(eq=False)
class YamlNode:
    """A scalar, an alias or a collection. An alias is not resolved."""

    event: Any
    """The parser's event that begins it."""
    start: int
    end: int
    """After its last character. The comments that follow a block are not a part of it."""
    children: "list[YamlNode]" = field(default_factory=list["YamlNode"])
    """The items of a sequence, or the keys and values of a mapping in turn."""

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.event, events.MappingStartEvent)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.event, events.ScalarEvent)

    @property
    def is_alias(self) -> bool:
        return isinstance(self.event, events.AliasEvent)

    @property
    def is_flow(self) -> bool:
        """Whether it is a collection in brackets."""
        return bool(getattr(self.event, "flow_style", False))

    @property
    def is_omitted(self) -> bool:
        """Whether it has no text at all, as the value in `key:`."""
        event = self.event
        return self.is_scalar and not (event.value or event.style or event.anchor or event.tag)

    @property
    def anchor(self) -> str | None:
        """The anchor that it defines, or that an alias names."""
        return self.event.anchor

    @property
    def pairs(self) -> "list[tuple[YamlNode, YamlNode]]":
        if not self.is_mapping:
            return []
        return list(zip(self.children[::2], self.children[1::2], strict=True))

    def find(self, key: str) -> int | None:
        """The index in `pairs`."""
        keys = [node.event.value if node.is_scalar else None for node, _ in self.pairs]
        return keys.index(key) if key in keys else None

    def walk(self) -> "Iterator[YamlNode]":
        """This node and all inside it, in the order of the text."""
        yield self
        for child in self.children:
            yield from child.walk()


def parse_tree(text: str) -> YamlNode | None:
    """None if the text has only comments. Raises ruamel's `YAMLError`."""
    parser: Any = YAML(typ="safe", pure=True)
    top = YamlNode(None, 0, 0)
    open_nodes = [top]
    # The registry's own parser allows a tab in more places. A space keeps every position.
    for event in parser.parse(text.replace("\t", " ")):
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, events.CollectionEndEvent):
            node = open_nodes.pop()
            node.end = end if node.is_flow else node.children[-1].end
        elif isinstance(event, events.NodeEvent):
            node = YamlNode(event, start, end)
            siblings = open_nodes[-1].children
            if node.is_omitted and open_nodes[-1].is_mapping and len(siblings) % 2:
                node.start = node.end = _after_colon(text, siblings[-1].end)
            siblings.append(node)
            if isinstance(event, events.CollectionStartEvent):
                open_nodes.append(node)
    return next((root for root in top.children if not root.is_omitted), None)


def _after_colon(text: str, key_end: int) -> int:
    """The parser puts an omitted value at the next token, which may be many lines away."""
    rest = text[key_end:].lstrip(" \t")
    return len(text) - len(rest) + 1 if rest.startswith(":") else key_end
