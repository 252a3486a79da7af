"""Legal forms among the words of a name: whole, shortened, or joined to another word."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby

from rapidfuzz.distance import OSA

from trunkline_suppliers.screening import vocabulary
from trunkline_suppliers.screening.abbreviations import is_contracted, is_without_vowels
from trunkline_suppliers.screening.words import Word, make_word, tokenize

MAX_FORM_WORDS = 4
MAX_JOINED_FORMS = 3


def split_off(words: Sequence[Word]) -> tuple[list[Word], tuple[str, ...]]:
    """Return the words that are not a legal form, and those that are."""
    core: list[Word] = []
    form: list[Word] = []
    at = 0
    while at < len(words):
        length = _form_length_at(words, at)
        if length:
            form += words[at : at + length]
            at += length
        else:
            core.append(words[at])
            at += 1
    while length := next((n for n in range(MAX_FORM_WORDS, 0, -1) if _ends_in_form(core, n)), 0):
        core, form = core[:-length], core[-length:] + form
    return core, tuple(vocabulary.SHORT_FORMS.get(each.text, each.text) for each in form)


def is_form(each: Word) -> bool:
    return each.text in forms_at_end()


def join_initials(words: Sequence[Word]) -> list[Word]:
    """L.L.C. as LLC."""
    joined: list[Word] = []
    for single, group in groupby(words, _is_initial):
        run = list(group)
        joined += [make_word("".join(each.text for each in run))] if single else run
    return joined


def split_off_dotted(words: Sequence[Word]) -> tuple[list[Word], tuple[str, ...]]:
    """Only a form that looks like initials: Velmora B.V. None starts a name: S.A. Velmora."""
    for at in range(1, len(words)):
        if not _is_initial(words[at - 1]):
            for stop in range(min(len(words), at + 2 * MAX_FORM_WORDS), at + 1, -1):
                run = words[at:stop]
                ends_run = stop == len(words) or not _is_initial(words[stop])
                if ends_run and any(map(_is_initial, run)) and _letters(run) in forms_at_end():
                    return [*words[:at], *words[stop:]], (_letters(run),)
    return list(words), ()


def guess_more_forms(
    words: Sequence[Word], core: Sequence[Word]
) -> Iterator[tuple[list[Word], str]]:
    """Yield the core without letters at either end that may also be a form, and those letters."""
    if not core:
        return
    if not core[0].characters:
        for form, rest in _split_leading_form(core[0].text, is_alone=len(core) == 1):
            yield split_off([make_word(rest), *core[1:]])[0], form
    for at in dict.fromkeys((len(core) - 1, 0)):
        if not core[at].characters:
            for rest, form in _split_trailing_forms(core[at].text):
                yield [*core[:at], make_word(rest), *core[at + 1 :]], form
    if len(core) > 1 and len(core[0].text) > 2 and core[0].text in forms_at_end():
        yield list(core[1:]), core[0].text
    if core[-1].characters:
        return
    if words[-1] != core[-1]:
        if len(core) > 1 and len(core[-1].text) > 3 and _is_shortened_form(core[-1].text):
            yield list(core[:-1]), core[-1].text
    else:
        for length in range(1, min(len(words), MAX_FORM_WORDS + 1)):
            end = _letters(words[-length:])
            if _is_shortened_form(end) and (before := split_off(words[:-length])[0]):
                yield before, end


def _is_initial(each: Word) -> bool:
    return len(each.text) == 1 and not each.is_number


def _letters(words: Sequence[Word]) -> str:
    return "".join(each.text for each in words)


def _split_leading_form(text: str, *, is_alone: bool) -> Iterator[tuple[str, str]]:
    for at in range(2, min(len(text), _longest_form_length() + 1)):
        has_support = at > 2 and not is_alone
        form, rest = text[:at], text[at:]
        known = forms_at_end() if at > 2 else forms_anywhere()
        if (has_support and form in forms_anywhere()) or (form in known and _may_split(rest, form)):
            yield form, rest


def _split_trailing_forms(text: str, depth: int = MAX_JOINED_FORMS) -> Iterator[tuple[str, str]]:
    for at in range(max(1, len(text) - _longest_form_length()), len(text) - 1):
        rest, form = text[:at], text[at:]
        # In VELMORACOLTD, a form that is certain confirms the short one before it.
        if form in forms_at_end() and (
            _may_split(rest, form) or (depth < MAX_JOINED_FORMS and at > 2)
        ):
            yield rest, form
            if depth > 1 and len(form) > 2:
                yield from _split_trailing_forms(rest, depth - 1)


def _may_split(rest: str, form: str) -> bool:
    """Many words start or end as a short form does: Tesco, Marisa."""
    return len(rest) >= (3 if form in forms_anywhere() and len(form) > 2 else 6)


@lru_cache(maxsize=65536)
def _is_shortened_form(letters: str) -> bool:
    return len(letters) > 1 and any(
        form.startswith(letters)
        or (form in vocabulary.LEGAL_FORMS and is_contracted(letters, form))
        for form in forms_anywhere()
        if form[0] == letters[0]
    )


def _form_length_at(words: Sequence[Word], at: int) -> int:
    """How many words from here on spell a legal form."""
    if words[at].characters:
        return 0
    for phrase in _phrases_from(words[at].text):
        found = [each.text for each in words[at : at + len(phrase)]]
        if len(found) == len(phrase) and all(map(_spells, found, phrase)):
            return len(phrase)
    return 1 if _is_form_word(words[at].text) else 0


@lru_cache(maxsize=65536)
def _is_form_word(text: str) -> bool:
    if text in vocabulary.LEGAL_FORMS:
        return True
    forms = (each for each in vocabulary.LEGAL_FORMS if each[0] == text[0])
    return len(text) > 3 and any(is_without_vowels(text, each) for each in forms)


def _spells(found: str, wanted: str) -> bool:
    if vocabulary.SHORT_FORMS.get(wanted) == found:  # Joint Stock Co
        return True
    if found[0] == wanted[0] and len(found) > 3 and is_without_vowels(found, wanted):
        return True
    max_edits = min(2, len(wanted) // 5)
    return OSA.distance(found, wanted, score_cutoff=max_edits) <= max_edits


@lru_cache(maxsize=65536)
def _phrases_from(first: str) -> list[list[str]]:
    starts = {each for each in _first_words() if _spells(first, each)}
    return [phrase for phrase in _phrases() if phrase[0] in starts] if starts else []


@cache
def _phrases() -> list[list[str]]:
    return sorted(map(str.split, vocabulary.LEGAL_PHRASES.split(",")), key=len, reverse=True)


@cache
def _first_words() -> frozenset[str]:
    return frozenset(phrase[0] for phrase in _phrases())


def _ends_in_form(words: Sequence[Word], length: int) -> bool:
    if len(words) <= length or words[-1].characters:
        return False
    return _letters(words[-length:]) in forms_at_end()


@cache
def forms_anywhere() -> frozenset[str]:
    return vocabulary.LEGAL_FORMS | {"".join(phrase) for phrase in _phrases()}


@cache
def forms_at_end() -> frozenset[str]:
    known = {"".join(tokenize(form)) for form in vocabulary.cleanco_legal_forms()}
    return forms_anywhere() | vocabulary.LEGAL_ENDINGS | known


@cache
def _longest_form_length() -> int:
    return max(map(len, forms_at_end()))
