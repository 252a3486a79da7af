"""Putting a draft back into the form that it was typed in, on any page."""

import re
from urllib.parse import unquote, urlsplit

from lxml import etree

from trunkline.console.drafts import Draft
from trunkline.console.renderer import render
from trunkline_common.xml_elements import Element

_STATE_FIELD = re.compile(r"failed|(?:arg|before)\..+")
"""The hidden fields that are put back. An edit must still be of the version that was read."""
_TYPED_FIELD = re.compile(r"text|reason|note|arg\..+")
_NOT_IN_HTML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def with_draft(html: str, draft: Draft) -> str:
    """The page with its form filled in. Text whose field is gone is shown, to be copied."""
    page = etree.HTML(html)
    values = {
        name: [_NOT_IN_HTML.sub("\ufffd", text) for text in texts]
        for name, texts in draft.values.items()
    }
    form = _find_form(page, draft)
    filled = [] if form is None else _fill(form, values)
    hidden = [] if form is None else _restore_state(form, values)
    placed = {control.get("name") for control in filled + hidden}
    unplaced = [
        (name.partition(".")[2], text)
        for name, texts in values.items()
        for text in texts
        if text.strip() and name not in placed and _TYPED_FIELD.fullmatch(name)
    ]
    fragment = render("draft.html", is_filled=bool(filled), unplaced=unplaced, draft=draft)
    notice = next(etree.HTML(fragment).iter("div"))
    if form is not None and filled:
        form.insert(0, notice)
        _bring_into_view(page, filled[0])
    else:
        next(page.iter("main")).insert(0, notice)
    return etree.tostring(page, method="html", encoding="unicode", doctype="<!doctype html>")


def _find_form(page: Element, draft: Draft) -> Element | None:
    """Of the forms with the draft's action, the one that has the most of its fields."""
    forms = [
        form
        for form in page.iter("form")
        if form.get("method") == "post"
        and unquote(urlsplit(form.get("action", "")).path) == draft.action
    ]

    def shared_fields(form: Element) -> int:
        return len({control.get("name") for control in _controls(form)} & draft.values.keys())

    best = max(forms, key=shared_fields, default=None)
    return best if best is not None and shared_fields(best) else None


def _fill(form: Element, values: dict[str, list[str]]) -> list[Element]:
    """Returns the controls that were given a value."""
    filled: list[Element] = []
    remaining = {name: iter(texts) for name, texts in values.items()}
    for control in _controls(form):
        name = control.get("name", "")
        texts = values.get(name, [])
        if control.get("type") in ("checkbox", "radio"):
            _set_flag(control, "checked", is_set=control.get("value", "on") in texts)
        elif name not in values:
            continue
        elif control.tag == "select":
            for option in control.iter("option"):
                _set_flag(option, "selected", is_set=option.get("value", option.text) in texts)
        elif control.tag == "textarea":
            control.text = "\n" + next(remaining[name], "")  # a browser drops the first newline
        else:
            control.set("value", next(remaining[name], ""))
        if any(texts):
            filled.append(control)
    return filled


def _restore_state(form: Element, values: dict[str, list[str]]) -> list[Element]:
    remaining = {
        name: iter(texts) for name, texts in values.items() if _STATE_FIELD.fullmatch(name)
    }
    hidden = [
        control
        for control in form.iter("input")
        if control.get("type") == "hidden" and control.get("name") in remaining
    ]
    for control in hidden:
        control.set("value", next(remaining[control.get("name", "")], ""))
    return hidden


def _bring_into_view(page: Element, control: Element) -> None:
    """A live update would replace the form with an empty one, so that is turned off."""
    etree.strip_attributes(page, "autofocus")
    control.set("autofocus", "")
    for ancestor in control.iterancestors():
        _set_flag(ancestor, "data-live", is_set=False)
        if ancestor.tag == "details":
            ancestor.set("open", "")


def _controls(form: Element) -> list[Element]:
    return [
        control
        for control in form.iter("input", "select", "textarea")
        if control.get("type") not in ("hidden", "password", "submit")
    ]


def _set_flag(element: Element, name: str, *, is_set: bool) -> None:
    if is_set:
        element.set(name, "")
    elif name in element.attrib:
        del element.attrib[name]
