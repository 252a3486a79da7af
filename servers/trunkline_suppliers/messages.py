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
    "risk.sample_list": (
        "Its name was screened only against a made-up sample list.",
        "其名称只对照了虚构的示例名单。",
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
    "edition.current": ("{name} ({date}{remark})", "{name}（{date}{remark}）"),
    "edition.stale": ("{name} ({date}, stale{remark})", "{name}（{date}，已过时{remark}）"),
    "edition.undated": (
        "{name} (age unknown, so stale{remark})",
        "{name}（日期不明，视为已过时{remark}）",
    ),
    "edition.sample": (", a made-up sample", "，虚构的示例名单"),
    "blacklist.none": (
        "The name was not screened: no watchlist is loaded.",
        "未筛查：尚未导入任何名单。",
    ),
    "blacklist.nameless": (
        "The name was not screened: only the supplier's id is on file.",
        "未筛查：只有供应商编号而没有名称。",
    ),
    "blacklist.surname": (
        'It cannot be cleared: it is also the surname of a listed person, such as "{namesake}". '
        "Give the full name.",
        "不能排除：这也是名单上人员的姓氏，例如“{namesake}”。请给出全名。",
    ),
    "blacklist.wordless": (
        "The name was not screened: it has no word that could identify anyone.",
        "未筛查：名称中没有可供比对的字词。",
    ),
    "blacklist.no_match": ("No match on: {lists}.", "未命中名单：{lists}。"),
    "blacklist.no_other_match": (
        "Only cleared matches on: {lists}.",
        "仅有已排除的匹配，名单：{lists}。",
    ),
    "blacklist.script": (
        "The name was compared as written and by its sound. It was not screened in full: its "
        "script is rare or absent on {not_comparable}, so a translated name would be missed. "
        "Screen its name in Latin letters too.",
        "已按原文和读音比对。但筛查不完整：{not_comparable} 很少或没有收录这种文字的名称，"
        "意译的名称无法比对，请再筛查其英文名称。",
    ),
    "blacklist.other_script": (
        "That list rarely uses the name's script, so screen its name in Latin letters too.",
        "该名单很少使用这种文字，请再筛查其英文名称。",
    ),
    "blacklist.stale": (
        "A stale list cannot clear a name. Import a current edition with its date.",
        "过时的名单不能排除风险，请导入最新版本并注明日期。",
    ),
    "blacklist.sample": (
        "Import a real watchlist before you rely on this.",
        "请导入真实名单后再作判断。",
    ),
    "blacklist.cleared": (
        'On {day}, {by} cleared the match with "{listed_name}" ({list}) as another party.',
        "与“{listed_name}”（{list}）的匹配已由 {by} 于 {day} 确认为不同主体。",
    ),
    "blacklist.decider": ("{by} (asked by {asked_by})", "{by}（申请人：{asked_by}）"),
    "batch.empty": ("No supplier is on file to screen.", "没有可筛查的供应商。"),
    "batch.no_list": (
        "Nothing was screened: no watchlist is loaded.",
        "未筛查：尚未导入任何名单。",
    ),
    "batch.names": (
        "Names screened against {lists}: {count:,}.",
        "已对照 {lists}筛查 {count:,} 个名称。",
    ),
    "batch.suppliers": (
        "Suppliers screened against {lists}: {count:,}.",
        "已对照 {lists}筛查 {count:,} 家供应商。",
    ),
    "batch.found": ("With a match to check: {count:,}.", "其中 {count:,} 个命中，须人工核实。"),
    "batch.no_match": ("None has a match to check.", "均未命中。"),
    "batch.script": (
        "Not screened in full, because a list rarely uses their script and may have a translated "
        "name: {count:,}.",
        "{count:,} 个名称所用的文字在名单中很少见，只能按原文和读音比对，意译的名称无法比对。",
    ),
    "batch.nameless": (
        "Not screened, for lack of a name to compare: {count:,}.",
        "{count:,} 个因没有可比对的名称而未筛查。",
    ),
    "batch.cleared": (
        "Matches that a person has cleared: {count:,}.",
        "另有 {count:,} 个匹配已由人工排除。",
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
    "overdue.by": (" by {days:,} days or more", " {days:,} 天及以上"),
    "overdue.found": (
        "Invoices overdue{by} on {as_of}: {count:,}, for {amounts}.",
        "截至 {as_of}，有 {count:,} 张发票逾期{by}，共 {amounts}。",
    ),
    "overdue.clear": (
        "No invoice was overdue{by} on {as_of} ({checked:,} checked).",
        "截至 {as_of}，没有发票逾期{by}（已核查 {checked:,} 张）。",
    ),
    "overdue.newest": (
        "The newest invoice on file is dated {last}.",
        "记录中最新的发票日期为 {last}。",
    ),
    "overdue.unchecked": (
        "Not checked, for lack of a due date or payment date: {unchecked:,}.",
        "另有 {unchecked:,} 张因缺少到期日或付款日期而无法核查。",
    ),
    "overdue.no_invoices": (
        "What was overdue is unknown: no invoice is on file.",
        "无法判断逾期情况：没有发票记录。",
    ),
    "overdue.too_early": (
        "What was overdue on {as_of} is unknown: the invoices on file start on {first}.",
        "无法判断 {as_of} 的逾期情况：发票记录始于 {first}。",
    ),
    "overdue.no_due_dates": (
        "What was overdue on {as_of} is unknown: the invoices on file have no due dates.",
        "无法判断 {as_of} 的逾期情况：发票记录没有到期日。",
    ),
    "overdue.no_payments": (
        "What was overdue on {as_of} is unknown: the invoices on file have no payment dates.",
        "无法判断 {as_of} 的逾期情况：发票记录没有付款日期。",
    ),
    "ranking.risk.high": ("High risk: {types}.", "高风险：{types}。"),
    "ranking.risk.medium": ("Medium risk: {types}.", "中风险：{types}。"),
    "ranking.risk.low": ("Low risk on every type.", "各项均为低风险。"),
    "ranking.risk.unknown": (
        "Unknown risk, for lack of data on {types}.",
        "风险无法判断，缺少数据：{types}。",
    ),
    "ranking.cause.delivery": (
        "{of.late:,} of {of.judged:,} deliveries late ({of.percent}%)",
        "{of.judged:,} 次交付中 {of.late:,} 次延误（{of.percent}%）",
    ),
    "ranking.cause.spend": (
        "spend of {spent} against {spent_before} a year before ({change_percent:+}%)",
        "采购额 {spent}，上年同期 {spent_before}（{change_percent:+}%）",
    ),
    "ranking.late": (
        "{of.late:,} of {of.judged:,} deliveries late ({of.percent}%).",
        "{of.judged:,} 次交付中 {of.late:,} 次延误（{of.percent}%）。",
    ),
    "ranking.late.few": (
        "{of.late} of {of.judged} deliveries late ({of.percent}%), too few to judge.",
        "{of.judged} 次交付中 {of.late} 次延误（{of.percent}%），次数太少，不足以判断。",
    ),
    "ranking.invoiced": (
        "{amounts} invoiced (invoices: {count:,}).",
        "开票 {amounts}（{count:,} 张发票）。",
    ),
    "ranking.delivered": (
        "{amounts} ordered (deliveries: {count:,}).",
        "订单金额 {amounts}（{count:,} 次交付）。",
    ),
    "ranking.no_spend": (
        "No invoice or delivery with an amount is on file for this period.",
        "该期间没有带金额的发票或交付记录。",
    ),
    "ranking.overdue": (
        "{amounts} overdue (invoices: {count:,}).",
        "逾期 {amounts}（{count:,} 张发票）。",
    ),
    "ranking.settled": ("No invoice is overdue.", "没有逾期发票。"),
    "ranking.no_currency": ("no stated currency", "未注明币种"),
    "ranking.note.currency": (
        "{currency} (suppliers: {count:,}; first is {name}, {amounts})",
        "{currency}（{count:,} 家，首位是 {name}，{amounts}）",
    ),
    "ranking.note.currencies": (
        "Currencies are not converted, so each is ranked separately, in this order: {groups}.",
        "不同币种未作换算，按以下顺序分别排名：{groups}。",
    ),
    "ranking.note.mixed": (
        "A supplier with several currencies is ranked only by its largest total, unconverted.",
        "有多个币种的供应商只按数额最大的币种排名，未作换算。",
    ),
    "ranking.note.bases": (
        "Spend is what was invoiced, or the value of deliveries if a supplier has no invoices.",
        "采购额按发票计算，没有发票的供应商按交付金额计算。",
    ),
    "ranking.note.few": (
        "Suppliers with fewer than {least} deliveries ({count:,}) come after the others.",
        "交付不足 {least} 次的 {count:,} 家供应商排在其他供应商之后。",
    ),
    "ranking.note.periods": (
        "The periods differ, because each is the latest that the supplier's records cover.",
        "各供应商的比较期间不同，均取其记录覆盖的最近期间。",
    ),
    "ranking.note.none_low": (
        "None of these is known to be a low risk.",
        "其中没有可确认为低风险的供应商。",
    ),
    "ranking.note.unknown": (
        "Suppliers whose risk is unknown, for lack of data ({count:,}), are left out.",
        "另有 {count:,} 家供应商因缺少数据而无法判断风险，未列入。",
    ),
    "ranking.note.unranked": (
        "Suppliers that lack the records for this ({count:,}) are not ranked, and come last.",
        "{count:,} 家供应商缺少相应记录，未参与排名，列在最后。",
    ),
    "ranking.note.nothing": (
        "Nothing is ranked: these suppliers lack the records for it.",
        "无法排名：这些供应商缺少相应记录。",
    ),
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
    "refused.no_supplier": (
        "No supplier has the id {id!r}. Find its id with find_supplier.",
        "没有编号为“{id}”的供应商。可用 find_supplier 查找编号。",
    ),
    "refused.no_invoice": (
        "{name} has no invoice {invoice!r}. Find it with list_payments.",
        "{name} 没有发票“{invoice}”。可用 list_payments 查找。",
    ),
    "refused.stopped": (
        "{name} is {status}, so its payments are stopped.",
        "{name} 已暂停或禁用，不能向其付款。",
    ),
    "refused.approved": ("Invoice {invoice} is already approved.", "发票 {invoice} 已获批准。"),
    "refused.paid_on": ("Invoice {invoice} was paid on {day}.", "发票 {invoice} 已于 {day} 付清。"),
    "refused.paid": ("Invoice {invoice} is paid.", "发票 {invoice} 已付清。"),
    "refused.nothing_owed": ("Nothing is owed on invoice {invoice}.", "发票 {invoice} 没有欠款。"),
    "refused.amount": (
        "Invoice {invoice} is for {owed}. Give that amount and currency.",
        "发票 {invoice} 的金额为 {owed}，请填写该金额和币种。",
    ),
    "refused.partly_paid": (
        "Invoice {invoice} is paid in part, so its whole amount is not owed.",
        "发票 {invoice} 已部分付款，不能再按全额付款。",
    ),
    "refused.nothing_changed": ("Nothing was changed.", "未做任何更改。"),
    "or": (" or ", "或"),
}


def format_message(language: Language, key: str, /, **values: object) -> str:
    english, chinese = _MESSAGES[key]
    return (chinese if language == "zh" else english).format(**values)


def join_items(items: Iterable[str], language: Language) -> str:
    return ("、" if language == "zh" else ", ").join(items)


def join_sentences(sentences: Iterable[str], language: Language) -> str:
    return ("" if language == "zh" else " ").join(sentences)


def format_money(amount: Decimal | int, currency: str | None) -> str:
    return f"{Decimal(amount):,f} {currency or ''}".strip()


def format_sums(sums: Sequence[Sum], language: Language) -> str:
    return join_items((format_money(each.amount, each.currency) for each in sums), language) or "0"
