"""The words of a request that are an input themselves, such as a symptom or a title."""

import re

from trunkline.agent.intents.entities import Certainty, Span
from trunkline.agent.intents.profile import SkillProfile
from trunkline.agent.intents.request import ParsedRequest

_INTRODUCES = re.compile(r"for|about|regarding|re|that|saying|because|with|on", re.IGNORECASE)
_SEPARATOR = re.compile(r"^(?:[\s:：,，.。;；?？!！]|[-–—]\s)*")
_OPENING, _CLOSING = '"“「`([', '"”」`)]'


def find_description(request: ParsedRequest, profile: SkillProfile, taken: set[int]) -> Span | None:
    """All of the request but the words at its two ends that ask for the skill.

    `taken` are the tokens of the other inputs.
    """
    own = profile.words.covers(request.stems)
    in_shape = {
        at
        for span in request.spans
        if span.shape in ("code", "key", "quote")
        for at in request.indexes(span.start, span.end)
    }
    is_frame = [
        at in taken or (known and at not in in_shape)
        for at, known in enumerate(request.frame_of(profile))
    ]
    is_asking = [own[at] and not request.is_filler[at] for at in range(len(own))]
    clauses = [one for one in request.clauses if not all(is_frame[at] for at in one)]
    if not clauses:
        return None
    start = _skip_opening(request, clauses[0], is_frame, is_asking, taken)
    if profile.workflow.proposal:
        keywords = profile.keyword_words.covers(request.stems)
        # The clauses before the first with content hold only words that ask.
        orders = (one for one in request.clauses if one.stop <= clauses[0].start)
        if order := next((one for one in orders if any(keywords[at] for at in one)), None):
            return _rest_of(request, request.tokens[order[-1]].end)
        if any(keywords[clauses[0].start : start]):
            return _rest_of(request, request.tokens[start - 1].end)
    stop = clauses[-1].stop
    ending = range(max(at for at in clauses[-1] if not is_frame[at]) + 1, stop)
    if any(is_asking[at] or at in taken for at in ending):
        stop = ending.start
    return _as_span(request, range(start, stop))


def find_unexplained_words(
    request: ParsedRequest, profile: SkillProfile, taken: set[int]
) -> Span | None:
    """From the first to the last unexplained word, in the clause that has the most of them."""
    is_frame = request.frame_of(profile)
    by_clause = [
        [at for at in clause if not (is_frame[at] or request.is_common[at] or at in taken)]
        for clause in request.clauses
    ]
    unknown = max(by_clause, key=len, default=list[int]())
    return _as_span(request, range(unknown[0], unknown[-1] + 1)) if unknown else None


def is_condition(words: str) -> bool:
    """As a filter, "S3A or ABFS" is not a text with three words."""
    return re.search(r"\b(?:or|not|without)\b|[或不没]", words, re.IGNORECASE) is not None


def _skip_opening(
    request: ParsedRequest, clause: range, is_frame: list[bool], asks: list[bool], taken: set[int]
) -> int:
    """After "for" or "about", only fillers are skipped. A negation belongs to the description."""
    first_content = next(at for at in clause if not is_frame[at])
    asking = [at for at in range(clause.start, first_content) if asks[at] or at in taken]
    if not asking:
        return clause.start
    introductions = (
        at
        for at in range(asking[0], first_content)
        if _INTRODUCES.fullmatch(request.tokens[at].text) and at + 1 not in taken
    )
    start = next(introductions, asking[-1]) + 1
    while start < first_content and request.is_filler[start] and not request.is_negation[start]:
        if (
            start + 1 == first_content
            and request.tokens[start].is_han
            and request.tokens[first_content].is_han
        ):
            break  # it may be the first character of a word
        start += 1
    return start


def _rest_of(request: ParsedRequest, offset: int) -> Span:
    """An order such as "file a ticket" is whole where it stands. The rest is kept word for word."""
    rest = _SEPARATOR.sub("", request.original[offset:]).rstrip()
    start = request.original.index(rest, offset)
    span = Span(start, start + len(rest), "words", rest, Certainty.GUESS)
    quotes = (one for one in request.spans if one.shape == "quote")
    return next((one for one in quotes if one.contains(span)), span)


def _as_span(request: ParsedRequest, indexes: range) -> Span:
    start, end = request.offsets(indexes)
    text = request.original
    while start and text[start - 1] in _OPENING + "/.-":
        start -= 1
    while end < len(text) and text[end] in _CLOSING + "'":
        end += 1
    quotes = (one for one in request.spans if one.shape == "quote")
    quote = next((one for one in quotes if one.start <= start and end <= one.end), None)
    return quote or Span(start, end, "words", text[start:end], Certainty.GUESS)
