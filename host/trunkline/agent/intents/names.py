"""The names in a request that no server knows whole, and each way to read their bounds.

A name is what is left when the words that ask for the skill are taken away. It is never cut at
"of" or "and". Where its bounds are unsure, the other readings are given too.
"""

import re
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

from trunkline.agent.intents.entities import Certainty, Span
from trunkline.agent.intents.profile import SkillProfile, Slot
from trunkline.agent.intents.request import ParsedRequest
from trunkline_common.han import has_han

_MAX_READINGS = 24
_MAX_GAP_TOKENS = 3
_LEGAL_FORM = re.compile(
    r"(?<![a-z0-9])(?:ltda?|limited|inc|llc|llp|plc|corp|corporation|co|gmbh|jsc|fze|pty|pte|oy"
    r"|a\.?[gb]|[bn]\.?v|s\.?a|s\.?r\.?[lo]|s\.?p\.?a|l\.l\.c)(?![a-z0-9])"
    r"|(?:股份|有限|责任)*(?:公司|集团)",
    re.IGNORECASE,
)
_CONNECTOR = re.compile(r"of|for|and|the|n|&", re.IGNORECASE)
_LIST_WORD = re.compile(r"and|or|plus|&|[和与跟及或]|以及|还有", re.IGNORECASE)
_BREAK = re.compile(r"[?!:;。、\n\t\"“”「」|]|\s[-–—/]|,")
_INITIALS = re.compile(r"(?!e\.g\.|i\.e\.)[A-Za-z]\.[A-Za-z]\.")
_HAN_BREAK = "的了是吗呢吧"
_HAN_NAME_START = "上中里能会"
"""Fillers that begin many names, such as 上海 and 中国."""
_DETERMINER = re.compile(
    r"(?:\b(?:my|your|an?|these|some|any|the|our)\s+|[这那该][个篇本份]?)$", re.I
)


@dataclass(frozen=True)
class FoundNames:
    """The likeliest names in a request, and the other readings of them."""

    names: list[Span]
    readings: list[str]


class NameFinder:
    """Finds the names for one input of one skill."""

    def __init__(self, request: ParsedRequest, profile: SkillProfile, slot: Slot) -> None:
        self._request, self._slot = request, slot
        self._tokens, self._count = request.tokens, len(request.tokens)
        self._is_frame = request.frame_of(profile)
        self._is_keyword = profile.keyword_words.covers(request.stems)
        self._is_domain_keyword = profile.domain_keywords.covers(request.stems)
        self._takes_dates = any(one.kind in ("date", "end_date") for one in profile.slots)
        forms = _LEGAL_FORM.finditer(request.text)
        self._legal_forms = [request.indexes(*form.span()) for form in forms]
        self._is_capitalised = self._find_telling_capitals()
        self._known = self._find_known_names()
        self._is_name_word = [self._may_be_in_name(at) for at in range(self._count)]

    def find(self) -> FoundNames:
        """The best first. Those of an input that takes a list are in the request's order."""
        runs = [part for run in self._find_runs() for part in self._split_list(run)]
        runs = self._join_at_commas(runs)
        spans = {run: self._as_span(run) for run in runs}
        chosen = sorted(
            filter(self._is_plausible, runs), key=lambda run: (-spans[run].certainty, -len(run))
        )
        if self._slot.is_list and chosen:
            chosen = self._choose_list(runs, chosen, spans)
        readings = self._readings(runs, chosen if self._slot.is_list else chosen[:1])
        return FoundNames([spans[run] for run in chosen], readings)

    def _find_telling_capitals(self) -> list[bool]:
        """A capital tells nothing at the start of a sentence, or if every word has one."""
        request, tokens = self._request, self._tokens
        frame = [one.text for one, known in zip(tokens, self._is_frame, strict=True) if known]
        is_all_capitals = len(frame) > 2 and all(word[0].isupper() for word in frame)
        capitals = [
            token.text[0].isupper() and token.stem != "i" and not is_all_capitals
            for token in tokens
        ]
        for at in reversed(range(self._count)):
            is_known = self._is_frame[at] or request.is_common[at]
            joins_next = (
                at + 1 < self._count and capitals[at + 1] and request.gap_before(at + 1) == " "
            )
            if request.starts_sentence(at):
                capitals[at] &= not self._is_frame[at] and (joins_next or not is_known)
            elif self._is_keyword[at] and (tokens[at].text.isupper() or not joins_next):
                capitals[at] &= self._is_inner_keyword(at)
        return capitals

    def _is_inner_keyword(self, at: int) -> bool:
        """Whether a capitalised keyword goes on with a name, as "Watch" does in "Acme and Watch"."""
        if self._tokens[at].text.isupper():
            return False
        for before in reversed(range(at)):
            word = self._tokens[before].text
            if self._request.gap_before(before + 1) != " ":
                break
            if word[0].isupper() and not (self._is_frame[before] and before == 0):
                return True
            if not _CONNECTOR.fullmatch(word):
                break
        return False

    def _find_known_names(self) -> dict[range, set[str]]:
        """The servers' mentions, except for words of the question and parts of longer mentions."""
        request, known = self._request, dict[range, set[str]]()
        mentions = [one for one in request.mentions_for(self._slot) if one.match != "similar"]
        for mention in mentions:
            inside = request.indexes(mention.start, mention.end)
            is_wording = all(self._is_frame[at] and not self._is_capitalised[at] for at in inside)
            if is_wording or (len(inside) == 1 and request.is_common[inside[0]]):
                continue
            starts_question = request.starts_sentence(inside[0]) and request.is_filler[inside[0]]
            is_nested = any(
                one.start <= mention.start and mention.end < one.end and one.match == "whole"
                for one in mentions
            )
            if not (starts_question and len(inside) == 2) and not is_nested:
                known.setdefault(inside, set()).add(mention.value)
        return known

    def _may_be_in_name(self, at: int) -> bool:
        if any(at in known for known in self._known):
            return True
        token = self._tokens[at]
        shapes = (one for one in self._request.spans if one.start <= token.start < one.end)
        if shape := next((one for one in shapes if one.is_certain), None):
            if shape.shape == "date" and (self._takes_dates or not shape.value or token.is_han):
                return False
            if shape.shape == "quote":
                return True
        if self._is_capitalised[at] or _INITIALS.match(self._request.text, token.start):
            return True
        if self._request.gap_before(at) in ("'", "’", ".") and at and len(token.text) < 3:
            return not self._is_frame[at - 1] or len(self._tokens[at - 1].text) == 1
        is_usual = self._request.is_common[at] or self._is_domain_keyword[at]
        return not (self._is_frame[at] or is_usual or token.text == "&")

    def _is_joined(self, at: int) -> bool:
        """Whether nothing that ends a name stands between this token and the one before it."""
        if any(at in known and at - 1 in known for known in self._known):
            return True
        gap, before, token = self._request.gap_before(at), self._tokens[at - 1], self._tokens[at]
        if gap.strip() in (",", ".,", ".") and any(at == form.start for form in self._legal_forms):
            return True
        if before.is_han != token.is_han:  # only as in TCL科技集团
            ends_as_company = any(0 <= form.start - at <= 10 for form in self._legal_forms)
            return token.is_han and ends_as_company and not gap and not self._is_frame[at]
        if re.search(r"\.\s", gap) and len(before.text) > 3:
            return False
        return not (_BREAK.search(gap) or (before.is_han and gap.isspace()))

    def _find_runs(self) -> list[range]:
        runs: list[range] = []
        for at in range(self._count):
            if not self._is_name_word[at]:
                continue
            if runs and self._may_bridge(runs[-1].stop, at):
                runs[-1] = range(runs[-1].start, at + 1)
            elif not runs or at >= runs[-1].stop:
                runs.append(range(at, at + 1))
            runs[-1] = self._with_legal_form(runs[-1])
        return [self._adjust_start(run) for run in runs if run not in self._legal_forms]

    def _may_bridge(self, start: int, stop: int) -> bool:
        """Whether the tokens between two words of a name may belong to it too."""
        gap = range(start, stop)
        if stop < start or len(gap) > _MAX_GAP_TOKENS + self._tokens[stop].is_han:
            return False
        if not all(map(self._is_joined, range(start, stop + 1))):
            return False
        if self._tokens[stop].is_han:
            return self._may_bridge_han(gap)
        if not gap:
            return not (self._ends_with_legal_form(start) and self._tokens[stop].text.islower())
        if self._is_capitalised[start - 1] != self._is_capitalised[stop]:
            return all(self._tokens[at].stem == "of" for at in gap)
        return all(
            _CONNECTOR.fullmatch(self._tokens[at].text)
            or not (self._is_frame[at] or self._is_capitalised[stop])
            for at in gap
        )

    def _may_bridge_han(self, gap: range) -> bool:
        if self._ends_with_legal_form(gap.start):
            return False
        if any(self._is_keyword[at] or self._tokens[at].text in _HAN_BREAK for at in gap):
            return False
        ends_as_company = any(0 <= form.start - gap.stop <= 10 for form in self._legal_forms)
        return len(gap) <= 1 or (ends_as_company and not self._request.is_lookup[gap[-1]])

    def _ends_with_legal_form(self, stop: int) -> bool:
        return any(form.stop == stop for form in self._legal_forms)

    def _with_legal_form(self, run: range) -> range:
        """Usual words may stand between, as in "Acme data systems ltd"."""
        for form in self._legal_forms:
            gap = range(run.stop, form.start)
            is_near = run.start < form.start <= run.stop + 4 and form.stop > run.stop
            is_joined = is_near and all(map(self._is_joined, range(run.stop, form.start + 1)))
            if is_joined and not any(
                self._request.is_filler[at] or self._is_keyword[at] for at in gap
            ):
                run = range(run.start, form.stop)
        return run

    def _adjust_start(self, run: range) -> range:
        while run.start and self._request.gap_before(run.start) in (".", "-"):  # as in I.P.C.
            run = range(run.start - 1, run.stop)
        start, first = run.start, self._tokens[run.start]
        if first.is_han and start and self._is_joined(start) and run not in self._known:
            is_start = self._tokens[start - 1].text in _HAN_NAME_START
            return range(start - 1, run.stop) if is_start else run
        known = (one.start for one in self._known if one.start in run and len(one) > 1)
        capitalised = (at for at in run if self._is_capitalised[at])
        if first.text.islower() and (later := min([*known, *capitalised], default=None)):
            return range(later, run.stop)
        return run

    def _split_list(self, run: range) -> list[range]:
        """An "and" parts two names only if one of them is known to end or begin there."""
        in_list = run.start > 0 and re.search("[,、]", self._request.gap_before(run.start))
        in_list = in_list and self._is_name_word[run.start - 1]
        for at in run[1:-1]:
            if not _LIST_WORD.fullmatch(self._tokens[at].text):
                continue
            if any(at in known for known in self._known):
                continue
            is_bound = any(at == one.stop or at + 1 == one.start for one in self._known)
            is_last_item = in_list and self._tokens[at].text != "&"
            if is_last_item or is_bound or self._ends_with_legal_form(at):
                return [range(run.start, at), *self._split_list(range(at + 1, run.stop))]
        return [run]

    def _join_at_commas(self, runs: list[range]) -> list[range]:
        """Two alone, as in "Smith, John", are one name. More are a list."""
        pairs = [
            (first, second)
            for first, second in pairwise(runs)
            if first.stop == second.start and self._request.gap_before(second.start) == ", "
        ]
        for first, second in pairs if len(pairs) == 1 else []:
            is_listed = any(one.start == second.stop + 1 for one in runs) and self._slot.is_list
            is_alike = (
                self._tokens[first[-1]].text.islower() == self._tokens[second[0]].text.islower()
            )
            is_whole = any(len(one) > 1 and one in self._known for one in (first, second))
            if is_alike and not (is_listed or is_whole) and self._may_be_one_name(first, second):
                at = runs.index(first)
                return [*runs[:at], range(first.start, second.stop), *runs[at + 2 :]]
        return runs

    def _as_span(self, run: range) -> Span:
        start, end = self._request.offsets(run)
        text = self._request.text
        if text.count("(", start, end) > text.count(")", start, end) and text[end:].startswith(")"):
            end += 1
        value = re.sub("['’]s$", "", self._request.original[start:end])
        if len(values := self._known.get(run, set())) == 1:
            [value] = values
        return Span(start, end, "name", value, self._certainty(run))

    def _certainty(self, run: range) -> Certainty:
        start, end = self._request.offsets(run)
        is_quoted = any(
            one.shape == "quote" and one.start < start and end < one.end
            for one in self._request.spans
        )
        is_known = any(len(one) > 1 and one.start in run for one in self._known)
        if is_quoted or is_known or (len(run) > 1 and self._ends_with_legal_form(run.stop)):
            return Certainty.CERTAIN
        capitals = [at for at in run if self._is_capitalised[at]]
        if len(capitals) > 1 or run in self._known:
            return Certainty.LIKELY
        is_inside = any(not self._request.starts_sentence(at) for at in capitals)
        return Certainty.LIKELY if is_inside else Certainty.GUESS

    def _is_plausible(self, run: range) -> bool:
        """One word, or words with no capitals, must stand where the examples have the input."""
        span, request = self._as_span(run), self._request
        if span.is_certain or run in self._known:
            return True
        if not any(character.isalpha() for character in span.value) or len(span.value) < 2:
            return False
        if span.certainty is Certainty.LIKELY and len(run) > 1:
            return True
        if all(request.is_common[at] or self._is_frame[at] for at in run):
            return False
        if request.follows_noun(self._slot, span) or ":" in request.gap_before(run.start):
            return True
        if span.certainty is Certainty.GUESS and _DETERMINER.search(request.text[: span.start]):
            return False
        readings = self._longer(run) if len(run) > 1 else [run]
        places = (Span(*request.offsets(one), "name", None) for one in readings)
        sides = [request.sides_like_examples(self._slot, one) for one in places]
        before, after = (any(side) for side in zip(*sides, strict=True))
        ends = (at for at in (run.start, run.stop) if 0 < at < self._count)
        is_alone = all(_BREAK.search(request.gap_before(at)) for at in ends)
        if span.certainty is Certainty.LIKELY or len(run) > 1:
            return before or after or is_alone
        return (before or run.start == 0) and (after or run.stop == self._count)

    def _choose_list(
        self, runs: list[range], plausible: list[range], spans: dict[range, Span]
    ) -> list[range]:
        """The surer names, and whatever is listed with them."""
        least = min(spans[plausible[0]].certainty, Certainty.LIKELY)
        chosen = {run for run in plausible if spans[run].certainty >= least}
        for first, second in [*pairwise(runs), *reversed(list(pairwise(runs)))]:
            gap = self._request.text[spans[first].end : spans[second].start]
            is_listed = re.fullmatch(rf"[\s.,;、]*(?:{_LIST_WORD.pattern})?\s*", gap, re.I)
            if is_listed and gap.strip(" .") and chosen & {first, second}:
                ends_item = second.stop == self._count or not self._is_joined(second.stop)
                chosen |= {first, second} if ends_item or second in chosen else {first}
        return sorted(chosen, key=lambda run: run.start)

    def _readings(self, runs: list[range], chosen: list[range]) -> list[str]:
        """Known names first, then longer and shorter spans, then other words that may be names."""
        if not chosen:
            return []
        whole = [one for one in self._known if one in runs or len(one) > 1]
        texts = [value for one in whole for value in sorted(self._known[one])]
        found = [*whole, *chosen]
        for run in chosen:
            found += [*self._longer(run), *self._parts(run)]
        found += [
            range(first.start, second.stop)
            for first, second in pairwise(runs)
            if (first in chosen or second in chosen) and self._may_be_one_name(first, second)
        ]
        found += [run for run in runs if len(run) > (3 if self._tokens[run.start].is_han else 1)]
        texts += [re.sub("['’]s$", "", self._request.words(run)) for run in found]
        seen = {self._as_span(run).value.casefold() for run in chosen}
        unique = {text.casefold(): text for text in texts if len(text) > 1}
        return [text for key, text in unique.items() if key not in seen][:_MAX_READINGS]

    def _may_be_one_name(self, first: range, second: range) -> bool:
        """Such as "Smith, John", or "partners in trade"."""
        words = (self._tokens[first[-1]], self._tokens[second[0]])
        if words[0].is_han != words[1].is_han:
            return False
        if self._ends_with_legal_form(first.stop):
            return first.stop == second.start and self._is_joined(second.start)
        if first in self._known and second in self._known:
            return False
        return second.start - first.stop <= 2

    def _longer(self, run: range) -> list[range]:
        """With the words around it, which may only look like part of the question."""
        is_han, is_cased = self._tokens[run.start].is_han, self._is_capitalised[run.start]
        is_filler, starts, stops = self._request.is_filler, [run.start], [run.stop]
        for at in reversed(range(max(run.start - 2, 0), run.start)):
            if not self._is_joined(at + 1) or self._ends_extension(at, is_cased):
                break
            starts += [at] if is_han or not is_filler[at] else []
        for at in range(run.stop, min(run.stop + 3, self._count)):
            if self._ends_with_legal_form(at) or not self._is_joined(at):
                break
            if self._ends_extension(at, False) or (is_han and is_filler[at]):
                break
            follows_and = self._tokens[at - 1].stem in ("and", "of")
            stops += [at + 1] if follows_and or not is_filler[at] else []
        return [range(start, stop) for start in starts for stop in stops]

    def _ends_extension(self, at: int, needs_capital: bool) -> bool:
        token = self._tokens[at]
        if self._is_keyword[at] or token.text in _HAN_BREAK:
            return True
        return needs_capital and token.text.islower() and self._is_frame[at]

    def _parts(self, run: range) -> list[range]:
        """It may be several names, or have a word of the question at an end."""
        cuts = [at for at in run[1:-1] if self._may_part_names(at)]
        pieces = [
            range(a + 1, b) for a, b in pairwise([run.start - 1, *cuts, run.stop]) if b > a + 1
        ]
        found = [range(a.start, b.stop) for a, b in combinations_with_replacement(pieces[:5], 2)]
        if run in self._known:
            return []
        for comma in (at for at in run[1:] if self._request.gap_before(at) == ", "):
            if not any(comma == form.start for form in self._legal_forms):
                found += [range(run.start, comma), range(comma, run.stop)]
        if has_han(self._request.words(run)):
            found += [run[drop:] for drop in (1, 2, 3) if len(run) - drop >= 8]
            found += [run[:-2]] if len(run) > 5 and not self._ends_with_legal_form(run.stop) else []
        elif len(run) > 1:
            found += [run[1:]] if len(run) > 2 and self._tokens[run[0]].text.islower() else []
            is_odd_end = self._is_capitalised[run[0]] != self._is_capitalised[run[-1]]
            is_unsure_end = is_odd_end or (len(run) > 2 and not self._is_capitalised[run[-1]])
            found += (
                [run[:-1]] if is_unsure_end and not self._ends_with_legal_form(run.stop) else []
            )
        return [one for one in found if not _CONNECTOR.fullmatch(self._tokens[one[-1]].text)]

    def _may_part_names(self, at: int) -> bool:
        word = self._tokens[at].text
        is_inside_known = any(at in known for known in self._known)
        return not is_inside_known and bool(_LIST_WORD.fullmatch(word) or word.lower() == "for")
