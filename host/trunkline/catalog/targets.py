"""What a verb acts on. "Delete a slide's notes" acts on notes, although it names a slide too."""

import re

from trunkline.catalog.chinese_glossary import translations
from trunkline_common.search import words

ADVERB = r"\w+(?:ent|ful|ive|ate|ete|fe|ck|ari|al|ct)ly"
"""Not every word in -ly: "daily" and "family" say what a request is about."""

_PHRASE_END = re.compile(
    r"\b(?:from|to|in|into|on|off|down|of|for|at|with|by|as|so|because|using|via|named|called"
    r"|given|based|which|when|if|inside|within|under|without)\b|\.(?!\w)|[,;:(，。；：（]"
)
_DETERMINER = re.compile("^[把将]|[一这那该][个些下条份张笔]|我们?的|所有|[掉了吧吗]+$")
_QUANTITY = re.compile(r"\b(?:all|any|one|some|each|list|batch|set|number) of\b")
_ALTERNATIVES = re.compile(r"\b(?:or|and)\b|[/、或和及并]")
_VAGUE = re.compile(
    r"\b(?:tool|api|data|info|information|details?|records?|entry|entries|items?|objects?|ids?"
    rf"|contents?|all|one|async|batch|bulk|v?\d+|{ADVERB})\b|信息|数据|记录|内容|的?工具|功能|服务$"
)
_LATIN_WORD = re.compile("[a-z][a-z0-9]*")


def split_target(text: str) -> tuple[str, str]:
    """The object at the start of the text, and the rest: "a label" and "the ticket"."""
    target, *rest = _PHRASE_END.split(_QUANTITY.sub("", text).strip())
    return without_determiners(target), " ".join(rest).strip()


def without_determiners(target: str) -> str:
    return _DETERMINER.sub(" ", target).strip()


def terms_by_language(phrase: str) -> list[list[str]]:
    """Its English terms in order, with those that translate it, and then its Chinese terms."""
    specific = _VAGUE.sub(" ", phrase)
    if not words.is_stop_word(specific):
        phrase = specific
    latin = _LATIN_WORD.findall(f"{phrase} {translations(phrase)}".lower())
    english = words.query_terms(" ".join(word for word in latin if not words.is_stop_word(word)))
    return [english, [term for term in words.query_terms(phrase) if not term.isascii()]]


def head_terms(phrase: str) -> frozenset[str]:
    """The last noun of each alternative: "file" and "folder" in "a text file or a folder"."""
    return frozenset(
        terms[-1]
        for alternative in _ALTERNATIVES.split(phrase)
        for terms in terms_by_language(alternative.rstrip("的").rpartition("的")[2])
        if terms
    )
