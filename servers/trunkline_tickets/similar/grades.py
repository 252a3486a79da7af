"""Deciding whether a candidate is about the same problem as the request, and ordering them.

The thresholds were set on model-labelled requests; docs/tickets.md has the figures. A weight of 1
is one word that only one ticket holds. A cosine never makes a match strong, so the strong matches
do not depend on the model, or on how far it has got.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trunkline_tickets.results import MatchGrade
from trunkline_tickets.similar.evidence import (
    Evidence,
    Rarity,
    TermSet,
    measure,
    measure_coverage,
    measure_shared_weight,
)
from trunkline_tickets.similar.request import Request, Statement

_ORDER: tuple[MatchGrade, ...] = ("strong", "possible", "weak")
_MAX_MEASURED = 10
_MIN_COVERAGE_MEASURED = 0.25
_MAX_CODE_HOLDERS = 5
_MAX_EQUAL_MATCHES = 3
_STRONG_MARGIN = 0.35
_CLOSE_COSINE = 0.6
_MIN_WEIGHT_OF_FIRST = 1.8


@dataclass(frozen=True, slots=True)
class Candidate:
    """A ticket that a search found."""

    id: int
    title: str
    is_fixed: bool
    terms: TermSet
    cosine: float
    """1 for equal texts. 0 for unrelated ones, and if the model did not compare them."""


@dataclass(frozen=True, slots=True)
class Graded:
    """A candidate's grade, and a score that orders the candidates of one grade."""

    id: int
    grade: MatchGrade
    score: float
    is_specific: bool = False
    """It has the request's code, or the request restates its title."""


def choose_best(
    request: Request, candidates: Sequence[Candidate], rarity: Rarity, limit: int
) -> list[Graded]:
    """Return the best candidates, best first. They are given in the order of the search.

    The strong ones and the best other one are always chosen. The search chooses the rest: it is
    better than the grades at finding a duplicate that is written in other words.
    """
    graded = _doubt_lesser_matches(_grade_all(request, candidates, rarity))
    ranked = sorted(graded, key=_best_first)
    certain = sum(each.grade == "strong" for each in ranked) + 1
    chosen = list({each.id: each for each in [*ranked[:certain], *graded]}.values())
    return sorted(chosen[:limit], key=_best_first)


def _best_first(graded: Graded) -> tuple[int, float]:
    return _ORDER.index(graded.grade), -graded.score


def _grade_all(request: Request, candidates: Sequence[Candidate], rarity: Rarity) -> list[Graded]:
    """Only those that hold a code or most of the words are measured in full, which takes time."""
    rarity.look_up(request.statements)
    coverage = {
        each.id: max(measure_coverage(said, each.terms, rarity) for said in request.statements)
        for each in candidates
    }
    most_covered = sorted(coverage, key=lambda id: -coverage[id])[:_MAX_MEASURED]
    titles = {
        each.id: Statement.of(each.title)
        for rank, each in enumerate(candidates)
        if _holds_all(each, request.error_codes or request.codes)
        or (coverage[each.id] >= _MIN_COVERAGE_MEASURED and (rank < 5 or each.id in most_covered))
    }
    rarity.look_up(titles.values())
    asked = TermSet({"title": " ".join(" ".join(each.tokens) for each in request.statements)})
    graded: list[Graded] = []
    for rank, each in enumerate(candidates):
        if each.id in titles:
            one = _grade(request, each, measure(titles[each.id], asked, rarity), rarity)
        else:
            grade = "possible" if _cosine(request, each) >= _CLOSE_COSINE else "weak"
            one = Graded(each.id, grade, coverage[each.id])
        if rank == 0 and one.grade == "weak" and _shares_rare_words(request, each, rarity):
            one = replace(one, grade="possible")
        # The search's order depends on the model, so it only breaks ties among strong matches.
        by_search = (0.02 if one.grade == "strong" else 1) / (1 + rank / 3)
        graded.append(replace(one, score=one.score + by_search))
    return graded


def _grade(request: Request, candidate: Candidate, title: Evidence, rarity: Rarity) -> Graded:
    ticket = candidate.terms
    measured = [measure(each, ticket, rarity) for each in request.statements]
    best = max(measured, key=_score)
    score = _score(best) + 0.2 * _shared_frames(request, ticket)
    has_codes = _holds_all(candidate, request.codes)
    if _holds_all(candidate, request.error_codes) or (
        has_codes and _is_about_code(request, ticket, best, rarity)
    ):
        score += 2 + 0.2 * any(map(ticket.is_in_title, request.codes)) + 0.05 * candidate.is_fixed
        return Graded(candidate.id, "strong", score, is_specific=True)
    score += 0.5 * title.coverage
    is_other_error = not all(term in ticket for term in request.codes | request.required)
    if not is_other_error and any(_is_same_problem(request, each, title) for each in measured):
        return Graded(candidate.id, "strong", score, is_specific=title.coverage >= 0.8)
    is_possible = has_codes or _may_be_same_problem(best, _cosine(request, candidate))
    return Graded(candidate.id, "possible" if is_possible else "weak", score)


def _shares_rare_words(request: Request, candidate: Candidate, rarity: Rarity) -> bool:
    """A long story has too many other words for any ticket to cover it."""
    weights = (measure_shared_weight(said, candidate.terms, rarity) for said in request.statements)
    return not request.error_codes and max(weights) >= _MIN_WEIGHT_OF_FIRST


def _holds_all(candidate: Candidate, terms: frozenset[str]) -> bool:
    return bool(terms) and all(term in candidate.terms for term in terms)


def _cosine(request: Request, candidate: Candidate) -> float:
    """To a model, two error codes that differ in one word mean almost the same."""
    return 0 if request.error_codes else candidate.cosine


def _score(evidence: Evidence) -> float:
    exactness = evidence.phrase_share * min(evidence.phrase_weight / 3, 1)
    return evidence.coverage + 0.5 * exactness


def _shared_frames(request: Request, ticket: TermSet) -> float:
    return sum(name in ticket for name in request.frames) / (len(request.frames) or 1)


def _is_about_code(request: Request, ticket: TermSet, evidence: Evidence, rarity: Rarity) -> bool:
    """A code such as FP-3021 or JAVA_HOME may be no error, so the other words must agree."""
    if min(map(rarity.holders, request.codes)) > _MAX_CODE_HOLDERS:
        return False
    numbered = [code for code in request.codes if "_" not in code]
    return evidence.coverage >= 0.75 or any(map(ticket.is_in_title, numbered))


def _is_same_problem(request: Request, said: Evidence, title: Evidence) -> bool:
    """`said` is what the ticket holds of the request, and `title` what the request holds of it."""
    if said.ends_differently and title.coverage < 0.85:
        return False
    # The same message, word for word.
    least_phrase = 1.5 if request.has_exception or said.phrase_share >= 0.85 else 2.2
    if said.phrase_weight >= least_phrase and said.coverage >= 0.7:
        return True
    # Each side has something of its own, where the symptom or the subject would be.
    if (title.ends_differently and said.unknown_share >= 0.25) or (
        said.lacks_name and title.lacks_name
    ):
        return False
    # The request restates the title, or says in other order what the ticket says.
    mutual = said.coverage + title.coverage
    if mutual >= 1.8:
        return said.weight >= 1.1
    if mutual >= 1.3 and said.coverage >= 0.6 and title.coverage >= 0.5:
        return said.weight >= 1.6
    if said.weight >= 3 and said.coverage >= 0.85 and title.coverage >= 0.3:
        return True
    return said.weight >= 2.5 and said.coverage >= 0.75 and title.coverage >= 0.4


def _may_be_same_problem(evidence: Evidence, cosine: float) -> bool:
    if cosine >= _CLOSE_COSINE or (cosine >= 0.45 and evidence.coverage >= 0.4):
        return True
    if evidence.coverage >= 0.85:
        return evidence.weight >= 0.5
    return evidence.weight >= 1.2 and evidence.coverage >= 0.45


def _doubt_lesser_matches(graded: list[Graded]) -> list[Graded]:
    """A match is not strong beside a much better one, or if many tickets match as well."""
    strong = [each for each in graded if each.grade == "strong"]
    least = max((each.score for each in strong), default=0) - _STRONG_MARGIN
    is_common = sum(each.score >= least for each in strong) > _MAX_EQUAL_MATCHES

    def is_doubtful(each: Graded) -> bool:
        return each.score < least or (is_common and not each.is_specific)

    return [
        replace(each, grade="possible", score=each.score + 1)
        if each.grade == "strong" and is_doubtful(each)
        else each
        for each in graded
    ]
