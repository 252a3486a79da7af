"""What the matches and the state of the lists add up to, for a tool's result or a risk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trunkline_suppliers.results import Language, Numbers
from trunkline_suppliers.screening.names import is_name
from trunkline_suppliers.screening.results import Edition, Match, ScreeningStatus
from trunkline_suppliers.messages import listed, say


@dataclass(frozen=True, slots=True)
class Verdict:
    """A status, with the `blacklist` sentence that states it and the values that fill it."""

    status: ScreeningStatus
    case: str
    numbers: Numbers


def best_first(matches: Iterable[Match]) -> list[Match]:
    return sorted(matches, key=lambda each: (-each.score, each.weak_alias, bool(each.alias)))


def strongest(matches: Sequence[Match]) -> Match:
    """A weak alias counts only if nothing else matches."""
    return max(matches, key=lambda each: (not each.weak_alias, each.score))


def judge(
    names: Sequence[str], matches: Sequence[Match], lists: Sequence[Edition], language: Language
) -> Verdict:
    """A name is clear only if every list could have shown it."""
    numbers: Numbers = {
        "matches": len(matches),
        "stale_lists": sum(each.stale for each in lists),
        "lists": listed((_described(each, language) for each in lists), language),
    }
    if matches:
        best = strongest(matches)
        numbers |= {"listed_name": best.name, "list": best.list, "score": best.score}
        if best.alias is None:
            return Verdict("match", "found", numbers)
        numbers["alias"] = best.alias
        return Verdict("match", "weak_alias" if best.weak_alias else "alias", numbers)
    if not lists:
        return Verdict("not_screened", "none", numbers)
    if not any(map(is_name, names)):
        return Verdict("not_screened", "wordless", numbers)
    if others := [each.name for each in lists if not each.comparable]:
        numbers["not_comparable"] = listed(others, language)
        return Verdict("not_screened", "script", numbers)
    if numbers["stale_lists"]:
        return Verdict("stale", "stale", numbers)
    return Verdict("clear", "clear", numbers)


def _described(edition: Edition, language: Language) -> str:
    if not edition.age_known:
        state = "undated"
    elif edition.stale:
        state = "stale"
    else:
        state = "current"
    return say(language, f"edition.{state}", name=edition.name, date=edition.date)
