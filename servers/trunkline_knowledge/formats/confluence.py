"""Confluence's storage format, turned into the HTML that a reader of the page sees."""

from xml.etree.ElementTree import Element

from trunkline_knowledge.formats import html_tree

_MACROS = ("ac:structured-macro", "ac:macro")
_BODIES = ("ac:rich-text-body", "ac:plain-text-body")
# Other parameters, such as a colour or a language, only configure the macro.
_SHOWN_PARAMETERS = ("title", "key", "url", "label", "name", "text")
_NOT_SHOWN = (
    "ac:placeholder",
    "ac:adf-attribute",
    "ac:adf-parameter",
    "ac:task-id",
    "ac:task-uuid",
)
_BLOCKS = ("ac:rich-text-body", "ac:layout-cell", "ac:task", "ac:adf-content", "ac:caption")
_TARGET_NAMES = ("ri:content-title", "ri:filename", "ri:username", "ri:value", "ri:space-key")


def expand(root: Element) -> None:
    """Replace the `ac:` elements in place, innermost first. Other elements do not change."""
    for element in reversed([each for each in root.iter() if each.tag.startswith("ac:")]):
        if element.tag in _NOT_SHOWN:
            _replace(element, "")
        elif element.tag in _MACROS:
            _expand_macro(element)
        elif element.tag == "ac:link" and not _text(element):
            _replace(element, _target_name(element))
        elif element.tag == "ac:task-status":
            _replace(element, "☒ " if _text(element) == "complete" else "☐ ")
        elif element.tag == "ac:emoticon":
            name = element.get("ac:name", "")
            _replace(element, element.get("ac:emoji-fallback") or f"({name})")
        elif element.tag == "ac:adf-extension":
            # It holds its content twice: as a node, and as HTML for older readers.
            shown = [child for child in element if _text(child)]
            element[:] = shown[-1:]
        elif element.tag in _BLOCKS:
            element.set("class", element.tag)
            element.tag = "div"


def _expand_macro(macro: Element) -> None:
    name = macro.get("ac:name")
    parameters = {each.get("ac:name", ""): each for each in macro if each.tag == "ac:parameter"}
    shown = [parameters[each] for each in _SHOWN_PARAMETERS if each in parameters]
    if name in ("include", "excerpt-include") and "" in parameters:
        shown.append(parameters[""])
    caption = " ".join(_text(each) or _target_name(each) for each in shown)
    bodies = [each for each in macro if each.tag in _BODIES or each.get("class") in _BODIES]
    for body in bodies:
        if body.tag == "ac:plain-text-body" and name == "html":
            page = html_tree.parse("".join(body.itertext()))
            body.text, body[:] = "", [page]
        elif body.tag == "ac:plain-text-body":
            body.tag = "pre"
    macro.text, macro[:] = caption, bodies
    if bodies:
        macro.tag = "div"


def _target_name(link: Element) -> str:
    """A link with no text of its own shows the name of what it points to."""
    names = (each.get(name) for each in link.iter() for name in _TARGET_NAMES)
    return next(filter(None, names), link.get("ac:anchor", ""))


def _text(element: Element) -> str:
    return "".join(element.itertext()).strip()


def _replace(element: Element, text: str) -> None:
    element.text, element[:] = text, []
