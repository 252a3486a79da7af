"""What a cell's font adds to its text, for a sheet that is read as it is shown."""

from collections.abc import Iterable
from typing import NamedTuple

from trunkline_common.typography import join_with_strikethrough, raised


class Font(NamedTuple):
    """The properties of a font that carry meaning."""

    is_bold: bool = False
    is_struck: bool = False
    is_raised: bool = False


PLAIN = Font()

Run = tuple[str, Font]
"""A part of a cell's text, and its font."""


def shown_text(runs: Iterable[Run]) -> str:
    """Join the runs. Struck-out text is marked as in Markdown, and superscripts are kept."""
    return join_with_strikethrough(
        (raised(text) if font.is_raised else text, font.is_struck) for text, font in runs
    )
