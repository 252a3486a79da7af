"""The text in results, in English and Chinese, and how values are formatted in it."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from trunkline_suppliers.results import Language, Sum

_MESSAGES = {
    "type.qualification": ("qualifications", "资质"),
    "type.delivery": ("deliveries", "交付"),
    "type.blacklist": ("blacklists", "黑名单"),
    "type.overdue_payment": ("overdue payments", "逾期付款"),
    "type.contract_breach": ("contract breaches", "合同违约"),
    "type.spend_change": ("change in spend", "采购额变化"),
    "risk.high": (
        "As of {as_of}, {name} is a high risk, because of {types}.",
        "截至 {as_of}，{name} 为高风险，原因：{types}。",
    ),
    "risk.medium": (
        "As of {as_of}, {name} is a medium risk, because of {types}.",
        "截至 {as_of}，{name} 为中风险，原因：{types}。",
    ),
    "risk.low": (
        "As of {as_of}, {name} is a low risk on {types}.",
        "截至 {as_of}，{name} 在{types}方面均为低风险。",
    ),
    "risk.unknown": (
        "As of {as_of}, the risk of {name} is unknown, for lack of data on {types}.",
        "截至 {as_of}，{name} 的风险无法判断，缺少数据：{types}。",
    ),
    "rule.qualification": (
        "High if one has expired or was withdrawn; medium if one expires within "
        "{expiring_days} days.",
        "有资质过期或被撤销为高；{expiring_days} 天内到期为中。",
    ),
    "qualification.none": (
        "No qualification is on file whose validity is known.",
        "没有可判断有效期的资质记录。",
    ),
    "qualification.high": (
        "Expired or withdrawn as of {as_of}: {names}.",
        "截至 {as_of} 已过期或被撤销：{names}。",
    ),
    "qualification.medium": ("About to expire: {names}.", "即将到期：{names}。"),
    "qualification.low": ("Valid on {as_of}: {names}.", "截至 {as_of} 均有效：{names}。"),
    "rule.delivery": (
        "Medium from {late_percent.medium:g}% late; high from {late_percent.high:g}%.",
        "延误率达 {late_percent.medium:g}% 为中，达 {late_percent.high:g}% 为高。",
    ),
    "delivery.none": ("No delivery on file was due in this period.", "该期间没有到期的交付记录。"),
    "delivery.found": (
        "Late deliveries from {first} to {last}: {late} of {judged} ({late_percent}%).",
        "{first} 至 {last} 的 {judged} 次交付中有 {late} 次延误（{late_percent}%）。",
    ),
    "rule.blacklist": (
        "High if blocked, or matched with a score from {match_score:g}; medium for a weaker match "
        "or a weak alias.",
        "已被禁用或名单匹配度达 {match_score:g} 为高；较弱的匹配或弱别名为中。",
    ),
    "edition.current": ("{name} ({date})", "{name}（{date}）"),
    "edition.stale": ("{name} ({date}, stale)", "{name}（{date}，已过时）"),
    "edition.undated": ("{name} (age unknown, so stale)", "{name}（日期不明，视为已过时）"),
    "blacklist.none": (
        "The name was not screened: no watchlist is loaded.",
        "未筛查：尚未导入任何名单。",
    ),
    "blacklist.nameless": (
        "The name was not screened: only the supplier's id is on file.",
        "未筛查：只有供应商编号而没有名称。",
    ),
    "blacklist.wordless": (
        "The name was not screened: it has no word that could identify anyone.",
        "未筛查：名称中没有可供比对的字词。",
    ),
    "blacklist.script": (
        "No match on: {lists}. But the name was not screened in full: its script is rare or "
        "absent on {not_comparable}. Screen its name in Latin letters too.",
        "未命中名单：{lists}。但筛查不完整：{not_comparable} 很少或没有收录这种文字的名称，"
        "请再筛查其英文名称。",
    ),
    "blacklist.clear": ("No match on: {lists}.", "未命中名单：{lists}。"),
    "blacklist.stale": (
        "No match on: {lists}. A stale list cannot clear a name. "
        "Import a current edition with its date.",
        "未命中名单：{lists}。过时的名单不能排除风险，请导入最新版本并注明日期。",
    ),
    "blacklist.found": (
        'The name matches "{listed_name}" on the list {list} (score {score:.2f}).',
        "名称与名单 {list} 中的“{listed_name}”匹配（匹配度 {score:.2f}）。",
    ),
    "blacklist.alias": (
        'The name matches "{alias}", an alias of "{listed_name}" on the list {list} '
        "(score {score:.2f}).",
        "名称与名单 {list} 中“{listed_name}”的别名“{alias}”匹配（匹配度 {score:.2f}）。",
    ),
    "blacklist.weak_alias": (
        'The name matches "{alias}", which the list {list} calls a weak alias of "{listed_name}" '
        "(score {score:.2f}).",
        "名称与名单 {list} 中“{listed_name}”的弱别名“{alias}”匹配（匹配度 {score:.2f}）。",
    ),
    "blacklist.blocked": ("The company has blocked this supplier.", "该供应商已被本公司禁用。"),
    "rule.overdue_payment": (
        "Days that an invoice is overdue: medium from {overdue_days.medium:g}; "
        "high from {overdue_days.high:g}.",
        "发票逾期达 {overdue_days.medium:g} 天为中，达 {overdue_days.high:g} 天为高。",
    ),
    "overdue_payment.none": (
        "No invoice is on file whose due date and payment are known.",
        "没有含到期日和付款情况的发票记录。",
    ),
    "overdue_payment.clear": (
        "No invoice is overdue on {as_of} ({invoices} checked).",
        "截至 {as_of}，{invoices} 张发票均未逾期。",
    ),
    "overdue_payment.found": (
        "Invoices overdue on {as_of}: {overdue}, for {amounts}; the oldest by {longest_days} days.",
        "截至 {as_of}，有 {overdue} 张发票逾期未付，共 {amounts}，最长 {longest_days} 天。",
    ),
    "rule.contract_breach": (
        "Breaches: medium from {breaches.medium:g}; high from {breaches.high:g}, or any major one.",
        "违约达 {breaches.medium:g} 次为中；达 {breaches.high:g} 次或有重大违约为高。",
    ),
    "contract_breach.none": (
        "No contract with a record of breaches is on file for this period.",
        "该期间没有合同或违约情况的记录。",
    ),
    "contract_breach.clear": (
        "No breach is on record (contracts checked: {contracts}).",
        "{contracts} 份合同均无违约记录。",
    ),
    "contract_breach.found": (
        "Breaches on record: {breaches}, of which {major} major.",
        "有 {breaches} 次违约记录，其中重大违约 {major} 次。",
    ),
    "rule.spend_change": (
        "Against the same days a year before: medium from {spend_percent.medium:g}% up or down; "
        "high from {spend_percent.high:g}% up.",
        "与上年同期相比，增减达 {spend_percent.medium:g}% 为中，"
        "增长达 {spend_percent.high:g}% 为高。",
    ),
    "spend_change.none": (
        "The records do not cover enough of the same days in two years to compare spend.",
        "现有记录未覆盖足够长的两年同期，无法比较采购额。",
    ),
    "spend_change.found": (
        "Spend from {start} to {end} was {spent}, against {spent_before} a year before "
        "({change_percent:+}%).",
        "{start} 至 {end} 的采购额为 {spent}，上年同期为 {spent_before}（{change_percent:+}%）。",
    ),
    "anomaly.duplicate": (
        "Invoice {invoice} for {amount} looks like a duplicate of {original}.",
        "发票 {invoice}（{amount}）疑似与 {original} 重复。",
    ),
    "anomaly.version": (
        "Invoice {invoice} was imported more than once, with different amounts. "
        "Import its export again to confirm what is owed.",
        "发票 {invoice} 曾以不同金额多次导入，请重新导入以确认应付金额。",
    ),
    "anomaly.overdue": (
        "Invoice {invoice} for {amount} was due on {due}, and is {days} days overdue.",
        "发票 {invoice}（{amount}）于 {due} 到期，已逾期 {days} 天。",
    ),
    "anomaly.above_contract": (
        "Invoice {invoice} for {amount} takes contract {contract} to {excess} above its value.",
        "发票 {invoice}（{amount}）使合同 {contract} 的累计开票额超出合同金额 {excess}。",
    ),
    "anomaly.outside_contract_dates": (
        "Invoice {invoice} for {amount} is dated {days} days outside the term of {contract}.",
        "发票 {invoice}（{amount}）的日期在合同 {contract} 的期限之外 {days} 天。",
    ),
    "anomaly.no_approval": (
        "Invoice {invoice} for {amount} was paid on {paid} with no approval on record.",
        "发票 {invoice}（{amount}）已于 {paid} 付款，但没有审批通过的记录。",
    ),
    "anomaly.above_approval": (
        "Invoice {invoice} for {amount} was paid on {paid}, but only {approved} was approved.",
        "发票 {invoice}（{amount}）已于 {paid} 付款，但审批通过的金额只有 {approved}。",
    ),
    "payments": (
        "Invoices as of {as_of}: {count}, for {amounts}; {flagged} with anomalies.",
        "截至 {as_of} 共 {count} 张发票，合计 {amounts}，其中 {flagged} 张有异常。",
    ),
    "payments.none": ("No such invoice is on file as of {as_of}.", "截至 {as_of} 没有相应的发票。"),
    "unchecked": (" Some checks lacked data.", "部分检查缺少数据。"),
    "contract": (
        "As of {as_of}, {invoiced} of the {value} in {number} is invoiced; {difference} remains.",
        "截至 {as_of}，合同 {number} 金额 {value}，已开票 {invoiced}，剩余 {difference}。",
    ),
    "contract.over": (
        "As of {as_of}, {invoiced} is invoiced under {number}: {difference} above its {value}.",
        "截至 {as_of}，合同 {number} 金额 {value}，已开票 {invoiced}，超出 {difference}。",
    ),
    "contract.unknown": (
        "As of {as_of}, there is too little data to compare the value of {number} with invoices.",
        "截至 {as_of}，现有记录不足以比较合同 {number} 的金额与开票额。",
    ),
}


def format_message(language: Language, key: str, /, **values: object) -> str:
    english, chinese = _MESSAGES[key]
    return (chinese if language == "zh" else english).format(**values)


def join_items(items: Iterable[str], language: Language) -> str:
    return ("、" if language == "zh" else ", ").join(items)


def format_money(amount: Decimal | int, currency: str | None) -> str:
    return f"{Decimal(amount):,f} {currency or ''}".strip()


def format_sums(sums: Sequence[Sum], language: Language) -> str:
    return join_items((format_money(each.amount, each.currency) for each in sums), language) or "0"
