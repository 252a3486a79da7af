"""The small subset of Markdown that an answer may use."""

import re
from collections.abc import Mapping

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from trunkline.console.results.markdown_lists import normalize_lists

# No HTML, links or images: a tool's or a model's text must not load or hide anything.
_MARKDOWN = MarkdownIt("zero", {"breaks": True, "maxNesting": 100}).enable(
    ["heading", "list", "table", "fence", "backticks", "emphasis", "newline", "blockquote"]
)
_KEY = re.compile(r"([A-Za-z0-9_#-]+)")
_LEVEL = re.compile(r"\[(\w+)\](?= )")
_LEVEL_STYLES = {
    **dict.fromkeys(("high", "高"), "bad"),
    **dict.fromkeys(("medium", "unknown", "中", "未知"), "wait"),
    **dict.fromkeys(("low", "低"), "plain"),
}


def render_markdown(
    text: str, links: Mapping[str, str] | None = None, *, joins_lines: bool = False
) -> Markup:
    """`links` has the console's own address for some keys in the text.

    `joins_lines` is for a Markdown file, whose line breaks inside a paragraph mean nothing.

    Only `**` is emphasis: `__init__.py` and `2*3*4` must keep their characters.
    """
    tokens = _MARKDOWN.parse(normalize_lists(text))
    _keep_typed_numbers(tokens)
    for block in tokens:
        if block.type in ("heading_open", "heading_close"):  # its level must fit any page
            block.tag = "h2"
        elif block.type == "table_open":  # a wide one scrolls, by keyboard too
            block.attrSet("tabindex", 0)
        for token in block.children or []:
            if token.tag in ("em", "strong") and token.markup != "**":
                token.type, token.content = "text", token.markup
            elif token.type == "softbreak" and joins_lines:
                token.type, token.content = "text", "\n"
            elif token.type == "text":
                token.type, token.content = "html_inline", _mark_up(token.content, links or {})
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _mark_up(text: str, links: Mapping[str, str]) -> Markup:
    """The text, escaped, with a report's level as a badge and known keys as links."""
    parts: list[str] = []
    if (level := _LEVEL.match(text)) and (style := _LEVEL_STYLES.get(level[1].lower())):
        parts.append(
            Markup('<span class="badge {}">{}</span>').format(style, level[1].capitalize())
        )
        text = text[level.end() :]
    for word in _KEY.split(text):
        is_key = word in links
        parts.append(Markup('<a href="{}">{}</a>').format(links[word], word) if is_key else word)
    return Markup().join(parts)


def _keep_typed_numbers(tokens: list[Token]) -> None:
    """A browser would count 1, 2, 3 for "1. 3. 7.". A list of nothing but "1." is left to it."""
    lists: list[list[Token]] = []
    for token in tokens:
        if token.type == "ordered_list_open":
            lists.append([])
        elif token.type == "list_item_open" and token.info:
            lists[-1].append(token)
        elif token.type == "ordered_list_close":
            items = lists.pop()
            numbers = [int(item.info) for item in items]
            for item, number, before in zip(items[1:], numbers[1:], numbers, strict=False):
                if number != before + 1 and set(numbers) != {1}:
                    item.attrSet("value", number)
