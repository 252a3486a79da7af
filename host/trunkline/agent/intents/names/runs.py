"""Joining a request's name words into runs of tokens, each of which may be one name."""

import re
from itertools import pairwise

from trunkline.agent.intents.names.words import CONNECTOR, HAN_PARTICLES, LIST_WORD, NameWords

_MAX_GAP_TOKENS = 3
_HAN_NAME_START = "上中里能会"
"""Fillers that begin many names, such as 上海 and 中国."""


def find_runs(words: NameWords) -> list[range]:
    runs: list[range] = []
    for at in range(words.count):
        if not words.is_name_word[at]:
            continue
        if runs and _may_bridge(words, range(runs[-1].stop, at)):
            runs[-1] = range(runs[-1].start, at + 1)
        elif not runs or at >= runs[-1].stop:
            runs.append(range(at, at + 1))
        runs[-1] = _with_legal_form(words, runs[-1])
    runs = [
        _adjust_end(words, _adjust_start(words, run))
        for run in runs
        if run not in words.legal_forms
    ]
    return _join_at_comma(words, [part for run in runs for part in _split_list(words, run)])


def may_be_one_name(words: NameWords, first: range, second: range) -> bool:
    """Such as "Smith, John", or "partners in trade"."""
    if words.tokens[first[-1]].is_han != words.tokens[second[0]].is_han:
        return False
    if words.follows_legal_form(first.stop):
        return first.stop == second.start and words.is_joined(second.start)
    if first in words.known and second in words.known:
        return False
    return second.start - first.stop <= 2


def _may_bridge(words: NameWords, gap: range) -> bool:
    """Whether the tokens between two words of a name may belong to it too."""
    following = words.tokens[gap.stop]
    if gap.stop < gap.start or len(gap) > _MAX_GAP_TOKENS + following.is_han:
        return False
    if not all(map(words.is_joined, range(gap.start, gap.stop + 1))):
        return False
    if following.is_han:
        return _may_bridge_han(words, gap)
    if not gap:
        return not (words.follows_legal_form(gap.start) and following.text.islower())
    if words.is_capitalised[gap.start - 1] != words.is_capitalised[gap.stop]:
        return all(words.tokens[at].stem == "of" for at in gap)
    return all(
        CONNECTOR.fullmatch(words.tokens[at].text)
        or not (words.is_frame[at] or words.is_capitalised[gap.stop])
        for at in gap
    )


def _may_bridge_han(words: NameWords, gap: range) -> bool:
    if words.follows_legal_form(gap.start):
        return False
    if any(words.is_keyword[at] or words.tokens[at].text in HAN_PARTICLES for at in gap):
        return False
    if len(gap) <= 1:
        return True
    return words.has_legal_form_after(gap.stop) and not words.request.is_lookup[gap[-1]]


def _with_legal_form(words: NameWords, run: range) -> range:
    """Usual words may stand between, as in "Acme data systems ltd"."""
    for form in words.legal_forms:
        if not (run.start < form.start <= run.stop + 4 and form.stop > run.stop):
            continue
        gap = range(run.stop, form.start)
        is_asking = any(words.request.is_filler[at] or words.is_keyword[at] for at in gap)
        if not is_asking and all(map(words.is_joined, range(run.stop, form.start + 1))):
            run = range(run.start, form.stop)
    return run


def _adjust_start(words: NameWords, run: range) -> range:
    """Words in small letters before a capital or a known name are not part of it."""
    run = words.with_prefix(run)
    start, first = run.start, words.tokens[run.start]
    if first.is_han and start and words.is_joined(start) and run not in words.known:
        is_start = words.tokens[start - 1].text in _HAN_NAME_START
        return range(start - 1, run.stop) if is_start else run
    starts = [one.start for one in words.known if one.start in run and len(one) > 1]
    starts += [at for at in run if words.is_capitalised[at]]
    if first.text.islower() and starts:
        return words.with_prefix(range(min(starts), run.stop))
    return run


def _adjust_end(words: NameWords, run: range) -> range:
    """Nor is one such word after a known name with a capital, as in "Can Acme remain?"."""
    is_known = run[:-1] in words.known and words.is_capitalised[run.start]
    is_small = words.tokens[run[-1]].text.islower() and not words.follows_legal_form(run.stop)
    return run[:-1] if is_known and is_small else run


def _split_list(words: NameWords, run: range) -> list[range]:
    """An "and" parts two names only in a list, or if one is known to end or begin there."""
    after_comma = run.start > 0 and re.search("[,、]", words.request.gap_before(run.start))
    is_in_list = after_comma and words.is_name_word[run.start - 1]
    for at in run[1:-1]:
        word = words.tokens[at].text
        if not LIST_WORD.fullmatch(word) or words.is_inside_known(at):
            continue
        is_bound = any(at == one.stop or at + 1 == one.start for one in words.known)
        if (is_in_list and word != "&") or is_bound or words.follows_legal_form(at):
            return [range(run.start, at), *_split_list(words, range(at + 1, run.stop))]
    return [run]


def _join_at_comma(words: NameWords, runs: list[range]) -> list[range]:
    """Two alone, as in "Smith, John", are one name. More are a list."""
    pairs = [
        (first, second)
        for first, second in pairwise(runs)
        if first.stop == second.start and words.request.gap_before(second.start) == ", "
    ]
    if len(pairs) != 1:
        return runs
    [(first, second)] = pairs
    has_third = words.slot.is_list and any(one.start == second.stop + 1 for one in runs)
    is_whole = any(len(one) > 1 and one in words.known for one in (first, second))
    is_alike = words.tokens[first[-1]].text.islower() == words.tokens[second[0]].text.islower()
    if has_third or is_whole or not (is_alike and may_be_one_name(words, first, second)):
        return runs
    at = runs.index(first)
    return [*runs[:at], range(first.start, second.stop), *runs[at + 2 :]]
