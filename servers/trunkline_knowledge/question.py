"""What a question asks about: its words without the grammar, each weighted by its rarity."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from trunkline_common.han import UNSPACED
from trunkline_common.search import words

MAX_WORDS = 96

# These lists hold grammar, and the phrases of asking, such as "the company's policy on".
# No word of any subject belongs in them.
_ENGLISH_GRAMMAR = """
a about after again all allowed already also always am an and another any anybody anyone anything
are aren as at be because been before being both but by can cannot company could couldn did didn do
does doesn doing don done each either else ever every for from get gets getting give go going got
guidelines had has hasn have haven he hello her here hey hi him his how i if in into is isn it its
just know let like long many may me might mine more most much must my need needed needs no nor not
now of off often ok okay on one only onto or other our out over own per please policies policy
procedure question quick really remind rule rules shall she should shouldn so some somebody someone
something soon still such supposed take tell than thank thanks that the their them then there these
they thing things this those though through to too under until up us use used using very want was
wasn way we were what when where whether which while who whom whose why will with within without won
wonder would yet you your
"""
_CHINESE_PHRASES = """
请问 顺便 麻烦 问一下 问下 一下 想问 想知道 想了解 告诉 帮我 你好 您好 谢谢 怎么办 怎么样
怎么 怎样 咋办 如何 为什么 什么时候 什么情况 什么样 什么 多少 多久 多长时间 多大 哪里 哪儿
哪些 哪个 有没有 能不能 可不可以 是不是 要不要 是否 能否 可以 需要 应该 必须 我们 你们 他们
这个 那个 这些 那些 东西 最多 最少 如果 的话 已经 一般 了解 公司 规定 制度 政策 流程 的 了
吗 呢 吧 啊 呀 嘛 啥 咋
"""
_NUMERALS = "零一二两三四五六七八九十百千万亿几"
# Each is grammar when it stands alone, but also a part of other words.
_CHINESE_GRAMMAR = frozenset(
    "我你他她它这那哪谁是有在和与或就都也还又再才很太最不没要能会可想该得地着过把被给让"
    "对从到向去来个些么之其多上下里内请" + _NUMERALS
)

_GRAMMAR_WORDS = frozenset(_ENGLISH_GRAMMAR.split())
_GRAMMAR_TERMS = frozenset(words.terms(_ENGLISH_GRAMMAR))
_CHINESE_PHRASE = re.compile("|".join(sorted(_CHINESE_PHRASES.split(), key=len, reverse=True)))
_RUN = re.compile(f"[{UNSPACED}]+")
_TOKEN = re.compile(r"\w+(?:[-'’]\w+|(?<=\d)\.\d+)*")
_LATIN_WORD = re.compile("[A-Za-z]+")
_APOSTROPHE = re.compile("['’]")
_CLAUSE_END = re.compile(r"[,;:.!?]\s|[,;:!?。]+(?![ -~])|\n")
_ASKS = re.compile(
    r"[?吗呢几啥咋哪谁]|什么|怎|如何|多[少久大长]|[是能可]否|(.)[不没]\1"
    r"|\b(?:how|what|which|who|why|whether)\b"
    r"|(?:^|[,.;:!] )(?:am|are|can|could|did|do|does|is|may|must|should|when|where|will|would)\b",
    re.IGNORECASE,
)
_ASKS_FOR_A_NAME = re.compile(r"\bwho(?: is|['’]s) (?:the|our|my)\b|是谁", re.IGNORECASE)
# "How big" and 多高 ask for a figure. The passage that has it need not have the adjective.
_DEGREE = re.compile(r"\bhow (?!to\b)[a-z]+|多[高快远重晚早]", re.IGNORECASE)
_POLICY_NAME = re.compile(r"([a-z]+) polic(?:y|ies)\b", re.IGNORECASE)
_BEFORE_A_VERB = frozenset({"i", "we", "you", "they", "to"})
_ERROR_CODE = re.compile(
    r"(?<![A-Za-z\d_])(?:[A-Z][A-Z\d]*(?:_[A-Z\d]+)+|0[xX][\da-fA-F]{4,}|[A-Za-z]+-?\d{3,})"
    r"(?![A-Za-z\d_])"
)

_CHARACTER_WEIGHT = 0.5
_LONE_CHARACTER_CREDIT = 0.5
# An amount that no passage has is the asker's own case, and not the subject.
_UNKNOWN_NUMBER_WEIGHT = 0.2
# In a store of a few passages, every word would otherwise look common.
_EXTRA_PASSAGES = 10


@dataclass(frozen=True, slots=True)
class _Word:
    """An English word, or one Chinese character with the pairs that it is in."""

    terms: tuple[str, ...]
    clause: int
    character: str = ""
    is_unit: bool = False
    modifier: tuple[str, ...] = ()
    """The terms of the word just before it, if that may narrow it: "sick" in "sick leave"."""

    @property
    def key(self) -> str:
        return self.character or self.terms[0]


@dataclass(frozen=True, slots=True)
class WeightedWord:
    """A word of a question. A text that has one of its `terms` earns its whole weight."""

    terms: tuple[str, ...]
    weight: float
    clause: int
    character: str
    is_unit: bool
    character_credit: float
    """What a text earns that has only the character, outside the question's pairs."""

    def credit(self, terms: Set[str]) -> float:
        if not terms.isdisjoint(self.terms):
            return self.weight
        return self.character_credit if self.character in terms else 0.0


class Question:
    """One wording of a request."""

    def __init__(self, text: str) -> None:
        text = unicodedata.normalize("NFKC", text)
        self.error_codes = frozenset(
            term for code in _ERROR_CODE.findall(text) for term in words.terms(code)[:1]
        )
        """The terms of codes such as ERR_DISK_FULL, FP-3021 and 0x80070035."""
        self.is_asking = bool(_ASKS.search(text) or _DEGREE.search(text))
        """False for a statement, a command or a list of keywords."""
        self.asks_for_a_name = _ASKS_FOR_A_NAME.search(text) is not None
        self.is_unspaced = is_mostly_unspaced(text)
        found = {
            (word.terms, word.character): word
            for number, clause in enumerate(_CLAUSE_END.split(text))
            for word in _words(clause, number)
        }
        self._policy_names = {
            word.key for name in _POLICY_NAME.findall(text) for word in _words(name, 0)
        }
        self._words = list(found.values())[:MAX_WORDS]
        self.terms = {
            term for word in self._words for term in (*word.terms, word.character) if term
        }

    def asks_for_another_kind(self, headings: Sequence[str], terms: Set[str]) -> bool:
        """Whether it narrows a heading's word in a way that the passage, with these terms, lacks.

        "Sick leave" is not "Parental leave", and 产假 is not 年假.
        """
        named, partly_named, all_pairs = set[str](), set[str](), set[str]()
        for heading in headings:
            found = list(_words(heading, 0))
            parts = {word.key for word in found} - _CHINESE_GRAMMAR
            pairs = {term for word in found if word.character for term in word.terms}
            is_named = parts <= self.terms and (not pairs or not pairs.isdisjoint(self.terms))
            (named if is_named else partly_named).update(parts)
            all_pairs |= pairs
        for word in self._words:
            is_narrowed = bool(word.modifier) and terms.isdisjoint(word.modifier)
            starts_a_word_of_a_heading = not all_pairs.isdisjoint(word.terms)
            if is_narrowed and not starts_a_word_of_a_heading and word.key in partly_named - named:
                return True
        return not self._policy_names <= terms

    def weigh(self, rarity: Mapping[str, float]) -> list[WeightedWord]:
        """`rarity` has only the terms that some passage has. Any other word counts as rare."""
        weighted = (_weigh(word, rarity) for word in self._words)
        return [word for word in weighted if word.weight]


def rarities(frequencies: Mapping[str, int], passages: int) -> dict[str, float]:
    """Return 1 for a term of one passage, and nearly 0 for a term of every passage."""
    size = passages + _EXTRA_PASSAGES
    return {
        term: math.log(size / min(max(count, 1), passages or 1)) / math.log(size)
        for term, count in frequencies.items()
    }


def total_credit(question: Sequence[WeightedWord], terms: Set[str]) -> float:
    return sum(word.credit(terms) for word in question)


def is_mostly_unspaced(text: str) -> bool:
    """Whether it is mostly Chinese, Japanese or Korean. One character says as much as 4 letters."""
    return 4 * sum(map(len, _RUN.findall(text))) > sum(map(len, _LATIN_WORD.findall(text)))


def without_error_codes(text: str) -> str:
    return _ERROR_CODE.sub(" ", text)


def _words(clause: str, number: int) -> Iterator[_Word]:
    clause = _DEGREE.sub(" ", clause)
    modifier: tuple[str, ...] = ()
    previous = ""
    for token in _TOKEN.findall(_RUN.sub(" ", clause)):
        # A compound such as "wi-fi" or "ERR_DISK_FULL" is one word.
        whole, *parts = words.terms(token) or [""]
        terms: tuple[str, ...] = ()
        if whole and _APOSTROPHE.split(token.casefold())[0] not in _GRAMMAR_WORDS:
            is_plain = token.replace("-", "").isalpha()
            terms = (whole, *(part for part in parts if is_plain and part not in _GRAMMAR_TERMS))
            yield _Word(terms, number, modifier=modifier)
        modifier = terms if token.isalpha() and previous not in _BEFORE_A_VERB else ()
        previous = token.casefold()
    for run in _RUN.findall(_CHINESE_PHRASE.sub(" ", clause)):
        for at, character in enumerate(run):
            pairs = (run[max(at - 1, 0) : at + 1], run[at : at + 2])
            meaningful = (pair for pair in pairs if len(pair) == 2 and set(pair) - _CHINESE_GRAMMAR)
            is_unit = at > 0 and run[at - 1] in _NUMERALS
            if is_unit and run[at - 1] == "几":
                # 三家 answers 几家.
                meaningful = (numeral + character for numeral in _NUMERALS)
            before = tuple(set(run[at - 1 : at]) - _CHINESE_GRAMMAR) if at else ()
            yield _Word(tuple(meaningful), number, character, is_unit, before)


def _weigh(word: _Word, rarity: Mapping[str, float]) -> WeightedWord:
    known = [rarity[term] for term in word.terms if term in rarity]
    if not word.character:
        is_number = word.terms[0][0].isdigit()
        weight = max(known, default=_UNKNOWN_NUMBER_WEIGHT if is_number else 1.0)
        return WeightedWord(word.terms, weight, word.clause, "", False, 0.0)
    is_grammar = word.is_unit or word.character in _CHINESE_GRAMMAR
    weight = _CHARACTER_WEIGHT * max(known, default=0.0 if is_grammar else 1.0)
    alone = 0.0 if is_grammar else _LONE_CHARACTER_CREDIT * rarity.get(word.character, 0.0)
    return WeightedWord(
        word.terms, weight, word.clause, word.character, word.is_unit, weight * alone
    )
