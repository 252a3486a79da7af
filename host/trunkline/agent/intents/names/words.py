"""Which tokens of a request may be part of a name, and which of them belong together."""

import re

from trunkline.agent.intents.profile import SkillProfile, Slot
from trunkline.agent.intents.request import ParsedRequest

CONNECTOR = re.compile(r"of|for|and|the|n|&", re.IGNORECASE)
LIST_WORD = re.compile(r"and|or|plus|&|[和与跟及或]|以及|还有", re.IGNORECASE)
BREAK = re.compile(r"[?!:;。、\n\t\"“”「」|]|\s[-–—/]|,")
HAN_PARTICLES = "的了是吗呢吧"
"""No name has these."""

_LEGAL_FORM = re.compile(
    r"(?<![a-z0-9])(?:ltda?|limited|inc|llc|llp|plc|corp|corporation|co|gmbh|jsc|fze|pty|pte|oy"
    r"|a\.?[gb]|[bn]\.?v|s\.?a|s\.?r\.?[lo]|s\.?p\.?a|l\.l\.c)(?![a-z0-9])"
    r"|(?:股份|有限|责任)*(?:公司|集团)",
    re.IGNORECASE,
)
_INITIALS = re.compile(r"(?!e\.g\.|i\.e\.)[A-Za-z]\.[A-Za-z]\.")
_ITEM_NUMBER = re.compile(r"[0-9]{1,2}(?:[.)](?![0-9])|、)")
_MAX_TOKENS_BEFORE_LEGAL_FORM = 10


class NameWords:
    """A request's tokens, marked for one input of one skill. A `range` holds token indexes."""

    def __init__(self, request: ParsedRequest, profile: SkillProfile, slot: Slot) -> None:
        self.request, self.slot = request, slot
        self.tokens, self.count = request.tokens, len(request.tokens)
        self.is_frame = request.frame_of(profile)
        self.is_keyword = profile.keyword_words.covers(request.stems)
        self._is_domain_keyword = profile.domain_keywords.covers(request.stems)
        self._takes_dates = any(one.kind in ("date", "end_date") for one in profile.slots)
        forms = (request.indexes(*form.span()) for form in _LEGAL_FORM.finditer(request.text))
        self.legal_forms = [form for form in forms if form]
        self.is_capitalised = self._find_telling_capitals()
        self.known = self._find_known_names()
        """The values that the servers gave for each mention."""
        self.is_name_word = [self._may_be_in_name(at) for at in range(self.count)]

    def is_joined(self, at: int) -> bool:
        """Whether nothing that ends a name stands between this token and the one before it."""
        if any(at in known and at - 1 in known for known in self.known):
            return True
        gap, before, token = self.request.gap_before(at), self.tokens[at - 1], self.tokens[at]
        if gap.strip() in (",", ".,", ".") and self.starts_legal_form(at):
            return True
        if before.is_han != token.is_han:  # only as in TCL科技集团
            return token.is_han and not (gap or self.is_frame[at]) and self.has_legal_form_after(at)
        if re.search(r"\.\s", gap) and len(before.text) > 3:
            return False
        return not (BREAK.search(gap) or (before.is_han and gap.isspace()))

    def is_inside_known(self, at: int) -> bool:
        return any(at in known for known in self.known)

    def starts_legal_form(self, at: int) -> bool:
        return any(form.start == at for form in self.legal_forms)

    def follows_legal_form(self, at: int) -> bool:
        return any(form.stop == at for form in self.legal_forms)

    def has_legal_form_after(self, at: int) -> bool:
        distances = (form.start - at for form in self.legal_forms)
        return any(0 <= distance <= _MAX_TOKENS_BEFORE_LEGAL_FORM for distance in distances)

    def with_prefix(self, run: range) -> range:
        """With what a dot or a hyphen ties to its start, as in I.P.C. or A-Team."""
        while run.start and self.request.gap_before(run.start) in (".", "-"):
            if _ITEM_NUMBER.match(self.request.text, self.tokens[run.start - 1].start):
                break
            run = range(run.start - 1, run.stop)
        return run

    def text_of(self, run: range) -> str:
        start, end = self.request.offsets(run)
        text = self.request.text
        if text.count("(", start, end) > text.count(")", start, end) and text[end:].startswith(")"):
            end += 1
        return re.sub("['’]s$", "", self.request.original[start:end])

    def _find_telling_capitals(self) -> list[bool]:
        """A capital tells nothing at the start of a sentence, or if every word has one."""
        request, tokens = self.request, self.tokens
        frame = [one.text for one, known in zip(tokens, self.is_frame, strict=True) if known]
        if len(frame) > 2 and all(word[0].isupper() for word in frame):
            return [False] * self.count
        capitals = [token.text[0].isupper() and token.stem != "i" for token in tokens]
        for at in reversed(range(self.count)):
            joins_next = any(capitals[at + 1 : at + 2]) and request.gap_before(at + 1) == " "
            if request.starts_sentence(at):
                capitals[at] &= not self.is_frame[at] and (joins_next or not request.is_common[at])
            elif self.is_keyword[at] and (tokens[at].text.isupper() or not joins_next):
                capitals[at] &= self._continues_name(at)
        return capitals

    def _continues_name(self, at: int) -> bool:
        """Whether a capitalised keyword is part of a name, as "Watch" is in "Acme and Watch"."""
        if self.tokens[at].text.isupper():
            return False
        for before in reversed(range(at)):
            word = self.tokens[before].text
            if self.request.gap_before(before + 1) != " ":
                break
            if word[0].isupper() and not (self.is_frame[before] and before == 0):
                return True
            if not CONNECTOR.fullmatch(word):
                break
        return False

    def _find_known_names(self) -> dict[range, set[str]]:
        """The servers' mentions, except for words of the question and parts of longer mentions."""
        request, known = self.request, dict[range, set[str]]()
        mentions = [one for one in request.mentions_for(self.slot) if one.match != "similar"]
        for mention in mentions:
            inside = request.indexes(mention.start, mention.end)
            is_wording = all(self.is_frame[at] and not self.is_capitalised[at] for at in inside)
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
        request, token = self.request, self.tokens[at]
        if self.is_inside_known(at):
            return True
        if _ITEM_NUMBER.match(request.text, token.start):
            return False
        spans = (one for one in request.spans if one.start <= token.start < one.end)
        if span := next((one for one in spans if one.is_certain), None):
            if span.shape == "date" and (self._takes_dates or not span.value or token.is_han):
                return False
            if span.shape == "quote":
                return True
        if self.is_capitalised[at] or _INITIALS.match(request.text, token.start):
            return True
        if at and request.gap_before(at) in ("'", "’", ".") and len(token.text) < 3:
            return not self.is_frame[at - 1] or len(self.tokens[at - 1].text) == 1
        is_usual = request.is_common[at] or self._is_domain_keyword[at]
        return not (self.is_frame[at] or is_usual or token.text == "&")
