"""The UN Security Council's consolidated list, in XML."""

import re
from contextlib import suppress
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

from trunkline_common.errors import TrunklineError
from trunkline_common.tables.kinds import is_workbook
from trunkline_common.text import open_text
from trunkline_suppliers.screening.editions import strip_edition
from trunkline_suppliers.screening.entries import Entry, PartyKind, Watchlist, join_details
from trunkline_suppliers.screening.spellings import split_series

MAX_XML_CHARS = 50_000_000

_KINDS: dict[str, PartyKind] = {"INDIVIDUAL": "person", "ENTITY": "company"}
_NAME_PARTS = ("FIRST_NAME", "SECOND_NAME", "THIRD_NAME", "FOURTH_NAME")
# A file with fewer entries is an extract made by hand.
_MIN_ENTRIES_OF_A_COMMITTEE = 5
_SCRIPT_IN_NOTE = re.compile(
    r"(?:original script|in \w+(?: script)?): *([^\0-\u024f][^.;()]*)", re.IGNORECASE
)


def is_xml(path: Path, encoding: str | None) -> bool:
    if is_workbook(path):
        return False
    with open_text(path, encoding) as stream:
        return stream.read(4096).lstrip().startswith("<")


def read(path: Path, encoding: str | None) -> Watchlist:
    root = _parse(path, encoding)
    if root.tag != "CONSOLIDATED_LIST":
        raise TrunklineError(
            f"{path} is not the UN's consolidated list, the only XML that is read. "
            "Download this list as CSV: OFAC, the EU and the UK all offer that."
        )
    entries = [_read_entry(each, kind) for tag, kind in _KINDS.items() for each in root.iter(tag)]
    edition = None
    with suppress(ValueError):
        edition = date.fromisoformat(root.get("dateGenerated", "")[:10])
    return Watchlist(
        _list_name(root), entries, edition=edition, origin=strip_edition(path.stem).casefold()
    )


def _list_name(root: ElementTree.Element) -> str:
    """Each sanctions committee publishes its own part of the list in the same format."""
    committees = [each.text for each in root.iter("UN_LIST_TYPE")]
    if len(committees) >= _MIN_ENTRIES_OF_A_COMMITTEE and len(set(committees)) == 1:
        return f"UN {committees[0] or 'consolidated'}"
    return "UN consolidated"


def _parse(path: Path, encoding: str | None) -> ElementTree.Element:
    with open_text(path, encoding) as stream:
        text = stream.read(MAX_XML_CHARS + 1)
    if len(text) > MAX_XML_CHARS:
        raise TrunklineError(f"{path}: XML may have at most {MAX_XML_CHARS:,} characters.")
    if "<!ENTITY" in text:
        raise TrunklineError(f"{path} declares XML entities, which the UN's list never does.")
    try:
        return ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise TrunklineError(f"{path}: the XML cannot be read ({error}).") from None


def _read_entry(element: ElementTree.Element, kind: PartyKind) -> Entry:
    name = " ".join(filter(None, (_text(element, part) for part in _NAME_PARTS)))
    aliases = [_text(element, "NAME_ORIGINAL_SCRIPT")]
    weak: list[str] = []
    for alias in element.findall(f"{element.tag}_ALIAS"):
        originals = map(str.strip, _SCRIPT_IN_NOTE.findall(_text(alias, "NOTE")))
        group = weak if _text(alias, "QUALITY").lower() == "low" else aliases
        group += [*split_series(_text(alias, "ALIAS_NAME")), *originals]
    about = join_details(_text(element, "REFERENCE_NUMBER"), _text(element, "UN_LIST_TYPE"))
    return Entry(name, kind, tuple(filter(None, aliases)), about, tuple(weak))


def _text(element: ElementTree.Element, tag: str) -> str:
    return " ".join(element.findtext(tag, "").split())
