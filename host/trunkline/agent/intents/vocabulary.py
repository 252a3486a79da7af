"""Everyday English and Chinese. A skill's own words come from the skill."""

import re
from collections.abc import Iterable, Sequence

from trunkline_common.han import HAN, has_han
from trunkline_common.search import words

SLOT = re.compile(r"\{(\w+)\}")

_FILLER = """
a about again all already also am an and any anybody anyone anything are as at be been being but
by can could did didn do does doesn doing don else for from get getting give go going got had has
hasn have haven he hello help her here hey hi him his how i idea if in into is isn it its just
kindly know let like me mine my need no not now of off ok okay on one or our ours out over please
pls plz quick quickly really regarding run she should show so some somebody someone something
still such take tell than thank thanks that the their them then there these they think this those
though to u up us very want was wasn we were what whats when where whether which who why will with
wonder would yet you your s
的 了 吗 呢 吧 啊 呀 嘛 么 哈 是 在 和 跟 与 给 对 把 从 向 请 我 你 您 他 她 它 咱 们 这 那 该 个
就 都 还 也 又 很 想 要 让 帮 做 去 没 不 有 啥 咋 被 过 着 得 先 再 下 些 及 或 等 吗 谁 哪 一下
一个 一份 一次 一遍 一些 这家 那家 这份 那份 这笔 那笔 这张 那张 帮忙 麻烦 请问 谢谢 你好 是否
能否 能不能 可以 可否 怎么 怎样 如何 什么 为什么 进行 关于 针对 对于 需要 应该 知道 告诉 存在 到底
究竟 还能 情况 方面 现在 目前 已经 一直 是不是 有无 能帮 一家 那边 这边 为我
"""
_COMMON = """
able according actually advice advise after afternoon ago ahead along always annual another answer
around ask available away back bad based because become before behind believe best better between
big board boss both bring business buy call case ceo cfo change clear client colleague come
complete concern consider current customer data day decide decision deep department detail
different dig director dive document done down due during each early end enough entire erp even
ever every everything far feel few finance fine first follow found full further general good great
guy half happen hear high history hold however important include info information instead involve
item keep kind last late lately latest least legal less level list little long lot low made main
make manager many matter may maybe mean meeting might month more morning most much must near never
new next note number often old once only order other overall own part past people per perhaps
place plan point possible prepare pretty procurement provide pull purchasing put quarter question
quite rather ready recent recently record related report result right said same say see seem send
set several side since small soon sort start state status stuff summary summarise summarize sure
system team thing through time today together tomorrow too top total try two under until upcoming
urgent use usual via view way week well while whole within without work worth year yes yesterday
asap fyi re monday tuesday wednesday thursday friday saturday sunday
最近 近期 今天 昨天 明天 今年 去年 明年 本月 上月 年度 季度 领导 老板 经理 财务 法务 采购 部门
同事 我司 公司 准备 打算 考虑 计划 希望 决定 建议 意见 结论 结果 报告 记录 数据 信息 资料 系统
全面 整体 总体 综合 详细 简单 快速 尽快 马上 赶紧 仔细 认真 所有 全部 相关 其他 一起 最后 然后
之后 以后 后续 接下来 之前 以前 以来 期间 当时 还是 但是 不过 因为 所以 如果 而且 觉得 感觉 好像
听说 担心 怀疑 发现 出现 值得 适合 合适 开始 完成 生成 提供 整理 汇总 总结 列出 给出 来说 来看
作为 成为 通过 根据 按照 里面 当中 其中 主要 重点 具体 明显 比较 特别 非常 多少 多大 几次 一点
一样 怎么样 大不大 好不好 行不行 高不高 老是 总是 经常 用户 客户 新来 第一次 时候 名下 那里
"""
_LOOKUP_WORDS = """
check|audit|review|inspect|examine|look|verify|investigate|analyse|analyze|assess|evaluate|find|\
search|lookup|scan|fetch|display|查询|查看|查找|检查|核查|审计|审查|审核|排查|核对|分析|评估|调查|搜索|看看|\
查|看|审|找|搜"""

COMPANY = re.compile(
    r"\b(?:supplier|vendor|company|firm|contractor|partner|manufacturer|provider"
    r"|customer|client)s?\b"
    "|供应商|供货商|供方|厂商|厂家|合作方|服务商|承包商|客户",
    re.IGNORECASE,
)
TROUBLE = re.compile(
    r"\b(?:fail\w*|crash\w*|time[ds]? ?outs?|timing out|hang(?:s|ing)?|freez\w+|frozen|stuck|slow|"
    r"broken|denied|refused|rejected|expired|exceeded|offline|unreachable|unavailable"
    r"|outage|leak\w*|"
    r"drop(?:s|ping)|disconnect\w*|not (?:work|respond|load|sync|start)\w*|can.?t|cannot|won.?t|"
    r"unable|(?:is|was|are|went) (?:down|full))\b"
    "|失败|超时|崩溃|卡顿|卡死|卡住|掉线|断开|断线|脱机|宕机|无法|不上|不了|不开|不到"
    "|过期|闪退|蓝屏|满了|很慢|挂了",
    re.IGNORECASE,
)


def tokenize(text: str) -> list[str]:
    """Stemmed words and Chinese characters in their order. A `{slot}` stays as it is."""
    found: list[str] = []
    for at, part in enumerate(SLOT.split(text)):
        is_slot = at % 2 == 1
        found += [f"{{{part}}}"] if is_slot else words.pieces(part)
    return found


def is_han(token: str) -> bool:
    return has_han(token[:1])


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
                self._known.update((pairs or [run]) if is_han(run) else words.pieces(run))

    def covers(self, found: Sequence[str]) -> list[bool]:
        """For each token, whether it is known."""
        around = ["", *found, ""]
        return [
            token in self._known
            or (is_han(token) and not self._known.isdisjoint((before + token, token + after)))
            for before, token, after in zip(around, found, around[2:], strict=False)
        ]

    def has(self, word: str) -> bool:
        return all(self.covers(tokenize(word)))


FILLER = Lexicon(_FILLER.split())
COMMON = Lexicon(_COMMON.split())
LOOKUP_WORDS = Lexicon(_LOOKUP_WORDS.split("|"))
"""Verbs that all mean "look at" or "look for"."""
