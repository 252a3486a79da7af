"""The outcome of a screening, from its matches and the state of the lists."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trunkline_suppliers.messages import format_message, join_items
from trunkline_suppliers.results import Language, Numbers
from trunkline_suppliers.screening.names import is_name
from trunkline_suppliers.screening.results import Edition, Match, ScreeningStatus


@dataclass(frozen=True, slots=True)
class ScreeningOutcome:
    """A status, with the key of its `blacklist` message and the values for that message."""

    status: ScreeningStatus
    message_key: str
    numbers: Numbers


def sort_best_first(matches: Iterable[Match]) -> list[Match]:
    return sorted(matches, key=lambda each: (-each.score, each.weak_alias, bool(each.alias)))


def strongest_match(matches: Sequence[Match]) -> Match:
    """A weak alias counts only if nothing else matches."""
    return max(matches, key=lambda each: (not each.weak_alias, each.score))


def decide_outcome(
    names: Sequence[str], matches: Sequence[Match], lists: Sequence[Edition], language: Language
) -> ScreeningOutcome:
    """A name is clear only if every list is current and can be compared with it."""
    numbers: Numbers = {
        "matches": len(matches),
        "stale_lists": sum(1 for each in lists if each.stale),
        "lists": join_items((_describe_edition(each, language) for each in lists), language),
    }
    if matches:
        best = strongest_match(matches)
        numbers |= {"listed_name": best.name, "list": best.list, "score": best.score}
        if best.alias is None:
            return ScreeningOutcome("match", "found", numbers)
        numbers["alias"] = best.alias
        return ScreeningOutcome("match", "weak_alias" if best.weak_alias else "alias", numbers)
    if not lists:
        return ScreeningOutcome("not_screened", "none", numbers)
    if not any(map(is_name, names)):
        return ScreeningOutcome("not_screened", "wordless", numbers)
    if others := [each.name for each in lists if not each.comparable]:
        numbers["not_comparable"] = join_items(others, language)
        return ScreeningOutcome("not_screened", "script", numbers)
    if numbers["stale_lists"]:
        return ScreeningOutcome("stale", "stale", numbers)
    return ScreeningOutcome("clear", "clear", numbers)


def _describe_edition(edition: Edition, language: Language) -> str:
    if not edition.age_known:
        state = "undated"
    elif edition.stale:
        state = "stale"
    else:
        state = "current"
    return format_message(language, f"edition.{state}", name=edition.name, date=edition.date)
