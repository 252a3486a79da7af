"""Leaving out the values that a request negates. Applied, they would give the opposite answer."""

import re

from trunkline.agent.intents.entities import Span
from trunkline.agent.intents.profile import SkillProfile
from trunkline.agent.intents.request import ParsedRequest

_EXCEPTION = re.compile(r"except|excluding|besides|apart|other|除", re.IGNORECASE)


def find_negated(request: ParsedRequest, profile: SkillProfile, spans: list[Span]) -> list[Span]:
    """The spans that follow a negation in their clause.

    A skill that needs a subject is asked "isn't it...?" too, so only "except" counts for it.
    """
    places = {span: request.indexes(span.start, span.end) for span in spans}
    negated: list[Span] = []
    for clause in request.clauses:
        for at in clause:
            if not request.is_negation[at] or any(at in place for place in places.values()):
                continue
            content = request.content_after(at, clause) or at
            is_condition = (
                profile.only_filters and request.stems[content] not in profile.negated_words
            )
            if is_condition or _EXCEPTION.fullmatch(request.tokens[at].text):
                stop = (
                    min(clause.stop, content + 2)
                    if request.tokens[at].text in "没未不"
                    else clause.stop
                )
                negated += [span for span, place in places.items() if at < place.start < stop]
    return negated
