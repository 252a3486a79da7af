"""What the wording of a request says about the tools that it needs."""

import math
import re
from collections import Counter

from trunkline.catalog.chinese_glossary import translations
from trunkline_common.search import words

_MAX_TERMS = 300

_COURTESY = """
able all also assist hello help hey hi im just kindly know let like looking more need provide give
really some tell thank us use very want
帮我 我想 请帮 一下 可以 能帮 需要 我需 想要 你能 我们 一个 一些 我的 知道 想知 告诉 诉我
"""
_COURTESY_TERMS = frozenset(term for word in _COURTESY.split() for term in words.query_terms(word))

_PATH = re.compile(r"(?<![\w/:.\\])(?:~|\.\.?|[A-Za-z]:)?(?:[/\\][\w.-]*\w){2,}", re.ASCII)
_SENTENCE_END = re.compile(r"[.?!]\s|[。？！\n]")
_VERB = re.compile(
    r"\b(?:(?P<write>save[ds]?|write|store|create|generate|export|output|put|make)"
    r"|read|open|load|from|under)\b|(?P<write_zh>保存|写|存到|存入|生成|创建|导出)|读|打开",
    re.IGNORECASE | re.ASCII,
)


def weighted_terms(query: str) -> dict[str, float]:
    counted = Counter(words.query_terms(query)).most_common(_MAX_TERMS)
    return (
        dict.fromkeys(words.characters(query)[:_MAX_TERMS], 0.4)
        | dict.fromkeys(words.query_terms(translations(query)), 0.7)
        | {
            term: math.sqrt(count) * (0.3 if term in _COURTESY_TERMS else 1)
            for term, count in counted
        }
    )


def file_steps(query: str) -> list[str]:
    """A path in a request is a step of its own, which would rank below the main subject."""
    steps: list[str] = []
    start = 0
    for path in _PATH.finditer(query):
        sentence = _SENTENCE_END.split(query[start : path.start()])[-1]
        start = path.end()
        verbs = list(_VERB.finditer(sentence))
        is_file = "." in path[0][-6:]
        if verbs and verbs[-1].lastgroup:
            steps.append("write content to a file")
        elif verbs:
            steps.append("read the contents of a file" if is_file else "list directory")
    return list(dict.fromkeys(steps))
