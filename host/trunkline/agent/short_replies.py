"""Replies such as "yes", "the first" and "cancel", and small talk, in English and Chinese."""

import re
from functools import cached_property
from typing import Literal

from trunkline.agent.intents.dates import NUMBER_WORDS
from trunkline.agent.intents.vocabulary import normalize

_MAX_CHARS = 80
_PADDING = "please|pls|thanks|thank you|thx|then|just|请|谢谢|麻烦|那|就|吧|了|的|啊|呀|哈"
_ENGLISH_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_POSITIONS = {
    **{word: n for n, word in enumerate(_ENGLISH_ORDINALS.split(), 1)},
    **{f"{n}{ending}": n for n in range(1, 100) for ending in ("", "st", "nd", "rd", "th")},
    **{word: n for word, n in NUMBER_WORDS.items() if word != "one"},
    "former": 1,
    "前者": 1,
    "last": -1,
    "latter": -1,
    "最后": -1,
    "最后一": -1,
    "后者": -1,
}


class _Vocabulary:
    """Recognises a text of nothing but some words, and the `padding` that may go with them."""

    def __init__(self, words: str, padding: str = "") -> None:
        self._words = set(words.split("|"))
        self._known = list(filter(None, f"{words}|{padding}|{_PADDING}".split("|")))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._known, key=len, reverse=True)
        english = "|".join(word for word in longest_first if word.isascii())
        others = [word for word in longest_first if not word.isascii()]
        return re.compile("|".join([*others, rf"(?<![a-z0-9])(?:{english})(?![a-z0-9])"]))

    def words_of(self, text: str) -> list[str]:
        """Without the padding. Empty if the text has any other word."""
        plain = " ".join(re.findall(r"[^\W_]+", normalize(text[: _MAX_CHARS + 1]).lower()))
        if len(text) > _MAX_CHARS or self._pattern.sub("", plain).strip():
            return []
        return [word for word in self._pattern.findall(plain) if word in self._words]


_YES = _Vocabulary(
    "yes|yeah|yep|yup|y|okay|ok|sure|go ahead|go for it|go on|do it|do so|please do|confirm"
    "|confirmed|correct|proceed|sounds good|looks good|file it|create it|submit it|send it|run it"
    "|是|对|好|行|嗯|要|确认|确定|可以|同意|执行|提交|创建|建|没问题|没错",
    "that s right|fine|and|anyway|now",
)
_NO = _Vocabulary(
    "nope|none|no|nah|n|neither|cancel|stop|abort|quit|never mind|nevermind|forget it|skip it"
    "|leave it|don t|do not|not now|不是|不要|不用|不对|不必|不|都不是|否|取消|算|别|停",
    "that|this|it|of them|ok|okay|actually|need|file|create|do|先|还是|建|提交|查|执行",
)
_CHOICE = _Vocabulary(
    "|".join(_POSITIONS), "i mean|i meant|i want|the|option|number|one|选|要|是|第|我|个|家|项|条"
)
_GREETING = _Vocabulary(
    "hi|hello|hey|good morning|good afternoon|good evening|help|what can you do|what can i ask"
    "|who are you|你好|您好|早上好|早|嗨|在吗|帮助|你能做什么|你会做什么|你能干啥|你是谁",
    "there|all",
)
_THANKS = _Vocabulary(
    "thanks|thank you|thx|cheers|bye|goodbye|谢谢|多谢|感谢|再见|辛苦",
    "ok|okay|great|a lot|so much|that s all|for now|for today|好|你|啦",
)


def is_yes(reply: str) -> bool:
    """A question, such as "ok?", is no consent. Nor is 提交了, which says that it is done."""
    is_question = normalize(reply).rstrip().endswith("?")
    return bool(_YES.words_of(reply)) and not is_question and "了" not in reply


def is_no(reply: str) -> bool:
    return bool(_NO.words_of(reply))


def read_opening(reply: str) -> Literal["yes", "no"] | None:
    """The yes or no that a longer reply begins with, as in "no, it is on floor 4"."""
    opening = re.split("[,.;!，。；！]", reply, maxsplit=1)[0]
    return "no" if is_no(opening) else "yes" if is_yes(opening) else None


def chosen_index(reply: str, count: int) -> int | None:
    """Which of a numbered list the reply picks, from 0. A yes picks the only one."""
    if count == 1 and is_yes(reply):
        return 0
    words = _CHOICE.words_of(reply)
    if len(words) != 1 or not 0 < abs(position := _POSITIONS[words[0]]) <= count:
        return None
    return count - 1 if position < 0 else position - 1


def is_short_reply(text: str) -> bool:
    return is_yes(text) or is_no(text) or bool(_CHOICE.words_of(text))


def kind_of_small_talk(text: str) -> Literal["greeting", "thanks"] | None:
    if _GREETING.words_of(text):
        return "greeting"
    return "thanks" if _THANKS.words_of(text) else None
