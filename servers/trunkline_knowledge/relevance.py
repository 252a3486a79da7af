"""Whether a passage is about what was asked. A ranking cannot tell: something is always first.

The weights are rounded from a logistic regression on the tuning questions of
`benchmarks/knowledge_matches.py`. A score is roughly the log of the odds of a right passage.
"""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import groupby, pairwise

from trunkline_knowledge.passage_terms import PassageTerms
from trunkline_knowledge.question import Question, WeightedWord, is_mostly_unspaced, total_credit
from trunkline_knowledge.results import Match

STRONG_SCORE, POSSIBLE_SCORE = 0.5, -2.0

_BASE = -4.7
_COVERAGE_WEIGHT, _CLAUSE_WEIGHT, _AMOUNT_WEIGHT = 2.5, 1.6, 0.65
_HEADING_WEIGHT, _LEAD_WEIGHT, _STATEMENT_WEIGHT = 1.5, 2.1, 4.5
_NEUTRAL_COSINE, _COSINE_WEIGHT, _COSINE_LEAD_WEIGHT = 0.25, 2.5, 4.0
_CODE_BONUS = 4.0
_MAX_AMOUNT, _MAX_LEAD, _MAX_COSINE_LEAD = 2.0, 1.0, 0.2
_MIN_CLAUSE_WEIGHT = 1.5

# Where few words are shared, as between two languages, meaning decides alone.
_ALONE_COSINE, _ALONE_WEIGHT, _ALONE_LEAD_WEIGHT = 0.7, 10.0, 10.0
_SURE_COSINE = 0.75

# One shared word is often chance. It must be most of the question, and more than a mention.
_ENOUGH_WORDS, _MOST_OF_A_QUESTION, _FAIR_COSINE, _CLOSE_COSINE = 1.2, 0.7, 0.35, 0.5
_ENOUGH_WORDS_OF_A_STATEMENT = 3
_MIN_TELLING_CREDIT, _MIN_LEAD, _MIN_COVERAGE = 0.45, -0.3, 0.33


@dataclass(frozen=True, slots=True)
class Candidate:
    """A passage to judge."""

    terms: PassageTerms
    cosine: float | None
    """Scaled so that unrelated texts get 0. None if the model could not read both texts."""
    document: str
    heading: str
    number: int
    """Its place in the document. Neighbours in one section continue each other."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """How well a passage fits a question."""

    match: Match
    score: float
    coverage: float
    has_code: bool


@dataclass(frozen=True, slots=True)
class _Evidence:
    """What one passage shares with a question, and how it compares with the other passages."""

    coverage: float
    """The share of the question's weight that the passage has in one place."""
    shared_words: float
    lead: float
    """How much more of the question's weight it has than any passage of another section."""
    cosine_lead: float
    is_whole_document: bool
    """Whether no other passage of its document was found."""


def judge(
    question: Question, asked: Sequence[WeightedWord], candidates: Sequence[Candidate]
) -> list[Verdict]:
    """Return a verdict for each candidate. `asked` is the question's words with their weights."""
    places = [_best_place(asked, candidate.terms) for candidate in candidates]
    credits = [total_credit(asked, terms) for terms in places]
    passages_of = Counter(candidate.document for candidate in candidates)
    verdicts: list[Verdict] = []
    for candidate, terms, credit in zip(candidates, places, credits, strict=True):
        rivals = [at for at, other in enumerate(candidates) if _is_rival(candidate, other)]
        rival_cosine = max([0.0, *(candidates[at].cosine or 0 for at in rivals)])
        lead = _limit(credit - max((credits[at] for at in rivals), default=0), _MAX_LEAD)
        # A neighbour on the same subject takes the lead away only if it has more of the question.
        if credit < max(credits):
            lead = min(lead, _limit(credit - max(credits), _MAX_LEAD))
        evidence = _Evidence(
            coverage=credit / (sum(word.weight for word in asked) or 1),
            shared_words=_shared_words(asked, terms),
            lead=lead,
            cosine_lead=_limit((candidate.cosine or 0) - rival_cosine, _MAX_COSINE_LEAD),
            is_whole_document=passages_of[candidate.document] == 1,
        )
        verdicts.append(_verdict(question, asked, candidate, evidence))
    return verdicts


def _verdict(
    question: Question, asked: Sequence[WeightedWord], candidate: Candidate, evidence: _Evidence
) -> Verdict:
    passage, cosine = candidate.terms, candidate.cosine
    score = _keyword_score(question, asked, passage, evidence)
    may_be_strong = _is_specific(question, asked, candidate, evidence)
    if cosine is not None:
        score += _COSINE_WEIGHT * (cosine - _NEUTRAL_COSINE)
        score += _COSINE_LEAD_WEIGHT * evidence.cosine_lead
        alone = _ALONE_WEIGHT * (cosine - _ALONE_COSINE) + _ALONE_LEAD_WEIGHT * evidence.cosine_lead
        if alone > score and question.is_unspaced != is_mostly_unspaced(passage.body):
            score, may_be_strong = alone, question.is_asking and cosine >= _SURE_COSINE
        else:
            # A model finds maternity leave close to annual leave, so it cannot be sure alone.
            score = max(score, min(alone, 0))
    has_code = not question.error_codes.isdisjoint(passage.own | passage.title)
    if has_code:
        score, may_be_strong = max(score + _CODE_BONUS, STRONG_SCORE), True
    elif question.error_codes or question.asks_for_a_name:
        may_be_strong = False
    if score >= STRONG_SCORE and may_be_strong:
        return Verdict("strong", score, evidence.coverage, has_code)
    if score < POSSIBLE_SCORE or _is_chance(asked, candidate, evidence):
        return Verdict("weak", score, evidence.coverage, has_code)
    return Verdict("possible", score, evidence.coverage, has_code)


def _is_chance(asked: Sequence[WeightedWord], candidate: Candidate, evidence: _Evidence) -> bool:
    """Whether the passage only mentions one minor word of the question."""
    passage = candidate.terms
    return (
        evidence.shared_words <= 1
        and evidence.coverage < 0.5
        and (candidate.cosine or 0) < _FAIR_COSINE
        and not total_credit(asked, passage.subject | passage.title)
    )


def _is_specific(
    question: Question, asked: Sequence[WeightedWord], candidate: Candidate, evidence: _Evidence
) -> bool:
    """Whether the shared words are more than the document's theme, and more than chance."""
    passage, cosine = candidate.terms, candidate.cosine or 0
    if evidence.is_whole_document:
        telling, subject = passage.own | passage.title, passage.subject | passage.title
    else:
        telling, subject = passage.own - passage.title, passage.subject
    if total_credit(asked, telling) < _MIN_TELLING_CREDIT or evidence.lead < _MIN_LEAD:
        return False
    if evidence.coverage < _MIN_COVERAGE:
        return False
    if question.asks_for_another_kind(passage.subject_lines, passage.own | passage.title):
        return False
    enough = _ENOUGH_WORDS if question.is_asking else _ENOUGH_WORDS_OF_A_STATEMENT
    if evidence.shared_words >= enough:
        return True
    names_subject = total_credit(asked, subject) > 0
    if evidence.coverage >= _MOST_OF_A_QUESTION:
        return names_subject or not question.is_asking or cosine >= _FAIR_COSINE
    is_close = cosine >= _CLOSE_COSINE and evidence.cosine_lead >= _MAX_COSINE_LEAD
    names_all = bool(subject) and subject <= {term for word in asked for term in word.terms}
    return is_close and names_all and question.is_asking and evidence.coverage >= 0.5


def _keyword_score(
    question: Question, asked: Sequence[WeightedWord], passage: PassageTerms, evidence: _Evidence
) -> float:
    own = passage.own
    score = (
        _BASE
        + _COVERAGE_WEIGHT * evidence.coverage
        + _CLAUSE_WEIGHT * _best_clause_coverage(asked, own | passage.title)
        + _AMOUNT_WEIGHT * min(total_credit(asked, own), _MAX_AMOUNT)
        + _HEADING_WEIGHT * min(total_credit(asked, passage.subject), 1)
        + _LEAD_WEIGHT * evidence.lead
    )
    if not question.is_asking:
        # A question often has details of the asker's case. In a report of a fault or a command,
        # the words that the passage lacks are the subject.
        score -= _STATEMENT_WEIGHT * (1 - evidence.coverage)
    return score


def _best_place(asked: Sequence[WeightedWord], passage: PassageTerms) -> Set[str]:
    """Return the terms of the two adjacent sentences that fit best, with those above them."""
    wanted = {term for word in asked for term in (*word.terms, word.character)}
    above = (passage.title | passage.heading) & wanted
    sentences = [sentence & wanted for sentence in passage.sentences]
    places = {above | a | b for a, b in pairwise([*sentences, frozenset[str]()])} or {above}
    return max(places, key=lambda terms: (total_credit(asked, terms), sorted(terms)))


def _best_clause_coverage(asked: Sequence[WeightedWord], terms: Set[str]) -> float:
    clauses = [list(clause) for _, clause in groupby(asked, key=lambda word: word.clause)]
    shares = (
        total_credit(clause, terms) / max(sum(word.weight for word in clause), _MIN_CLAUSE_WEIGHT)
        for clause in clauses
    )
    return max(shares, default=0)


def _shared_words(asked: Sequence[WeightedWord], terms: Set[str]) -> float:
    """Count the question's words among the terms. Two or three Chinese characters are one word."""
    count = 0.0

    def kind(word: WeightedWord) -> tuple[bool, bool, bool]:
        return bool(word.character), not terms.isdisjoint(word.terms), word.is_unit

    for (is_chinese, is_shared, _), run in groupby(asked, key=kind):
        found = list(run)
        if not is_shared:
            count += total_credit(found, terms)
        elif is_chinese:
            count += max(len(found) // 2, 0.5)
        else:
            count += len(found)
    return count


def _is_rival(candidate: Candidate, other: Candidate) -> bool:
    is_same_section = (candidate.document, candidate.heading) == (other.document, other.heading)
    return not is_same_section or abs(candidate.number - other.number) > 1


def _limit(value: float, size: float) -> float:
    return max(-size, min(value, size))
