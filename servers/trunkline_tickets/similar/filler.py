"""Words that people put around a problem, and that do not tell one problem from another."""

import re

from trunkline_common.search import words

_ENGLISH = """
hi hello hey thanks help anyone anybody someone somebody else idea know known seen saw hit ever
before again last earlier previous previously already still now today yesterday anymore
issue problem bug ticket fix solve resolve handle happen similar same error warn info fatal
get got give keep seem show say said come came go went end try make use
just very too really always all some only also even whenever while after since because
up out off over way one thing something no not cannot don doesn didn isn aren wasn won couldn
shouldn hasn haven
"""
_CHINESE = """
请问 你好 谢谢 麻烦 帮我 帮忙 看下 查下 一下 对了 大家 有人 谁 我们 我 你 这个 那个 这种 那边 这边
之前 以前 上次 后来 最近 今天 昨天 现在 时候 遇到 碰到 见过 报过 看过 有过 出现 类似 问题 工单
怎么办 怎么样 怎么 咋 如何 为什么 什么 是不是 有没有 解决 处理 修复 修了没 修了 修好 弄 搞
提示 报错 报 说 总是 老是 一直 经常 又 还是 但是 也 都 就 很 太 过 了 的 吗 呢 吧 啊 是 在 和 里 把
"""

_ENGLISH_TERMS = frozenset(words.terms(_ENGLISH))
CHINESE_FILLER = re.compile("|".join(sorted(_CHINESE.split(), key=len, reverse=True)))


def is_filler(token: str, term: str) -> bool:
    return term in _ENGLISH_TERMS or words.is_stop_word(token)
