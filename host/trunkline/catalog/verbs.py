"""The verbs of requests and of tool names, in English and Chinese, and the actions they mean."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

READ, CREATE, UPDATE, DELETE = "read", "create", "update", "delete"
ANY = "any"
"""The action of a tool that does whatever its arguments say."""

# A verb with several meanings stands in several rows. A hyphen joins the words of a phrase.
_BASIC = {
    READ: "get read list show view fetch find search look lookup query retrieve display check "
    "describe extract analyze analyse browse count download load open generate make export "
    "summarize summarise "
    "获取 读取 读 阅读 查看 查询 查找 查 搜索 检索 列出 显示 下载 打开 生成 导出 总结",
    CREATE: "create add new insert make generate write save store put upload post submit register "
    "open append export book "
    "创建 新建 建立 添加 新增 插入 生成 写入 写 保存 存到 存入 上传 提交 注册 导出",
    UPDATE: "update edit modify change set patch replace alter configure adjust toggle write save "
    "put append overwrite 更新 修改 更改 编辑 设置 替换 调整 切换 写入",
    DELETE: "delete remove erase drop purge destroy wipe discard trash unlink rm del clear cancel "
    "shred deleting deletion removing removal get-rid-of throw-away clean-up tear-down "
    "删除 删掉 删 移除 清除 清理 清空 销毁 去掉 注销 取消",
    ANY: "manage execute exec run control 管理 执行 运行 控制",
    "move": "move rename mv 移动 重命名 改名",
    "copy": "copy duplicate clone cp 复制 拷贝",
    "install": "install 安装",
    "uninstall": "uninstall remove 卸载",
    "buy": "buy purchase order 购买 买入",
    "sell": "sell 出售 卖出",
    "deposit": "deposit 存款 充值",
    "withdraw": "withdraw 取款 提现",
    "encrypt": "encrypt 加密",
    "decrypt": "decrypt 解密",
    "compress": "compress zip 压缩",
    "decompress": "decompress unzip unpack 解压",
    "encode": "encode",
    "decode": "decode 解码",
    "undo": "undo revert roll-back rollback 回滚",
    "log in": "login log-in sign-in authenticate 登录",
    "log out": "logout log-out sign-out 登出 退出登录 注销",
}
_STATES = {
    "enable": "enable activate reactivate turn-on switch-on resume start 启用 开启 激活 打开 恢复",
    "disable": "disable deactivate turn-off switch-off suspend pause 禁用 停用 关闭 关掉 暂停",
    "start": "start launch begin resume restart boot run turn-on 启动 开始 重启 运行 开启",
    "stop": "stop halt kill terminate pause end abort cancel shutdown shut-down turn-off "
    "停止 停掉 终止 结束 中止 暂停 取消 关闭",
    "reopen": "open reopen 打开 重新打开 重开",
    "close": "close 关闭 关掉",
    "lock": "lock 锁定 锁住 上锁",
    "unlock": "unlock 解锁",
    "subscribe": "subscribe follow 订阅 关注",
    "unsubscribe": "unsubscribe unfollow 退订 取关",
    "grant": "grant assign 授予 授权 分配",
    "revoke": "revoke unassign 撤销 收回 吊销",
    "approve": "approve accept 批准 同意",
    "reject": "reject decline deny 拒绝 驳回",
    "connect": "connect attach 连接",
    "disconnect": "disconnect detach 断开",
    "increase": "increase raise turn-up 增加 提高 调高",
    "decrease": "decrease reduce lower turn-down 减少 降低 调低",
    "bind": "bind 绑定",
    "unbind": "unbind 解绑",
    "block": "block ban 屏蔽 封禁 拉黑",
    "unblock": "unblock unban 解封",
    "archive": "archive 归档",
    "unarchive": "unarchive restore",
    "publish": "publish 发布",
    "unpublish": "unpublish 下架",
}
STATE_CHANGES = frozenset(_STATES)
"""A tool that updates a thing may do these too, by setting one of its fields."""

_ALSO_NOUNS = {
    DELETE: "empty void",
    "merge": "merge",
    "split": "split",
    "push": "push",
    "share": "share",
    "sign": "sign",
    "refund": "refund",
    "join": "join",
    "leave": "leave",
    "hide": "hide",
}
"""These are verbs only before an object: in "share a file", and not in "share price"."""
_OBJECT_START = "an?|the|my|our|this|that|these|those|all|two|it|them"

_UNDONE = {CREATE: DELETE, "grant": "revoke", "connect": "disconnect", "start": "stop"}
_UNDOING = "取消|解除|撤销"
_UNDOING_PREFIX = re.compile(r"un(?=[a-z]{3})(?!der|i[^n])")


def _actions_by_verb() -> dict[str, frozenset[str]]:
    found = defaultdict[str, set[str]](set)
    for action, verbs in (_BASIC | _STATES).items():
        for verb in verbs.split():
            found[verb.replace("-", " ")].add(action)
    return {verb: frozenset(actions) for verb, actions in found.items()}


_ACTIONS = _actions_by_verb()
_LONGEST_FIRST = sorted(_ACTIONS, key=len, reverse=True)
_ENGLISH = "|".join(verb for verb in _LONGEST_FIRST if verb.isascii())
_CHINESE = "|".join(verb for verb in _LONGEST_FIRST if not verb.isascii())
_NOUN_ACTIONS = {verb: action for action, verbs in _ALSO_NOUNS.items() for verb in verbs.split()}
_VERB = re.compile(
    rf"\b(?:(?P<particle_verb>turn|switch|shut)s?\b[^,.;]{{1,40}}?\b(?P<particle>on|off|down)\W*$"
    rf"|(?P<also_noun>{'|'.join(_NOUN_ACTIONS)})s?(?= (?:{_OBJECT_START})\b)"
    rf"|(?P<english>{_ENGLISH}|un[a-z]{{3,}}?)(?:e?s)?\b)"
    rf"|(?<![已未被])(?P<undoing>{_UNDOING})?(?P<chinese>{_CHINESE})",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Verb:
    """A verb in a text."""

    actions: frozenset[str]
    """All that it may mean."""
    start: int
    end: int


def find_verbs(text: str) -> Iterator[Verb]:
    """The text must be in lower case. "Deletes" is a verb, and "deleted" describes a thing."""
    for match in _VERB.finditer(text):
        if actions := _actions_of(match):
            yield Verb(
                actions, match.start(), match.end("particle_verb" if match["particle"] else 0)
            )


def base_form(word: str) -> str:
    """As "stop" is for "stopped" and "stopping". A word that is no known verb stays as it is."""
    stem = re.sub("(?:ed|ing)$", "", word)
    return next((one for one in (stem, f"{stem}e", stem[:-1]) if one in _ACTIONS), word)


def _actions_of(match: re.Match[str]) -> frozenset[str]:
    if match["particle"]:
        return _ACTIONS.get(f"{match['particle_verb']} {match['particle']}", frozenset())
    if match["also_noun"]:
        return frozenset([_NOUN_ACTIONS[match["also_noun"]]])
    if match["undoing"]:
        return frozenset(_UNDONE.get(one, f"un{one}") for one in _ACTIONS[match["chinese"]])
    verb = match["english"] or match["chinese"]
    if verb in _ACTIONS:
        return _ACTIONS[verb]
    is_undoing = _UNDOING_PREFIX.match(verb) and not verb.endswith(("ed", "ble", "read", "known"))
    return frozenset([verb] if is_undoing else [])
