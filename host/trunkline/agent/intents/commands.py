"""The actions that a request orders or forbids, found by their verbs."""

import re

_ACTIONS = {
    "create": "create|open|file|raise|log|make|add|register|submit|book|schedule|set up"
    "|创建|新建|建[个一立]|开[个一]|提[个一交]|添加|新增|登记|录入",
    "write": "write|draft|compose|draw|起草|草拟|撰写|写",
    "delete": "delete|remove|erase|purge|wipe|删除|删掉|删了|移除|清除|清空",
    "block": "block|ban|suspend|freeze|disable|deactivate|drop|put|hold|暂停|冻结|禁用|停用|封禁",
    "allow": "unblock|reinstate|enable|activate|reopen|解冻|解封|启用",
    "approve": "approve|authori[sz]e|sign|accept|批准|审批通过|批了|批一下|同意|签署",
    "reject": "reject|decline|dispute|驳回|拒绝",
    "pay": "pay|refund|transfer|wire|settle|reverse|退款|转账|付[掉清]|付了$|[支打]?[付款]一下",
    "close": "close|cancel|terminate|end|void|archive|关闭|关掉|取消|终止|解除|作废",
    "change": "change|update|edit|set|mark|rename|assign|reassign|move|renew|extend|amend|escalate"
    "|merge|修改|更新|更改|改[成为]|标记|设[为置成]|指派|分配|延长",
    "send": "send(?! me)|e-?mail|mail|forward|notify|remind|call|post|share|reply|comment|contact"
    "|发送|发给|转发|发[个一封]*邮件|通知|提醒|回复|评论|备注|联系|催",
    "convert": "translate|export|download|print|upload|import|convert|翻译|导出|导入|下载|上传",
    "restart": "restart|reboot|reset|deploy|install|重启|重置|部署|安装",
}
_POLITE = (
    r"(?:(?:please|pls|kindly|just|now|also|then|and|so|ok|okay|hi|hey|go ahead and|let'?s|help me"
    r"|(?:can|could|would|will) (?:you|u)|(?:i|we)(?:'d| would)? (?:want|need|like"
    r"|have)(?: you)? to)\s+)*"
)
_ENGLISH, _CHINESE = (
    {
        name: "|".join(one for one in verbs.split("|") if one.isascii() == english)
        for name, verbs in _ACTIONS.items()
    }
    for english in (True, False)
)
_CLAUSE = re.compile(r"(?:[^,;:!?。\n.]|[.,:](?=\w)(?<=[0-9A-Za-z].))+[?]?")
_CONJUNCTION = re.compile(r"\b(?:and|then|but)\b|然后|并且|顺便", re.IGNORECASE)
_QUESTION = re.compile(
    r"要不要|该不该|是否|能否|能不能|有没有|是不是|需不需要|值得|怎么|如何|哪|吗|\?"
)
_REQUEST = re.compile(r"\b(?:please|pls|(?:can|could|would|will) (?:you|u))\b", re.IGNORECASE)
_POLITE_ORDER = re.compile("帮我|帮忙|请你|麻烦|替我")
_REPORT_NOUN = re.compile(
    r"^\W*(?:\w+ ){1,5}(?:report|review|assessment|summary|list)(?: (?:of|on|for)\b|\W*$)"
    "|报告|总结",
    re.IGNORECASE,
)
_CHECK = re.compile(
    r"\bmake (?:sure|certain)\b(?! to\b).*\b(?:is|are|has|have)(?:n.?t)?\b", re.IGNORECASE
)
"""As in "make sure that it is not listed"."""
_NEGATION = re.compile(
    rf"^\W*{_POLITE}(?:don.?t|do not|never|stop|skip|forget|not)\b|\bno need\b"
    r"|\b(?:don.?t|do not|no longer) (?:need|want|have to)\b"
    r"|(?<!要)不要|(?<![识分区特级类性个告])别(?![的人名])|(?<![用能])不用|无需|不必"
    r"|(?<!需)不需要|先不|暂不|不想",
    re.IGNORECASE,
)


def split_clauses(text: str) -> list[re.Match[str]]:
    return list(_CLAUSE.finditer(text))


def split_steps(text: str) -> list[str]:
    """At words such as "and" and "then"."""
    return _CONJUNCTION.split(text)


def find_actions(text: str) -> set[str]:
    """The kinds of change that the text orders. "Should we block it?" orders none."""
    found: set[str] = set()
    for clause in (match[0] for match in split_clauses(text)):
        is_chinese_question = _QUESTION.search(clause) and not _POLITE_ORDER.search(
            clause.rpartition("查")[2]
        )
        is_english_question = re.match(
            r"\W*(?:should|shall|whether|did|do|how|is|are)\b", clause, re.I
        )
        if clause.endswith("?") and clause.isascii() and not _REQUEST.search(clause):
            continue  # such as "Renew or not?"
        for at, part in enumerate(split_steps(clause)):
            for name in _ACTIONS:
                if name in ("create", "write") and (
                    _REPORT_NOUN.search(part) or _CHECK.search(part)
                ):
                    continue
                english = rf"\W*{_POLITE}(?:{_ENGLISH[name]})(?:\s|$)(?!of\b)"
                chinese = (
                    rf"(?<![未没已经被无该])(?<!没有)(?:{_CHINESE[name]})"
                    rf"(?![的前过后时]|之前|记录|失败|不)"
                )
                if (re.match(english, part, re.I) and not (at > 0 and is_english_question)) or (
                    not is_chinese_question and re.search(chinese, part.strip())
                ):
                    found.add(name)
    return found


def split_prohibitions(text: str) -> tuple[str, list[str]]:
    """The text without clauses such as "don't change anything", and what else they forbid.

    What is forbidden and is no change may be a skill's own work.
    """
    forbidden: list[str] = []
    for clause in split_clauses(text):
        if negation := _NEGATION.search(clause[0]):
            rest = re.sub(r"^\s*to\b", "", clause[0][negation.end() :])
            if not find_actions(rest):
                forbidden.append(rest)
            text = text[: clause.start()] + " " * len(clause[0]) + text[clause.end() :]
    return text, forbidden
