"""The small subset of Markdown that an answer may use."""

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from trunkline.console.markdown_lists import normalize_lists

# No HTML, links or images: a tool's or a model's text must not load or hide anything.
_MARKDOWN = MarkdownIt("zero", {"breaks": True, "maxNesting": 100}).enable(
    ["heading", "list", "table", "fence", "backticks", "emphasis", "newline", "blockquote"]
)


def render_markdown(text: str) -> Markup:
    """Only `**` is emphasis: `__init__.py` and `2*3*4` must keep their characters."""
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
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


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
