"""What a request takes from the earlier ones: "that supplier", "they", "and Contoso?"."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from trunkline.agent.intents.entities import Certainty, Span
from trunkline.agent.intents.profile import SUBJECT_KINDS, SkillProfile, Slot
from trunkline.agent.intents.request import ParsedRequest
from trunkline.agent.intents.slots import FoundInputs
from trunkline.agent.intents.vocabulary import Lexicon
from trunkline_common.json_values import Json, as_array

_PRONOUN = re.compile(
    r"\b(?:(it|its|(?:this|that)(?: one)?(?=\W*$| (?:been|before|was|is)\b))|they|them|their)\b"
    r"|(?<!其)[它他]们?|对方|[这那]一?家|(这个|那个)(?!月|季)",
    re.IGNORECASE,
)
_DEMONSTRATIVE = (
    r"(?:\b(?:that|this|the same|said)\s+|[这那该此]一?[个家份张笔]?|上述|同一[个家份]?|刚才的)"
)
_FOLLOW_UP_WORDS = Lexicon(["same thing too instead next 换成 同样 只看 只要 另一家"])
_FOLLOW_UP_START = re.compile(
    r"\W*(?:ok\W+)?(?:and|(?:what|how) about|same)\b|\W*那|.*呢\W*$", re.I
)


@dataclass(frozen=True)
class Earlier:
    """The inputs of a conversation's earlier requests."""

    last_inputs: Mapping[str, Json]
    """By skill, the newest last."""
    profiles: Mapping[str, SkillProfile]

    def is_last(self, profile: SkillProfile) -> bool:
        return next(reversed(list(self.last_inputs)), None) == profile.skill.name

    def value_for(self, profile: SkillProfile, slot: Slot) -> object:
        """Only from the newest in its domain: an older one may no longer be what is meant."""
        for skill, inputs in reversed(list(self.last_inputs.items())):
            other = self.profiles.get(skill)
            if value := inputs.get(slot.name):
                return value
            if other and other.domain == profile.domain:
                alike = (one for one in other.slots if one.kind == slot.kind == "name")
                return next(filter(None, (inputs.get(one.name) for one in alike)), None)
        return None


def is_reference(words: str) -> bool:
    return bool(_PRONOUN.fullmatch(words) or re.fullmatch(rf"{_DEMONSTRATIVE}\w*", words, re.I))


def resolve_references(
    request: ParsedRequest, profile: SkillProfile, found: FoundInputs, earlier: Earlier
) -> None:
    """ "That supplier" is the last supplier, and "it" any last input."""
    named = [span for slot, span in found.spans if _is_named(slot, span)]
    open_slots = [
        slot
        for slot in profile.slots
        if (slot.kind in SUBJECT_KINDS or slot.takes_any_words)
        and found.span_of(slot) not in named
        and (slot.kind in SUBJECT_KINDS or slot.name in profile.required)
    ]
    for slot in open_slots:
        if match := re.search(f"{_DEMONSTRATIVE}(?:{slot.nouns})", request.text, re.IGNORECASE):
            guess = found.span_of(slot)
            is_apposition = named or (guess and guess.end >= match.start() - 1)
            if (value := earlier.value_for(profile, slot)) or not is_apposition:
                return _put_reference(found, slot, match, value)
    if named or not (match := _PRONOUN.search(request.text)):
        return None
    if profile.only_filters and _has_plural_before(request, profile, match.start()):
        return None
    if _is_about_another(request, profile, match):
        return None
    is_thing = bool(match[1] or match[2])
    slots = [slot for slot in open_slots if is_thing or slot.kind in ("name", "text")]
    guesses = [span for slot in slots if (span := found.span_of(slot))]
    if any(span.start < match.start() or span.shape == "words" for span in guesses):
        return None
    for slot in sorted(slots, key=lambda one: not earlier.value_for(profile, one))[:1]:
        if (value := earlier.value_for(profile, slot)) or not (
            is_thing or guesses or profile.only_filters
        ):
            _put_reference(found, slot, match, value)
    return None


def continue_last_request(
    request: ParsedRequest, profile: SkillProfile, found: FoundInputs, earlier: Earlier
) -> Json | None:
    """The inputs for a request that only gives new values to the last one. None for any other."""
    if not earlier.is_last(profile) or not found.spans:
        return None
    taken, is_follow_up_word = found.taken_tokens(request), _FOLLOW_UP_WORDS.covers(request.stems)
    rest = [at for at in range(len(request.tokens)) if at not in taken]
    if not all(
        request.is_filler[at] or request.is_lookup[at] or is_follow_up_word[at] for at in rest
    ):
        return None
    is_open = any(
        span.shape in ("name", "words") and not span.is_certain for _, span in found.spans
    )
    if is_open and not _FOLLOW_UP_START.match(request.text):
        return None
    if any(slot.kind == "description" for slot, _ in found.spans):
        return None
    kinds = {slot.kind for slot, _ in found.spans}
    replaced = {"date", "end_date"} if kinds & {"date", "end_date"} else set[str]()
    if kinds.intersection(SUBJECT_KINDS):
        replaced |= {*SUBJECT_KINDS, "readings"}
    kept = {slot.name for slot in profile.slots if slot.kind not in replaced}
    last = earlier.last_inputs[profile.skill.name]
    return {name: value for name, value in last.items() if name in kept} | found.inputs


def _is_about_another(request: ParsedRequest, profile: SkillProfile, match: re.Match[str]) -> bool:
    """Whether a possessive goes on to another subject, as in "their parent company"."""
    following = request.indexes(match.end(), len(request.text))
    if match[0].lower() not in ("their", "its"):
        if not request.text.startswith("的", match.end()):
            return False
        following = following[1:]
    return bool(following) and not request.frame_of(profile)[following[0]]


def _has_plural_before(request: ParsedRequest, profile: SkillProfile, offset: int) -> bool:
    """Whether a pronoun may refer to the request itself, as in "invoices past their due date"."""
    is_own = profile.words.covers(request.stems)
    return any(
        is_own[at] and not request.is_filler[at] and request.tokens[at].text.endswith("s")
        for at in request.indexes(0, offset)[:-1]
    )


def _is_named(slot: Slot, span: Span) -> bool:
    is_subject = slot.kind in SUBJECT_KINDS or slot.takes_any_words
    return is_subject and (span.certainty > Certainty.GUESS or span.shape == "mention")


def _put_reference(found: FoundInputs, slot: Slot, match: re.Match[str], value: object) -> None:
    found.remove(slot)
    span = Span(*match.span(), "words", value, Certainty.LIKELY if value else Certainty.GUESS)
    values = as_array(value) or [value]
    if len(values) > 1 and not slot.is_list:
        found.put(slot, replace(span, options=tuple(values)), None)
        return
    for one in values:
        found.put(slot, span, one)
