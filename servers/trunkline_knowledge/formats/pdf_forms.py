"""The values of a PDF's form fields, which are stored separately from the page's text."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from trunkline_common.errors import TrunklineError
from trunkline_knowledge.formats.pdf_characters import Box, raw, upright
from trunkline_knowledge.formats.pdf_fragments import Fragment
from trunkline_knowledge.formats.pdf_layout import Line

MAX_FIELDS = 2000
"""The limit for one page."""

_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = 1 << 13
_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOICES = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_WITHOUT_VALUE = (raw.FPDF_FORMFIELD_PUSHBUTTON, raw.FPDF_FORMFIELD_SIGNATURE)
_CHECKED, _UNCHECKED = "☒", "☐"


@dataclass(frozen=True, slots=True)
class FormField:
    """A form's field, or text that was typed onto the page. Its value may be empty."""

    name: str
    value: str
    box: Box

    @property
    def is_check_box(self) -> bool:
        return self.value in (_CHECKED, _UNCHECKED)


def read_fields(page: Any, form: Any, rotation: int) -> list[FormField]:
    """`form` is PDFium's form environment, or None if the file declares no form."""
    if len(fields := list(_iter_fields(page, form, rotation))) > MAX_FIELDS:
        raise TrunklineError(f"has over {MAX_FIELDS:,} fields on a page; print it to a new PDF")
    return fields


def insert_fields(lines: Sequence[Line], fields: Sequence[FormField]) -> list[Line]:
    """Put each value beside its printed label. One with no label goes last, with its name."""
    labels = [each for line in lines for each in line if each.is_upright]
    before: dict[int, Line] = {}
    after: dict[int, Line] = {}
    unlabelled: list[Line] = []
    label_of: dict[FormField, Fragment | None] = {}
    for field in sorted(fields, key=lambda each: (each.box.left, each.box.top)):
        row = [each for each in label_of if _shares_row(each.box, field.box)]
        neighbour = max(row, key=lambda each: each.box.left, default=None)
        caption = _find_caption(field, labels, fields) if field.is_check_box else None
        label = label_of[field] = caption or _find_label(field, labels, neighbour, label_of)
        if not field.value:
            continue
        if label is None:
            text = f"{field.name}: {field.value}" if field.name else field.value
            unlabelled.append([Fragment(text, field.box, -1, -1)])
        else:
            side = before if caption else after
            side.setdefault(label.order, []).append(Fragment(field.value, field.box, -1, -1))
    filled = [
        [
            piece
            for each in line
            for piece in (*before.get(each.order, ()), each, *after.get(each.order, ()))
        ]
        for line in lines
    ]
    return filled + sorted(unlabelled, key=lambda line: line[0].box.top)


def _find_caption(
    field: FormField, labels: Sequence[Fragment], fields: Sequence[FormField]
) -> Fragment | None:
    """Return the text after a check box, unless the box is clearly nearer to the text before."""
    box = field.box
    row = [each for each in labels if _shares_row(each.box, box)]
    right = min(
        (each for each in row if each.box.left >= box.left + box.width / 2),
        key=lambda each: each.box.left,
        default=None,
    )
    if right is None or (gap := right.box.left - box.right) > 3 * right.box.height:
        return None
    # In "Yes ☒ No ☐" the row ends with a box, so each box belongs to the text before it.
    boxes = [each.box for each in fields if each.is_check_box and _shares_row(each.box, box)]
    ends_with_box = max(each.left for each in boxes) > max(each.box.left for each in row)
    gaps = [box.left - each.box.right for each in row if each.box.left < box.left]
    return None if gaps and (ends_with_box or 3 * min(gaps) < gap - box.width) else right


def _find_label(
    field: FormField,
    labels: Sequence[Fragment],
    neighbour: FormField | None,
    label_of: dict[FormField, Fragment | None],
) -> Fragment | None:
    """Return the text to the left, or just above. A row of fields shares its first label."""
    box = field.box
    starts = [each for each in labels if each.box.left < box.left + min(each.box.height, box.width)]
    left = max(
        (each for each in starts if _shares_row(each.box, box)),
        key=lambda each: (round(each.box.left), -each.box.top),
        default=None,
    )
    above = max(
        (each for each in labels if _is_just_above(each.box, box)),
        key=lambda each: (round(each.box.bottom), -each.box.left),
        default=None,
    )
    if neighbour and (left is None or left.box.left < neighbour.box.left + neighbour.box.width / 2):
        shared = label_of[neighbour]
        return shared if shared and _shares_row(shared.box, box) else above
    return left or above


def _shares_row(one: Box, other: Box) -> bool:
    overlap = min(one.bottom, other.bottom) - max(one.top, other.top)
    return overlap > 0.5 * min(one.height, other.height)


def _is_just_above(label: Box, field: Box) -> bool:
    overlaps = label.left < field.right and field.left < label.right
    return overlaps and -0.5 * label.height < field.top - label.bottom < 1.5 * label.height


def _iter_fields(page: Any, form: Any, rotation: int) -> Iterator[FormField]:
    rect = raw.FS_RECTF()
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, at)
        try:
            if raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN:
                continue
            if (content := _name_and_value(annotation, form)) is not None:
                raw.FPDFAnnot_GetRect(annotation, rect)
                name, value = (" ".join(text.split()) for text in content)
                yield FormField(name, value, upright(rect, rotation))
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _name_and_value(annotation: Any, form: Any) -> tuple[str, str] | None:
    """Return None for a comment, a link or a button."""

    def entry(key: bytes) -> str:
        return _read_string(partial(raw.FPDFAnnot_GetStringValue, annotation, key))

    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if subtype == raw.FPDF_ANNOT_FREETEXT:
        return "", entry(b"Contents")
    if subtype != raw.FPDF_ANNOT_WIDGET:
        return None
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation) if form else -1
    if kind in _WITHOUT_VALUE:
        return None
    if kind < 0:
        # Merging or splitting PDFs often drops the form and leaves its fields on the pages.
        name, flags = entry(b"TU") or entry(b"T"), ctypes.c_float()
        raw.FPDFAnnot_GetNumberValue(annotation, b"Ff", flags)
        if state := entry(b"AS"):
            return name, _UNCHECKED if state == "Off" else _CHECKED
        return name, "" if int(flags.value) & _PASSWORD else entry(b"V")
    name = _read_string(partial(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation))
    name = name or _read_string(partial(raw.FPDFAnnot_GetFormFieldName, form, annotation))
    value = _read_string(partial(raw.FPDFAnnot_GetFormFieldValue, form, annotation))
    if kind in _BOXES:
        state = entry(b"AS") or entry(b"V") or "Off"
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
            name += " " + _read_string(
                partial(raw.FPDFAnnot_GetFormFieldExportValue, form, annotation)
            )
        return name, _UNCHECKED if state == "Off" else _CHECKED
    if kind in _CHOICES:
        # The value is a code, such as DE, where the list shows Germany.
        chosen = [
            _read_string(partial(raw.FPDFAnnot_GetOptionLabel, form, annotation, at))
            for at in range(raw.FPDFAnnot_GetOptionCount(form, annotation))
            if raw.FPDFAnnot_IsOptionSelected(form, annotation, at)
        ]
        return name, ", ".join(chosen) or value
    return name, "" if raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD else value


def _read_string(fill: Callable[[Any, int], int]) -> str:
    """PDFium first says how many bytes of UTF-16 it has, and then fills a buffer."""
    size = fill(None, 0)
    buffer = ctypes.create_string_buffer(size)
    fill(ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
    return buffer.raw.decode("utf-16-le", "ignore").rstrip("\0")
