"""The YAML text of new values."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from ruamel.yaml import YAML, events
from ruamel.yaml.tag import Tag

from trunkline.registry.editing.yaml_tree import YamlNode
from trunkline_common.json_values import Json, is_array, is_object

_SIMPLE_TEXT = re.compile(r"-{0,2}[\w./~][\w./~=+@-]*( [\w./~=+@-]+)*")
_SIMPLE_URL = re.compile(r"https?://[\w.:-]*\w(/[\w./~-]*)?")
_ESCAPED_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def format_block(pairs: Json, indent: int) -> list[str]:
    """The lines of a mapping, in which a list stays on one line."""
    return _emit(list(_events_of(pairs, in_flow=False)), indent).removesuffix("\n").split("\n")


def format_flow(pairs: Json) -> str:
    """The pairs on one line, without braces around them."""
    return _emit(list(_events_of(pairs, in_flow=True))).strip()[1:-1]


def format_json(pairs: Json) -> str:
    """As `format_flow`, for a file that is JSON."""
    text = json.dumps(pairs, ensure_ascii=False)[1:-1]
    return _ESCAPED_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def format_copy(node: YamlNode, resolve: Callable[[YamlNode], YamlNode]) -> str:
    """A node on one line, with its anchors. `resolve` gives what to write for each inner node."""
    outer = events.SequenceStartEvent(None, None, True, flow_style=True)
    return _emit([outer, *_events_of_node(node, resolve), events.SequenceEndEvent()]).strip()[1:-1]


def _events_of(value: object, *, in_flow: bool) -> Iterator[Any]:
    if is_object(value):
        yield events.MappingStartEvent(None, None, True, flow_style=in_flow)
        for key, item in value.items():
            yield from _events_of(key, in_flow=in_flow)
            yield from _events_of(item, in_flow=in_flow)
        yield events.MappingEndEvent()
    elif is_array(value):
        yield events.SequenceStartEvent(None, None, True, flow_style=True)
        for item in value:
            yield from _events_of(item, in_flow=True)
        yield events.SequenceEndEvent()
    elif isinstance(value, str):
        yield _scalar(value, None if _may_be_plain(value, in_flow=in_flow) else '"')
    else:
        yield _scalar(yaml.safe_dump(value).partition("\n")[0], None)


def _may_be_plain(text: str, *, in_flow: bool) -> bool:
    """Editors read YAML 1.2 and the host reads 1.1, so it must be text in both."""
    if not (_SIMPLE_TEXT.fullmatch(text) or (not in_flow and _SIMPLE_URL.fullmatch(text))):
        return False
    if re.match(r"-?\.?[0-9_]", text):
        return False
    return yaml.safe_load(f"key: {text}") == {"key": text}


def _events_of_node(node: YamlNode, resolve: Callable[[YamlNode], YamlNode]) -> Iterator[Any]:
    node = resolve(node)
    event, has_no_tag = node.event, getattr(node.event, "tag", None) is None
    if node.is_alias:
        yield events.AliasEvent(node.anchor)
    elif node.is_scalar:
        value = event.value if event.value or event.style else "null"
        style = '"' if event.style or "\n" in value else None
        implicit = (has_no_tag, has_no_tag, False)
        yield events.ScalarEvent(node.anchor, event.ctag or Tag(), implicit, value, style=style)
    else:
        yield type(event)(node.anchor, event.ctag, has_no_tag, flow_style=True)
        for child in node.children:
            yield from _events_of_node(child, resolve)
        yield events.MappingEndEvent() if node.is_mapping else events.SequenceEndEvent()


def _scalar(text: str, style: str | None) -> Any:
    return events.ScalarEvent(None, Tag(), (True, True, False), text, style=style)


def _emit(node_events: list[Any], indent: int = 2) -> str:
    writer: Any = YAML(typ="safe", pure=True)
    writer.width = sys.maxsize
    writer.indent(mapping=indent)
    start = [events.StreamStartEvent(), events.DocumentStartEvent(explicit=False)]
    end = [events.DocumentEndEvent(explicit=False), events.StreamEndEvent()]
    output = io.StringIO()
    writer.emit([*start, *node_events, *end], output)
    return output.getvalue()
