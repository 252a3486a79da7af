"""Everyday English and Chinese, and a text's words. The words of a trade come from the skills."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from trunkline_common.han import HAN, has_han
from trunkline_common.search import words

SLOT = re.compile(r"\{(\w+)\}")

_TOKEN = re.compile(rf"[{HAN}]|[^\W_{HAN}]+(?:['’](?:s|t|d|m|ll|re|ve)\b)?|&", re.IGNORECASE)
_FILLER = """
a about actually again all already also altogether am an and any anybody anyone anything are aren
arent as asap at be been being btw but by can cant could couldn current currently did didn didnt do
does doesn doesnt doing don dont each else every everybody everyone exactly for from fyi get
getting gimme give go going got had has hasn hasnt have haven havent he hello help her here hey hi
him his how hows i idea if in into is isn isnt it its just kindly know let like me mine moment my
need no not now of off ok okay on one only or our ours out over overall please pls plz quick quickly
really regarding right run see she should show so some somebody someone something still such take
tell than thank thanks that thats the their them then there these they think this those though thx
to total u up us very want was wasn we were weren what whats when where whether which who whos why
will with wonder would yet you your s
的 了 吗 呢 吧 啊 呀 嘛 么 哈 啦 哦 是 在 和 跟 与 给 对 把 从 向 请 我 你 您 他 她 它 咱 们 这 那
该 个 就 都 还 也 又 很 想 要 让 帮 做 去 没 不 未 有 啥 咋 被 过 着 得 先 再 下 些 及 或 等 谁 哪
里 中 上 能 会 一下 一个 一份 一次 一遍 一些 这家 那家 这份 那份 这笔 那笔 这张 那张 帮忙 麻烦 请问
谢谢 你好 是否 能否 能不能 可以 可否 怎么 怎样 如何 什么 为什么 进行 关于 针对 对于 需要 应该 知道
告诉 存在 到底 究竟 还能 情况 方面 现在 目前 当前 已经 一直 是不是 有无 能帮 一家 那边 这边 为我
一共 总共 全部 所有 对了 顺便 另外 里面 当中 其中 尚未 当天 当日 仍然 分别
"""
_COMMON = """
able according advice advise after afternoon ago ahead along always annual another answer around
ask available away back bad based because become before behind believe best better between big
board boss both bring business buy call case change clear colleague come complete concern consider
data day decide decision deep department detail different dig dive document done down due during
early end enough entire even ever everything far feel few fine first follow found full further
general good great guy half happen hear high history hold however important include info
information instead involve item keep kind last late lately latest least less level list little
long lot low made main make manager many matter may maybe mean meeting might month more morning
most much must near never new next note number often old once order other own part past people per
perhaps place plan point possible prepare pretty provide pull put quarter question quite rather
ready recent recently record related report result said same say seem send set several side since
small soon sort start state status stuff summary summarise summarize sure system team thing through
time today together tomorrow too top try two under until upcoming urgent use usual via view way
week well while whole within without work worth year yes yesterday re monday tuesday wednesday
thursday friday saturday sunday
最近 近期 今天 昨天 明天 今年 去年 明年 本月 上月 年度 季度 领导 老板 经理 部门 同事 我司 公司 准备
打算 考虑 计划 希望 决定 建议 意见 结论 结果 报告 记录 数据 信息 资料 系统 全面 整体 总体 综合 详细
简单 快速 尽快 马上 赶紧 仔细 认真 相关 其他 一起 最后 然后 之后 以后 后续 接下来 之前 以前 以来
期间 当时 还是 但是 不过 因为 所以 如果 而且 觉得 感觉 好像 听说 担心 怀疑 发现 出现 值得 适合 合适
开始 完成 生成 提供 整理 汇总 总结 列出 给出 来说 来看 作为 成为 通过 根据 按照 主要 重点 具体 明显
比较 特别 非常 多少 多大 几次 一点 一样 怎么样 大不大 好不好 行不行 高不高 老是 总是 经常 新来
第一次 时候 名下 那里
"""
_LOOKUP_WORDS = """
check audit review inspect examine look verify investigate analyse analyze assess evaluate find
search lookup scan fetch display
查询 查看 查找 检查 核查 审计 审查 审核 排查 核对 分析 评估 调查 搜索 看看 查 看 审 找 搜
"""
_NEGATION = re.compile(
    r"not|no|non|none|nobody|never|without|except|excluding|outside|besides|apart|other|cannot|\w+n['’]t"
    r"|(?:is|are|has|have|was|were|do|does|did|ca|wo)nt|[没未不非除]",
    re.IGNORECASE,
)
_POLITE_START = re.compile(
    r"\s*(?:(?:(?:please|pls|kindly|hi|hello|hey|(?:can|could|would) you)\b|请问|请(?!假|求|购)"
    r"|麻烦你?|帮我|帮忙)[\s,，!！]*)*",
    re.IGNORECASE,
)
_POLITE_END = re.compile(
    r"(?:\b(?:please|pls|for me|thanks|thank you)|谢谢|[吧呢啊.?!。？！,，\s])$", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Token:
    """A word or a Chinese character, with its place in a text."""

    start: int
    end: int
    text: str
    stem: str

    @property
    def is_han(self) -> bool:
        return is_han(self.text)


def normalize(text: str) -> str:
    """Full-width letters and marks become plain ones. Every character keeps its offset."""
    if text.isascii():
        return text
    forms = ((character, unicodedata.normalize("NFKC", character)) for character in text)
    return "".join(plain if len(plain) == 1 else character for character, plain in forms)


def find_tokens(text: str) -> list[Token]:
    return [Token(*found.span(), found[0], _stem(found[0])) for found in _TOKEN.finditer(text)]


@lru_cache(maxsize=8192)
def _stem(token: str) -> str:
    return "".join(words.pieces(token.lower())) or token


def stems_of(text: str) -> list[str]:
    """Stemmed words and Chinese characters in their order. A `{slot}` stays as it is."""
    found: list[str] = []
    for at, part in enumerate(SLOT.split(normalize(text))):
        is_slot = at % 2 == 1
        found += [f"{{{part}}}"] if is_slot else map(_stem, _TOKEN.findall(part))
    return found


def is_han(token: str) -> bool:
    return has_han(token[:1])


def is_negation(tokens: Sequence[Token], at: int) -> bool:
    """In "有没有" and "是不是" the middle character asks a question, and negates nothing."""
    if not _NEGATION.fullmatch(tokens[at].text):
        return False
    if at == len(tokens) - 1 or (tokens[at].stem == "other" and tokens[at + 1].stem != "than"):
        return False
    before, after = [token.text for token in tokens[max(at - 2, 0) : at]], tokens[at + 1].text
    return not (tokens[at].is_han and after in before)


def strip_courtesies(text: str) -> str:
    """Remove words such as "please" and "thanks", and the final punctuation."""
    start = _POLITE_START.match(text)
    first, stop = start.end() if start else 0, len(text)
    while ending := _POLITE_END.search(text, max(stop - 12, first), stop):
        stop = ending.start()
    return text[first:stop]


class Lexicon:
    """A set of known words.

    Chinese has no spaces, so a character counts as known only with a neighbour that it had in the
    given texts, unless it was given alone.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._known: set[str] = set()
        for text in texts:
            for run in re.findall(rf"[{HAN}]+|[^{HAN}]+", SLOT.sub(" ", text)):
                pairs = [run[at : at + 2] for at in range(len(run) - 1)]
                self._known.update((pairs or [run]) if is_han(run) else stems_of(run))

    def covers(self, stems: Sequence[str]) -> list[bool]:
        """For each stem, whether it is known."""
        around = ["", *stems, ""]
        return [
            stem in self._known
            or (is_han(stem) and not self._known.isdisjoint((before + stem, stem + after)))
            for before, stem, after in zip(around, stems, around[2:], strict=False)
        ]


FILLER = Lexicon(_FILLER.split())
"""Words that say nothing about the subject of a request, and state no condition."""
COMMON = Lexicon(_COMMON.split())
"""Words that are too usual to be a name by themselves."""
LOOKUP_WORDS = Lexicon(_LOOKUP_WORDS.split())
"""Verbs that all mean "look at" or "look for"."""
