"""The fields of each kind of record, and the column headers that mean each field."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from trunkline_common.tables import Field, plain_name

CellFormat = Literal["text", "date", "money", "unit", "count", "hint"] | Mapping[str, object]
"""How a cell is read. A mapping gives the stored value for each keyword that the cell may hold."""


@dataclass(frozen=True, slots=True)
class Column:
    """A field, the format of its cells, and the name under which its value is stored.

    A `hint` is not stored. It says how to read the row, as a debit/credit indicator does.
    """

    field: Field
    cell_format: CellFormat
    stored_as: str


def _column(
    name: str,
    headers: str,
    cell_format: CellFormat = "text",
    *,
    required: bool = False,
    gathers: bool = False,
    stored_as: str = "",
) -> Column:
    aliases = tuple(header.strip() for header in headers.split(","))
    field = Field(name, aliases, required, gathers, has_unit=cell_format == "money")
    return Column(field, cell_format, stored_as or name)


def _keywords(*meanings: tuple[object, str]) -> dict[str, object]:
    return {plain_name(word): meaning for meaning, words in meanings for word in words.split(",")}


_NAME = (
    "supplier name, vendor name, supplier, vendor, creditor, payee, counterparty, "
    "供应商名称, 供应商全称, 供应商, 供货商, 供货单位, 供方, 厂商, 乙方, "
    "销方名称, 销售方名称, 收款单位, lieferant"
)
_CODE = (
    "supplier id, vendor id, supplier code, vendor code, supplier no, vendor no, supplier number, "
    "vendor number, vendor account, lifnr, kreditor, 供应商编码, 供应商编号, 供应商代码"
)
_CONTRACT = "contract number, contract no, contract id, contract #, contract, 合同编号, 合同号"
_INVOICE = "invoice number, invoice no, invoice #, invoice id, invoice, 发票号码, 发票号, 发票编号"
SUPPLIER_REFERENCE = (_column("supplier", _NAME), _column("supplier_id", _CODE))
_CURRENCY = (
    _column(
        "currency",
        "currency, currency code, document currency, transaction currency, currency key, curr, "
        "invoice currency, invoice curr, crcy, ccy, waers, währung, 币种, 币别, 货币",
        "unit",
    ),
    _column("local_currency", "local currency, lcurr, hwaer, hauswährung, 本位币, 本币", "hint"),
    _column("unit", "amount unit, 金额单位, 单位", "hint"),
)
_CANCELLED = _column(
    "cancelled", "canceled, void, voided, 是否作废, 作废标志, 作废状态, 作废", "hint"
)
_DIGITAL_NUMBER = "数电票号码, 数电发票号码, 全电发票号码"
_CREDIT = "credit amount, credit, cr, haben, 贷方金额, 贷方发生额, 贷方"

_STATUSES = _keywords(
    ("active", "active, approved, qualified, enabled, preferred, 正常, 启用, 合格, 合作中, 有效"),
    ("on_hold", "on hold, hold, suspended, inactive, pending, 暂停, 停用, 冻结, 待审核, 审核中"),
    ("blocked", "blocked, blacklisted, banned, terminated, 黑名单, 拉黑, 禁用, 淘汰, 不合格"),
)
_WITHDRAWN = _keywords(
    (False, "valid, active, current, approved, expiring, 有效, 正常, 即将到期"),
    (True, "revoked, suspended, withdrawn, invalid, expired, 吊销, 撤销, 注销, 暂停, 失效, 过期"),
    (True, "已吊销, 已撤销, 已注销, 已失效, 已过期"),
)
_DECISIONS = _keywords(
    ("approved", "approved, approve, accepted, yes, 通过, 已通过, 审批通过, 同意, 批准, 已批准"),
    ("rejected", "rejected, reject, denied, declined, no, 驳回, 已驳回, 拒绝, 已拒绝, 不同意"),
    ("rejected", "cancelled, canceled, withdrawn, 不通过, 未通过, 已撤销, 已撤回"),
    ("pending", "pending, submitted, in review, waiting, open, 待审批, 审批中, 待审核, 审核中"),
)
_MAJOR = _keywords(
    (True, "major, material, serious, severe, critical, high, 重大, 严重, 高"),
    (False, "minor, low, medium, moderate, 轻微, 一般, 低, 中"),
)

SUPPLIERS = (
    _column(
        "name", f"{_NAME}, name, company name, company, 名称, 公司名称, 企业名称", required=True
    ),
    _column("id", f"{_CODE}, code, id, 编码, 编号"),
    _column("alias", "alias, other name, english name, short name, 英文名称, 简称, 别名"),
    _column("country", "country, country code, 国家, 国家/地区"),
    _column("category", "category, commodity, 类别, 品类, 供应商类别"),
    _column("status", "supplier status, vendor status, status, 合作状态, 状态", _STATUSES),
    _column("bank_account", "bank account, bank account number, iban, 银行账号, 银行账户, 账号"),
)
QUALIFICATIONS = (
    _column(
        "name",
        "qualification, certificate, certification, certificate name, certificate type, licence, "
        "license, type, 资质名称, 证书名称, 资质类型, 资质, 证书",
        required=True,
    ),
    _column("number", "certificate number, certificate no, number, 证书编号, 资质编号"),
    _column("issued", "issue date, issued on, valid from, 发证日期, 颁发日期, 生效日期", "date"),
    _column(
        "expires",
        "expiry date, expiration date, expiry, expires on, valid until, valid to, "
        "有效期至, 到期日期, 到期日, 截止日期, 失效日期, 有效期",
        "date",
    ),
    _column("status", "status, 证书状态, 状态", _WITHDRAWN, stored_as="withdrawn"),
)
DELIVERIES = (
    _column(
        "reference",
        "po number, po no, po #, po / so #, po, purchase order, order number, order no, order id, "
        "order, delivery number, delivery no, 采购订单号, 采购单号, 订单号, 订单编号, "
        "送货单号, 单号",
    ),
    _column(
        "due",
        "promised date, promised delivery date, scheduled delivery date, due date, scheduled date, "
        "planned delivery date, expected delivery date, expected date, promised, 承诺交期, "
        "约定交货日期, 计划交货日期, 要求交货日期, 应交日期, 计划到货日期, 预计到货日期, 交期",
        "date",
        required=True,
    ),
    _column(
        "delivered",
        "actual delivery date, delivered date, delivered to client date, delivered on, "
        "received date, receipt date, goods receipt date, received, delivered, delivery date, "
        "实际交货日期, 实际到货日期, 实际交期, 到货日期, 收货日期, 入库日期",
        "date",
        required=True,
    ),
    _column(
        "amount",
        "amount, line item value, line amount, line total, net value, order value, total amount, "
        "value, total, 金额, 订单金额, 采购金额, 价税合计, 含税金额, 总金额",
        "money",
    ),
    *_CURRENCY,
    _column(
        "status",
        "document status, line status, order status, delivery status, po status, "
        "单据状态, 订单状态, 状态",
        "hint",
    ),
    _CANCELLED,
)
INVOICES = (
    _column(
        "number",
        f"{_INVOICE}, bill number, document number, document no, 单据编号, invoice num, "
        "vendor invoice no, vendor invoice number, supplier invoice no, supplier invoice number, "
        "bill no, doc no, number, num, journal entry, belnr, belegnummer, rechnungsnummer, 单据号, "
        f"{_DIGITAL_NUMBER}",
    ),
    _column("contract", _CONTRACT),
    _column(
        "amount",
        "invoice amount, gross amount, amount including vat, amount incl vat, "
        "amount in transaction currency, total amount, amount, "
        "invoice total, total, gross, 价税合计, 发票金额, 含税金额, 应付金额, 金额, "
        "document amount, amount in document currency, amount in doc curr, amount in dc, wrbtr, "
        "betrag, 原币金额, amount in local currency, amount in local cur, amt in loc cur, "
        f"amount in lc, dmbtr, betrag in hauswährung, 本位币金额, 本币金额, {_CREDIT}",
        "money",
        required=True,
    ),
    *_CURRENCY,
    _column("debit", "debit amount, debit, dr, soll, 借方金额, 借方发生额, 借方", "money"),
    _column("credit", _CREDIT, "money"),
    _column(
        "side",
        "debit/credit ind, debit/credit indicator, debit/credit, credit/debit, d/c, d/c ind, "
        "d/c indicator, dr/cr, cr/dr, s/h, soll/haben, soll/haben-kennzeichen, shkzg, "
        "借贷标识, 借贷标志, 借/贷, 借贷方向, 方向",
        "hint",
    ),
    _column("line_amount", "line total, line net amount", "hint"),
    _column("text", "description, memo, narrative, particulars, buchungstext, 摘要", "hint"),
    _column(
        "status",
        "invoice status, document status, line status, validation status, approval status, "
        "发票状态, 单据状态, 审批状态, 审核状态, 状态",
        "hint",
        gathers=True,
    ),
    _CANCELLED,
    _column("cancelled_on", "cancelled date, canceled date, void date, 作废日期", "date"),
    _column("payment_status", "paid status, 付款状态, 支付状态, 结算状态", "hint"),
    _column(
        "outstanding",
        "remaining amount, amount remaining, open amount, open balance, outstanding amount, "
        "balance due, unpaid amount, invoice amount due, 未付金额, 未付款金额, 未结金额",
        "hint",
    ),
    _column("digital_number", _DIGITAL_NUMBER, "hint"),
    _column(
        "issued",
        "invoice date, issue date, bill date, document date, issued, date, "
        "开票日期, 发票日期, 日期, doc date, belegdatum, rechnungsdatum, 单据日期, 业务日期, "
        "journal entry date, posting date",
        "date",
    ),
    _column(
        "due",
        "due date, payment due date, net due date, net due dt, nettofälligkeit, "
        "到期日, 到期日期, 付款到期日, 应付日期, 付款期限",
        "date",
    ),
    _column(
        "paid",
        "paid date, payment date, date paid, paid on, settled date, clearing date, "
        "ausgleichsdatum, 实际付款日期, 付款日期, 支付日期, 实付日期, 结清日期",
        "date",
    ),
    _column(
        "type",
        "document type, invoice type, transaction type, doc type, type, blart, belegart, "
        "单据类型, 发票类型, 类型, journal entry type, typ, posting key, bschl",
    ),
)
CONTRACTS = (
    _column("number", f"{_CONTRACT}, agreement number", required=True),
    _column("title", "title, contract name, contract title, subject, description, 合同名称, 标的"),
    _column(
        "start",
        "start date, effective date, valid from, 开始日期, 生效日期, 起始日期",
        "date",
        stored_as="starts",
    ),
    _column(
        "end",
        "end date, expiry date, expiration date, valid to, 结束日期, 到期日期, 终止日期, 到期日",
        "date",
        stored_as="ends",
    ),
    _column(
        "amount",
        "contract value, contract amount, total value, value, amount, "
        "合同金额, 合同总额, 合同总价, 金额",
        "money",
    ),
    *_CURRENCY,
    _column("terms", "terms, key terms, payment terms, 主要条款, 付款条件, 条款"),
    _column("breach_count", "breach count, breaches, 违约次数", "count"),
)
BREACHES = (
    _column("contract", _CONTRACT),
    _column("date", "breach date, date, 违约日期, 发生日期, 日期", "date", required=True),
    _column("description", "description, breach, details, 违约事项, 违约内容, 描述, 说明"),
    _column("severity", "severity, level, 严重程度, 程度, 等级", _MAJOR, stored_as="major"),
)
APPROVALS = (
    _column(
        "reference",
        f"reference, document number, document, {_INVOICE}, {_CONTRACT}, 单据编号, 关联单据, 单号",
        required=True,
    ),
    _column(
        "decision",
        "decision, approval status, result, status, 审批结果, 审批状态, 结果, 状态",
        _DECISIONS,
        required=True,
    ),
    _column("date", "approval date, decision date, approved on, 审批日期, 审批时间, 日期", "date"),
    _column("approver", "approver, approved by, 审批人, 审核人"),
    _column(
        "amount",
        "approved amount, amount approved, 审批金额, 批准金额, 核准金额, amount, 金额, "
        "payment amount, requested amount, invoice amount, 付款金额, 申请金额, 发票金额",
        "money",
    ),
    *_CURRENCY,
    _column("comment", "comment, comments, note, notes, 审批意见, 备注"),
)
