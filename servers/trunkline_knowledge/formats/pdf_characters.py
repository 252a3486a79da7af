"""The characters on a PDF page, with their positions. Only its position shows a superscript."""

import ctypes
import math
import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any, NamedTuple

from trunkline_common.typography import raised

raw: Any = import_module("pypdfium2.raw")

MAX_SCRIPT_CHARS = 16

# These are fractions of the height of the text beside a superscript or subscript.
_MIN_RISE, _MIN_DROP, _MAX_SHIFT = 0.2, 0.08, 0.65
_MIN_SPACE, _MAX_SPACE = 0.15, 0.45
_VISIBLE = re.compile(r"\S")


class Box(NamedTuple):
    """A rectangle, in points. `top` is less than `bottom`."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def union(self, other: "Box") -> "Box":
        left, top = min(self.left, other.left), min(self.top, other.top)
        return Box(left, top, max(self.right, other.right), max(self.bottom, other.bottom))

    def is_level_with(self, other: "Box") -> bool:
        return abs(self.middle - other.middle) < 0.4 * max(self.height, other.height)


class _Glyph(NamedTuple):
    """A character's box and baseline, with the page rotated so that the character is upright."""

    box: Box
    baseline: float


class _Run(NamedTuple):
    """Consecutive characters on one baseline."""

    places: range
    first: _Glyph
    last: _Glyph


def read_characters(layer: Any) -> tuple[str, list[int]]:
    """Return the text with raised superscripts, and PDFium's index for each character."""
    codes = (raw.FPDFText_GetUnicode(layer.raw, at) for at in range(layer.count_chars()))
    text = [chr(code) if code < 0x110000 else "\ufffd" for code in codes]
    runs = list(_runs(layer.raw, "".join(text)))
    rises = _script_rises(runs)
    for run, rise in rises.items():
        if rise > _MIN_RISE:
            for at in run.places:
                text[at] = raised(text[at])
    for before, after in pairwise(runs):
        if (before in rises or after in rises) and _shares_line(before.last, after.first):
            _remove_line_break(text, before, after)
    return "".join(text), [at for at, each in enumerate(text) if each]


def rotation_at(handle: Any, index: int) -> int:
    """Return the number of quarter turns that make a character upright."""
    return round(raw.FPDFText_GetCharAngle(handle, index) / (math.pi / 2)) % 4


def upright(rect: Any, rotation: int) -> Box:
    """Convert a PDFium rectangle to a `Box`, with the page rotated by `rotation` quarter turns."""
    (left, right), (low, high) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
    box = Box(left, -high, right, -low)
    for _ in range(rotation):
        box = Box(box.top, -box.right, box.bottom, -box.left)
    return box


def _runs(handle: Any, text: str) -> Iterator[_Run]:
    x, y = ctypes.c_double(), ctypes.c_double()
    groups: list[list[int]] = []
    last_x = last_y = math.inf
    for found in _VISIBLE.finditer(text):
        raw.FPDFText_GetCharOrigin(handle, found.start(), x, y)
        if not groups or _leaves_baseline(
            handle, found.start(), x.value - last_x, y.value - last_y
        ):
            groups.append([])
        groups[-1].append(found.start())
        last_x, last_y = x.value, y.value
    for first, last in ((group[0], group[-1]) for group in groups):
        yield _Run(range(first, last + 1), _glyph(handle, first), _glyph(handle, last))


def _leaves_baseline(handle: Any, index: int, step_x: float, step_y: float) -> bool:
    """On a page that is rotated by a quarter turn, the baseline runs along y."""
    return abs(step_y) > 0.3 and (abs(step_x) > 0.3 or rotation_at(handle, index) % 2 == 0)


def _glyph(handle: Any, index: int) -> _Glyph:
    rect, x, y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetLooseCharBox(handle, index, rect)
    raw.FPDFText_GetCharOrigin(handle, index, x, y)
    rotation, origin = rotation_at(handle, index), Box(x.value, y.value, x.value, y.value)
    return _Glyph(upright(rect, rotation), upright(origin, rotation).top)


def _script_rises(runs: Sequence[_Run]) -> dict[_Run, float]:
    """Find superscripts and subscripts, each with its height above the text beside it."""
    rises: dict[_Run, float] = {}
    for before, after in pairwise(runs):
        left, right = before.last, after.first
        for run, small, base in ((after, right, left), (before, left, right)):
            height = base.box.height
            is_smaller = 0.45 * height < small.box.height < 0.95 * height
            is_close = abs(right.box.left - left.box.right) < _MAX_SPACE * height
            if is_smaller and is_close and len(run.places) <= MAX_SCRIPT_CHARS:
                rise = (base.baseline - small.baseline) / height
                if _MIN_RISE < rise < _MAX_SHIFT or _MIN_DROP < -rise < _MAX_SHIFT:
                    rises.setdefault(run, rise)
    return rises


def _shares_line(left: _Glyph, right: _Glyph) -> bool:
    height = max(left.box.height, right.box.height)
    is_level = abs(left.baseline - right.baseline) < _MAX_SHIFT * height
    return is_level and right.box.left > left.box.left


def _remove_line_break(text: list[str], before: _Run, after: _Run) -> None:
    """PDFium ends a line where the baseline moves."""
    between = range(before.places.stop, after.places.start)
    breaks = [at for at in between if text[at] in "\r\n"]
    for at in breaks:
        text[at] = ""
    left, right = before.last.box, after.first.box
    is_spaced = right.left - left.right > _MIN_SPACE * max(left.height, right.height)
    if breaks and len(breaks) == len(between) and is_spaced:
        text[breaks[0]] = " "
