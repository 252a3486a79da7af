"""The line of JSON that comes before a resource's text for the agent, so that it can be cited."""

from typing import NamedTuple

from pydantic_core import from_json

from trunkline_common.json_values import as_object, compact_json

_KEY = "opened"
_MAX_TITLE_CHARS = 200


class OpenedResource(NamedTuple):
    """A resource that the agent has read."""

    uri: str
    title: str
    text: str


def heading_of(uri: str, title: str | None) -> str:
    return compact_json({_KEY: {"uri": uri, "title": title[:_MAX_TITLE_CHARS] if title else uri}})


def find_opened_resource(result: str) -> OpenedResource | None:
    """None for any other result. A warning may come before the heading."""
    line, _, text = result[max(result.find("{"), 0) :].partition("\n")
    try:
        heading = as_object(as_object(from_json(line)).get(_KEY))
    except ValueError:
        return None
    uri, title = heading.get("uri"), heading.get("title")
    if isinstance(uri, str) and isinstance(title, str):
        return OpenedResource(uri, title, text)
    return None
