"""The outcome of a screening, from its matches and the state of the lists."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from trunkline_suppliers.messages import format_message, join_items, join_sentences
from trunkline_suppliers.results import Language, Numbers
from trunkline_suppliers.screening.results import Clearance, Edition, Match, ScreeningStatus


class Evidence(NamedTuple):
    """What the lists hold for one name, or for the names of one party."""

    matches: list[Match]
    lists: list[Edition]
    has_words: bool
    has_only_an_id: bool = False
    namesake: str | None = None
    """A listed person, if the name is only their surname."""

    @property
    def strongest_match(self) -> Match | None:
        """A weak alias counts only if nothing else matches. A cleared match does not count."""
        not_cleared = (each for each in self.matches if not each.cleared)
        return max(not_cleared, key=lambda each: (not each.weak_alias, each.score), default=None)

    @property
    def status(self) -> ScreeningStatus:
        """A name is clear only if every list is current and can be compared with it."""
        if self.strongest_match:
            return "match"
        if self.why_not_screened:
            return "not_screened"
        return "stale" if any(each.stale for each in self.lists) else "clear"

    @property
    def why_not_screened(self) -> str | None:
        """The key of a `blacklist` message."""
        if not self.lists:
            return "none"
        if self.has_only_an_id:
            return "nameless"
        if not self.has_words:
            return "wordless"
        if self.namesake:
            return "surname"
        return None if all(each.comparable for each in self.lists) else "script"

    def numbers(self, language: Language) -> Numbers:
        cleared = sum(1 for each in self.matches if each.cleared)
        numbers: Numbers = {
            "matches": len(self.matches) - cleared,
            "stale_lists": sum(1 for each in self.lists if each.stale),
            "lists": describe_editions(self.lists, language),
        }
        if cleared:
            numbers["cleared"] = cleared
        if best := self.strongest_match:
            numbers |= {"listed_name": best.name, "list": best.list, "score": best.score}
            if best.alias is not None:
                numbers["alias"] = best.alias
        elif self.why_not_screened == "surname":
            numbers["namesake"] = self.namesake
        elif self.why_not_screened == "script":
            others = (each.name for each in self.lists if not each.comparable)
            numbers["not_comparable"] = join_items(others, language)
        return numbers

    def summary(self, language: Language) -> str:
        numbers = self.numbers(language)
        sentences = [format_message(language, f"blacklist.{k}", **numbers) for k in self._keys()]
        sentences += (
            format_message(
                language,
                "blacklist.cleared",
                listed_name=each.name,
                list=each.list,
                by=describe_decider(each.cleared, language),
                day=each.cleared.at.astimezone().date(),
            )
            for each in self.matches
            if each.cleared
        )
        return join_sentences(sentences, language)

    def _keys(self) -> list[str]:
        if best := self.strongest_match:
            if best.alias is None:
                keys = ["found"]
            else:
                keys = ["weak_alias" if best.weak_alias else "alias"]
            if any(each.name == best.list and not each.comparable for each in self.lists):
                keys.append("other_script")
            return keys
        if (reason := self.why_not_screened) and reason != "script":
            return [reason]
        keys = ["no_other_match" if self.matches else "no_match"]
        return [*keys, *([reason] if reason else []), *list_warnings(self.lists)]


def list_warnings(lists: Sequence[Edition]) -> list[str]:
    """The keys of the `blacklist` messages that say why "no match" may mean little."""
    keys: list[str] = []
    if any(each.stale for each in lists):
        keys.append("stale")
    if lists and all(each.sample for each in lists):
        keys.append("sample")
    return keys


def sort_best_first(matches: Iterable[Match]) -> list[Match]:
    """Cleared matches come last."""
    return sorted(
        matches,
        key=lambda each: (bool(each.cleared), -each.score, each.weak_alias, bool(each.alias)),
    )


def merge_editions(
    results: Iterable[Sequence[Edition]], combine: Callable[[Iterable[bool]], bool]
) -> list[Edition]:
    """One edition of each list. It is comparable if `any`, or `all`, of the names were."""
    merged: list[Edition] = []
    for same_list in zip(*results, strict=True):
        comparable = combine(each.comparable for each in same_list)
        merged.append(next(each for each in same_list if each.comparable == comparable))
    return merged


def describe_decider(clearance: Clearance, language: Language) -> str:
    """Who cleared a match, and who asked for it if that was someone else."""
    if clearance.asked_by in (None, clearance.by):
        return clearance.by
    return format_message(
        language, "blacklist.decider", by=clearance.by, asked_by=clearance.asked_by
    )


def describe_editions(lists: Iterable[Edition], language: Language) -> str:
    return join_items((_describe_edition(each, language) for each in lists), language)


def _describe_edition(edition: Edition, language: Language) -> str:
    if not edition.age_known:
        state = "undated"
    elif edition.stale:
        state = "stale"
    else:
        state = "current"
    remark = format_message(language, "edition.sample") if edition.sample else ""
    values = {"name": edition.name, "date": edition.date, "remark": remark}
    return format_message(language, f"edition.{state}", **values)
