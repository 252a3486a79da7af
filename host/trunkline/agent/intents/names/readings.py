"""The other bounds that a name may have. A name is clear only if each of them is."""

from itertools import combinations_with_replacement, pairwise

from trunkline.agent.intents.names.runs import may_be_one_name
from trunkline.agent.intents.names.words import CONNECTOR, HAN_PARTICLES, LIST_WORD, NameWords

_MAX_PARTS = 5


def find_readings(words: NameWords, runs: list[range], chosen: list[range]) -> list[str]:
    """Known names first, then longer and shorter spans, then other words that may be names."""
    rare = words.request.lookups.rare_words
    known = [
        one
        for one in words.known
        if one in runs or len(one) > 1 or words.text_of(one).casefold() in rare
    ]
    found = [*known, *chosen]
    for run in chosen:
        found += longer_runs(words, run)
        if run not in words.known:
            found += [*_listed_parts(words, run), *_shorter_runs(words, run)]
    found += [
        range(first.start, second.stop)
        for first, second in pairwise(runs)
        if (first in chosen or second in chosen) and may_be_one_name(words, first, second)
    ]
    found += [run for run in runs if len(run) > (3 if words.tokens[run.start].is_han else 1)]
    found += [
        run for run in runs if words.is_capitalised[run.start] and not words.is_frame[run.start]
    ]
    values = [value for one in known for value in sorted(words.known[one])]
    return values + [words.text_of(run) for run in found if _may_be_a_name(words, run)]


def longer_runs(words: NameWords, run: range) -> list[range]:
    """The run, and it with the words around it, which may only look like part of the question."""
    is_han, is_filler = words.tokens[run.start].is_han, words.request.is_filler
    starts, stops = [run.start], [run.stop]
    for at in reversed(range(max(run.start - 2, 0), run.start)):
        is_asking = (
            words.is_capitalised[run.start]
            and words.tokens[at].text.islower()
            and words.is_frame[at]
        )
        if is_asking or _is_barrier(words, at) or not words.is_joined(at + 1):
            break
        if is_han or not is_filler[at]:
            starts.append(words.with_prefix(range(at, run.stop)).start)
    for at in range(run.stop, min(run.stop + 3, words.count)):
        if words.follows_legal_form(at) or not words.is_joined(at):
            break
        if _is_barrier(words, at) or (is_han and is_filler[at]):
            break
        if not is_filler[at] or words.tokens[at - 1].stem in ("and", "of"):
            stops.append(at + 1)
    return [range(start, stop) for start in starts for stop in stops]


def _is_barrier(words: NameWords, at: int) -> bool:
    return words.is_keyword[at] or words.tokens[at].text in HAN_PARTICLES


def _listed_parts(words: NameWords, run: range) -> list[range]:
    """It may be several names, with "and", "for" or a comma between them."""
    pieces, start = list[range](), run.start
    for at in run[1:]:
        word = words.tokens[at].text
        if words.is_inside_known(at) and words.is_inside_known(at - 1):
            continue
        if LIST_WORD.fullmatch(word) or word.lower() == "for":
            pieces.append(range(start, at))
            start = at + 1
        elif words.request.gap_before(at) == ", " and not words.starts_legal_form(at):
            pieces.append(range(start, at))
            start = at
    pieces = [piece for piece in (*pieces, range(start, run.stop)) if piece]
    spans = combinations_with_replacement(pieces[:_MAX_PARTS], 2)
    return pieces + [range(first.start, last.stop) for first, last in spans]


def _shorter_runs(words: NameWords, run: range) -> list[range]:
    """It may have a word of the question at an end, which no vocabulary knows."""
    first, has_open_end = words.tokens[run.start], not words.follows_legal_form(run.stop)
    if first.is_han:
        found = [run[dropped:] for dropped in (1, 2, 3) if len(run) - dropped >= 8]
        return [*found, run[:-2]] if has_open_end and len(run) > 5 else found
    found = [run[1:]] if len(run) > 2 and first.text.islower() else []
    has_capital = words.is_capitalised[run[0]]
    if has_open_end and not words.is_capitalised[run[-1]] and len(run) > (1 if has_capital else 2):
        found.append(run[:-1])
    return found


def _may_be_a_name(words: NameWords, run: range) -> bool:
    if CONNECTOR.fullmatch(words.tokens[run[-1]].text):
        return False
    legal = {at for form in words.legal_forms for at in form}
    return any(words.is_name_word[at] and at not in legal for at in run)
