"""Legal forms at the ends of a name. Unlike screening, this accepts only exact spellings."""

from collections.abc import Sequence
from functools import cache

from trunkline_suppliers.mentions.tokens import Tokens, Words
from trunkline_suppliers.screening import legal_forms, vocabulary

MAX_FORM_WORDS = 8

_UNSPACED_FORMS = frozenset(
    {"公司", "有限公司", "股份公司", "股份有限公司", "有限责任公司", "有限責任公司", "株式会社"}
)
# These say only that it is a company, and so agree with every other form.
_UNSPECIFIC_FORMS = frozenset({"co", "company", "andco", "andcompany"})
_USUAL_ENDINGS = frozenset({"ab", "ag", "bv", "kg", "llp", "lp", "nv", "oy", "pte", "sas", "sro"})
_ORDINARY_WORDS = frozenset({"as", "too"})


def strip_forms(words: Words) -> list[Words]:
    """Return the name, and then the name with one more legal form removed each time."""
    found = [words]
    while length := _length_at_end(words):
        words = words[:-length]
        if len(words) > 1 and words[-1] == "and":  # GmbH & Co. KG
            words = words[:-1]
        found.append(words)
    if length := _length_at_start(words):
        found += [each[length:] for each in found]
    return found


def is_form(words: Words) -> bool:
    return "".join(words) in _endings()


def skip_form(tokens: Tokens, at: int) -> int:
    """Return the position after the legal forms that a text has here, if it has any."""
    while True:
        stops = range(min(at + MAX_FORM_WORDS, len(tokens.words)), at, -1)
        if (
            stop := next((each for each in stops if _is_written_form(tokens, at, each)), None)
        ) is None:
            return at
        at = stop


def ends_in_ordinary_word(tokens: Tokens, first: int, stop: int) -> bool:
    """In "Velmora as of May", the second word is not the legal form of Velmora AS."""
    is_inside = first + 1 < stop < len(tokens.words)
    return is_inside and tokens.written(stop - 1, stop) in _ORDINARY_WORDS


def forms_conflict(written: Sequence[str], on_file: Sequence[str]) -> bool:
    """Whether both name a legal form and share none, as GmbH and Ltd do."""
    first, second = _standard_forms(written), _standard_forms(on_file)
    return bool(first and second) and first.isdisjoint(second)


def _standard_forms(words: Sequence[str]) -> set[str]:
    letters = "".join(words)
    if not words or letters in _UNSPACED_FORMS or letters in _UNSPECIFIC_FORMS:
        return set()
    short = {vocabulary.SHORT_FORMS.get(each, each) for each in words if len(each) > 1}
    initials = "".join(each[0] for each in words)
    return {letters, *short} - _UNSPECIFIC_FORMS | ({initials} if len(words) > 1 else set())


def _is_written_form(tokens: Tokens, first: int, stop: int) -> bool:
    letters = "".join(tokens.words[first:stop])
    if letters not in _endings():
        return False
    written, gap = tokens.written(first, stop), tokens.gap_before(first)
    if written in _ORDINARY_WORDS or gap.strip(" \u3000\xa0") not in ("", ",", "，", ".", ".,"):
        return False
    if letters in legal_forms.forms_anywhere() or letters in _UNSPACED_FORMS:
        return True
    # Many rarer forms are also words, such as OK and IS, so they count only with their dots.
    return "." in written or "/" in written or letters in _USUAL_ENDINGS


def _length_at_end(words: Words) -> int:
    letters, length = "", 0
    for count in range(1, len(words)):
        letters = words[-count] + letters
        if letters not in _tails():
            break
        if letters in _endings():
            length = count
    return length


def _length_at_start(words: Words) -> int:
    letters, length = "", 0
    for count in range(1, len(words)):
        letters += words[count - 1]
        if letters not in _heads():
            break
        if letters in legal_forms.forms_anywhere() or letters == "the":
            length = count
    return length


@cache
def _endings() -> frozenset[str]:
    return frozenset(each for each in legal_forms.forms_at_end() if len(each) > 1) | _UNSPACED_FORMS


@cache
def _tails() -> frozenset[str]:
    return frozenset(form[at:] for form in _endings() for at in range(len(form)))


@cache
def _heads() -> frozenset[str]:
    forms = legal_forms.forms_anywhere() | {"the"}
    return frozenset(form[: at + 1] for form in forms for at in range(len(form)))
