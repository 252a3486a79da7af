"""Finding company names and symptoms: the words of a request that are in no vocabulary."""

import re
from collections.abc import Iterator
from itertools import groupby

from trunkline.agent.intents.commands import split_clauses
from trunkline.agent.intents.entities import Span, add_points
from trunkline.agent.intents.vocabulary import (
    COMMON,
    COMPANY,
    FILLER,
    LOOKUP_WORDS,
    TROUBLE,
    Lexicon,
    tokenize,
)
from trunkline_common.han import HAN

_WORD = re.compile(rf"(?:[^\W_{HAN}]|(?<=\w)[-&.](?=[^\W{HAN}]))+(?:['’][a-z]{{1,2}}\b)?|&")
_TOKEN = re.compile(rf"[{HAN}]|[^\W_{HAN}]+(?:['’][a-z]+)?")
_LEGAL_FORM = re.compile(
    r"ltd|limited|inc|llc|llp|plc|corp|corporation|co|gmbh|ag|ab|bv|s\.?a|pty|oy", re.I
)
_TRADE_WORD = re.compile(
    "components|logistics|freight|packaging|trading|industries|plastics|metals|steel|electronics"
    "|tooling|precision|alumin(?:i?um)|fasteners|supply|supplies|materials|manufacturing|group"
    "|holdings|technologies|systems|services|solutions|engineering|chemicals|optics|labs|partners",
    re.IGNORECASE,
)
_NOT_A_NAME = re.compile(
    r".{3,}(?:ing|ly|ed|tions?|able|ous|ful|ness|ments?|ive|est)|.{1,2}|[0-9.]+", re.I
)
_AFTER_DETERMINER = re.compile(
    r"(?:\b(?:my|your|a|an|this|these|some|any|the|our)\s+(?:new\s+|old\s+|last\s+"
    r"|own\s+)?|[这那该我][个的篇本份]?|一[个份])$",
    re.I,
)
_CHINESE_NAME_ENDING = re.compile(
    "(?:股份|有限|责任|公司|集团|控股|工厂|科技|技术|电子|电气|电器|电机|包装|精密|制造"
    "|[铝实工纸钢塑药矿木]业|模具|物流"
    "|货运|快递|[商经]贸|贸易|新?材料|建材|机械|机电|设备|五金|化工|塑[料胶]|钢铁|金属"
    "|光[电学]|能源|食品|纺织|印刷|软件"
    "|通信|仪器|办公|用品|半导体|供应链|自动化|紧固件|零部件|重工|国际|咨询|工程|厂(?![商家]))+"
)


def find_names(text: str, known: Lexicon) -> list[Span]:
    """The likeliest first. `known` holds the words of every skill."""
    found = [*_find_latin_names(text, known), *_find_chinese_names(text, known)]
    return [span for _, span in sorted(found, key=lambda pair: -pair[0])]


def find_unexplained_words(text: str, blank: str, known: Lexicon) -> Span | None:
    """From the first to the last unexplained word, in the clause that has the most of them."""
    best, best_weight = None, 0.0
    for clause in split_clauses(blank):
        tokens = list(_TOKEN.finditer(blank, *clause.span()))
        known_marks = _mark_known([(tokenize(token[0]) or [""])[0] for token in tokens], known)
        troubles = list(TROUBLE.finditer(blank, *clause.span()))
        unknown = [
            token for token, is_known in zip(tokens, known_marks, strict=True) if not is_known
        ]
        weight = len(unknown) + 10 if troubles else len(unknown)
        if unknown and weight > best_weight:
            start = min(match.start() for match in unknown + troubles)
            end = max(match.end() for match in unknown + troubles)
            best, best_weight = Span(start, end, "words", text[start:end], bool(troubles)), weight
    return best


def _mark_known(found: list[str], known: Lexicon) -> list[bool]:
    covers = (lexicon.covers(found) for lexicon in (known, FILLER, COMMON, LOOKUP_WORDS))
    return [any(marks) for marks in zip(*covers, strict=True)]


def _is_known(word: str, known: Lexicon) -> bool:
    return word != "&" and (
        all(_mark_known(tokenize(word), known)) or bool(COMPANY.fullmatch(word))
    )


def _find_latin_names(text: str, known: Lexicon) -> Iterator[tuple[int, Span]]:
    """Each with a rank: the higher, the more likely it is a name."""
    words = list(_WORD.finditer(text))
    # In "Review The Supplier Acme", capitals say nothing about what is a name.
    fillers = [word[0] for word in words[1:] if FILLER.has(word[0]) and word[0][0] not in "I&"]
    is_title_case = len(fillers) > 1 and all(word[0].isupper() for word in fillers)
    for group in _group_words(text, words, known, is_title_case):
        if len(group) == 1 and _is_known(group[0][0], known):
            continue
        if ranked := _rank_latin_name(text, group, known, is_title_case):
            yield ranked


def _group_words(
    text: str, words: list[re.Match[str]], known: Lexicon, is_title_case: bool
) -> list[list[re.Match[str]]]:
    """The sequences of words that may each be one name."""
    groups: list[list[re.Match[str]]] = []
    for word in words:
        is_capitalised = word[0][0].isupper() and not is_title_case
        is_known = _is_known(word[0], known)
        if groups and not re.search("['’]s$", groups[-1][-1][0]):
            last = groups[-1][-1]
            gap = text[last.end() : word.start()]
            has_same_case = last[0][0].isupper() == word[0][0].isupper() or "&" in (
                word[0],
                last[0],
            )
            may_be_in_name = not is_known or (
                is_capitalised and not FILLER.has(word[0]) and not known.has(word[0])
            )
            continues = _is_name_ending(word[0]) or (has_same_case and may_be_in_name)
            if (gap == " " and continues) or (
                gap in (", ", "., ", ". ") and _LEGAL_FORM.fullmatch(word[0])
            ):
                groups[-1].append(word)
                continue
        if not is_known or (is_capitalised and _begins_capitalised_name(text, word)):
            groups.append([word])
    return groups


def _begins_capitalised_name(text: str, word: re.Match[str]) -> bool:
    """Whether a known word, inside a sentence, is the first of several with capitals."""
    before = re.sub(r"[.?!:]\s*$", "..", text[: word.start()])
    is_inside_sentence = re.search(rf"[\w,\0&{HAN}]\W?\s*$", before) is not None
    if not is_inside_sentence or FILLER.has(word[0]) or COMPANY.fullmatch(word[0]):
        return False
    return re.match(" [A-Z]", text[word.end() :]) is not None


def _is_name_ending(word: str) -> bool:
    return bool(_LEGAL_FORM.fullmatch(word) or _TRADE_WORD.fullmatch(word))


def _rank_latin_name(
    text: str, group: list[re.Match[str]], known: Lexicon, is_title_case: bool
) -> tuple[int, Span] | None:
    """None if the words are unlikely to be a name."""
    start, end, has_several_words = group[0].start(), group[-1].end(), len(group) > 1
    value = re.sub("['’]s$", "", text[start:end])
    before, next_word = text[:start], "".join(text[end:].split()[:1])
    is_capitalised = value[0].isupper() and not is_title_case
    is_inside_sentence = re.search(r"[\w,]\s*$", before) is not None
    is_full_name = has_several_words and _is_name_ending(group[-1][0])
    if not is_full_name:
        has_telling_capital = is_capitalised and (is_inside_sentence or has_several_words)
        if _NOT_A_NAME.fullmatch(group[0][0]) and not has_telling_capital:
            return None
        # Any word that opens a sentence has a capital: "Book a room", "Sanity check this".
        if not is_inside_sentence and not has_several_words and _may_follow_a_verb(next_word):
            return None
        ends_phrase = FILLER.has(next_word) or not known.has(next_word)
        if not is_capitalised and ends_phrase and _AFTER_DETERMINER.search(before):
            return None
    is_introduced = re.search(rf"(?:{COMPANY.pattern})(?: called| named)?:? ?$", before, re.I)
    is_acronym = value.isupper() and len(value) < 5
    rank = add_points(
        (4, is_full_name),
        (2, is_capitalised),
        (2, is_introduced is not None),
        (1, has_several_words),
        (1, is_capitalised and is_inside_sentence),
        (-2, is_acronym),
    )
    is_certain = is_full_name or (is_capitalised and not is_acronym)
    return rank, Span(start, start + len(value), "name", value, is_certain)


def _may_follow_a_verb(word: str) -> bool:
    if not word or not word.isascii():
        return False
    return word in ("a", "an", "the", "my", "our", "this") or LOOKUP_WORDS.has(word)


def _find_chinese_names(text: str, known: Lexicon) -> Iterator[tuple[int, Span]]:
    for run in re.finditer(rf"[{HAN}]+(?:\([{HAN}]+\)[{HAN}]+)?", text):
        chars, offset = run[0], run.start()
        known_marks = _mark_known(list(chars), known)
        for role in COMPANY.finditer(chars):
            known_marks[role.start() : role.end()] = [True] * len(role[0])
        taken: set[int] = set()
        for ending in reversed(list(_CHINESE_NAME_ENDING.finditer(chars))):
            start = ending.start()
            while start and not known_marks[start - 1]:
                start -= 1
            if start == ending.start() or ending.start() in taken:
                continue
            if start and ending.start() - start == 1:  # its first character is a word too
                start -= 1
            taken.update(range(start, ending.end()))
            yield (
                6,
                Span(offset + start, offset + ending.end(), "name", chars[start : ending.end()]),
            )
        are_free = [not (known_marks[at] or at in taken) for at in range(len(chars))]
        for free, group in groupby(range(len(chars)), are_free.__getitem__):
            offsets = list(group)
            start, end = offsets[0], offsets[-1] + 1
            if free and 2 <= end - start <= 8 and not _AFTER_DETERMINER.search(chars[:start]):
                introduced = bool(re.search(f"(?:{COMPANY.pattern})$", chars[:start]))
                rank = add_points((2, introduced), (1, chars.startswith(("的", "这家"), end)))
                yield rank, Span(offset + start, offset + end, "name", chars[start:end], False)
