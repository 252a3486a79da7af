"""The small subset of Markdown that an answer may use."""

from markdown_it import MarkdownIt
from markupsafe import Markup

# No HTML, links or images: a tool's or a model's text must not load or hide anything.
_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["heading", "list", "table", "fence", "backticks", "emphasis", "newline", "blockquote"]
)


def render_markdown(text: str) -> Markup:
    """Only `**` is emphasis: `__init__.py` and `2*3*4` must keep their characters."""
    tokens = _MARKDOWN.parse(text)
    for token in (child for block in tokens for child in block.children or []):
        if token.tag in ("em", "strong") and token.markup != "**":
            token.type, token.content = "text", token.markup
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))
