"""The name of a call's client, as it is stored. An MCP client may send any text as its name."""

from trunkline.calls.truncation import cut_text
from trunkline.guard.masks import Masks

_MAX_CHARS = 100


def stored_client_name(name: str | None, masks: Masks) -> str | None:
    """One line of printable text, masked and cut."""
    if not name:
        return None
    text = cut_text(name, _MAX_CHARS, masks.for_record.text)
    if not text.isprintable():
        text = "".join(one if one.isprintable() else "\ufffd" for one in text)
    return text.strip() or None
