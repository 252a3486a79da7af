domain: purchasing
inputs:
  supplier: {type: string, title: Supplier (供应商), description: Its name or id., default: "", examples: [SUP-001]}
  contract: {type: string, title: Contract (合同), description: Its number., default: "", examples: [CT-2025-014]}
  invoice: {type: string, title: Invoice (发票), description: Its number., default: "", examples: [INV-8812]}
  since: {type: [string, "null"], format: date, default: null, description: The first day to look at.}
  until: {type: [string, "null"], format: date, default: null, description: The last day to look at.}
entities: {supplier: name, contract: key, invoice: key}
keywords: [payment, invoice, paid, pay, bill, 付款, 发票, 支付, 货款, 账单, 打款, 付了, 多付]
examples:
  - Are there any payment anomalies?
  - Check the payments to {supplier} for anomalies
  - Was invoice {invoice} paid twice?
  - Find duplicate or unapproved payments under contract {contract}
  - Which invoices look wrong since {since}?
  - 有没有异常付款？
  - 排查{supplier}的付款异常
  - 发票{invoice}是不是重复支付了？
  - 合同{contract}下的付款有异常吗？
cues:
  - >-
    {invoice}|payment|pay|paid|invoice|bill|money|payable|charge|payout|transaction|disbursement
    |remittance
    + anomaly|anomalous|abnormal|irregular|irregularity|unusual|odd|strange|weird|fishy|suspicious
    |suspect|dodgy|questionable|wrong|amiss|look off|looks off|anything off|something off|error
    |mistake|problem|issue|discrepancy|mismatch|outlier|fraud|fraudulent|flag|duplicate|double
    |twice|two times|more than once|repeat|overdue|past due|late|unpaid|unapproved|unauthorized
    |unauthorised|without approval|no approval|without sign off|never approved|not approved
    |too much|exceed|above|over the|audit|check|review|reconcile|investigate|verify|scan|examine
    |look into|go through|legit|in order|look right|add up|out of the ordinary|stand out|correct
    |clean|ok|okay|normal|risk
  - >-
    overpay|overpaid|overpayment|overbilled|overcharged|overinvoiced
  - >-
    {invoice}|付款|支付|付过|付了|付出|付的|付钱|给钱|发票|开票|账单|账款|货款|款项|打款|汇款|转账
    |应付|结算|笔款|的款|的钱|的账|流水
    + 异常|可疑|反常|奇怪|蹊跷|猫腻|不对|不正常|问题|毛病|差错|错误|出错|有误|重复|两次|两遍|两回
    |逾期|超期|拖欠|未审批|没审批|未经审批|没有审批|没批|未批|无审批|超额|超出|超过|超合同|违规
    |合规|风险|排查|核对|核查|审计|审查|检查|稽核|查一下|查查|正常|对不上
  - >-
    多付|付多了|重付|错付|付错|付重|超付|多打|多收

deadline: 60
steps:
  # Accept its id, its whole name, or words unique to one name. Ask about a similar name.
  - id: found
    tool: suppliers__find_supplier
    arguments: {name: '${{ inputs.supplier.replace("有限公司", "").replace("公司", "") }}', limit: 5}
    when: inputs.supplier != ""
    check: >-
      steps.found.total > 0 && [steps.found.matches[0]].all(s,
        [s.id, s.name, s.alias].exists(n, n != null && (n.lowerAscii() == inputs.supplier.lowerAscii()
          || steps.found.total == 1 && inputs.supplier.lowerAscii().replace("有限公司", "")
            .replace("公司", "").replace(",", " ").replace(".", " ").split(" ")
            .all(word, n.lowerAscii().contains(word)))))
    otherwise:
      en: >-
        ${{ steps.found.total == 0 ? "No supplier on file is called " + inputs.supplier + "."
          : "The nearest on file: " + steps.found.matches.map(s, s.name + " (" + s.id + ")").join(", ") + "." }}
        Which supplier do you mean? Give its name or id.
      zh: >-
        ${{ steps.found.total == 0 ? "没有名为“" + inputs.supplier + "”的供应商。"
          : "最接近的有：" + steps.found.matches.map(s, s.name + "（" + s.id + "）").join("、") + "。"
        }}您指的是哪一家？请给出名称或编号。
  - id: ledger
    tool: suppliers__list_payments
    arguments:
      supplier_id: '${{ has(steps.found) ? steps.found.matches[0].id : "" }}'
      contract: ${{ inputs.contract }}
      start_date: ${{ inputs.since }}
      as_of: ${{ inputs.until }}
      language: ${{ language }}
      limit: 100
  - id: policy
    tool: knowledge__search_knowledge
    arguments:
      query: '${{ language == "zh" ? "付款审批 付款前核对" : "Checks before payment of an invoice" }}'
      limit: 1
    optional: true

report:
  - let:
      levels: >-
        language == "zh" ? {"high": "高", "medium": "中", "low": "低", "unknown": "未知"}
        : {"high": "HIGH", "medium": "MEDIUM", "low": "low", "unknown": "unknown"}
      checks: >-
        language == "zh"
        ? {"duplicate": "重复付款", "overdue": "逾期", "above_contract": "超出合同金额",
           "outside_contract_dates": "超出合同期限", "no_approval": "未经审批"}
        : {"duplicate": "duplicates", "overdue": "overdue invoices", "above_contract": "contract values",
           "outside_contract_dates": "contract dates", "no_approval": "approvals"}
      number: inputs.invoice.lowerAscii().replace("-", "")
      chosen: >-
        steps.ledger.payments.filter(p, number == ""
          || p.invoice != null && p.invoice.lowerAscii().replace("-", "") == number)
      flagged: chosen.filter(p, size(p.anomalies) > 0)
      about: >-
        [has(steps.found) ? steps.found.matches[0].name + " (" + steps.found.matches[0].id + ")" : "",
         inputs.contract, inputs.invoice].filter(x, x != "")
  - en: >-
      Payment check: ${{ size(about) > 0 ? about : ["all suppliers"] }}${{
      inputs.since == null ? "" : ", from " + inputs.since }}
    zh: >-
      付款异常排查：${{ size(about) > 0 ? about : ["全部供应商"] }}${{
      inputs.since == null ? "" : "，自 " + inputs.since + " 起" }}
  - when: number == ""
    text: ${{ steps.ledger.summary }}
  - each: 'number == "" ? flagged : chosen'
    limit: 25
    heading: {en: "Invoices:", zh: 发票：}
    text: |-
      - ${{ item.invoice }}  ${{ item.supplier_id }}  ${{ item.amount }} ${{ item.currency }} (${{ item.file }}:${{ item.line }})
        ${{ size(item.anomalies) > 0 ? item.anomalies.map(a, "[" + levels[a.level] + "] " + a.summary).join("\n")
          : language == "zh" ? "未发现异常。" : "No anomaly." }}
    otherwise:
      en: >-
        - ${{ number == "" ? (steps.ledger.count == 0 ? "None on file, so nothing was checked." : "None has an anomaly.")
          : steps.ledger.next_cursor == null ? "No invoice on file has that number."
          : "Could not be checked: it is not among the first 100. Name its supplier too." }}
      zh: >-
        - ${{ number == "" ? (steps.ledger.count == 0 ? "没有发票记录，未作核查。" : "未发现异常。")
          : steps.ledger.next_cursor == null ? "没有这个编号的发票。"
          : "未能核查：不在前 100 张之内，请同时给出供应商。" }}
  - when: size(flagged) > 25
    text:
      en: Only the first 25 are shown. Name a supplier, a contract or a period for the others.
      zh: 只列出前 25 张。请指定供应商、合同或时间段查看其余部分。
  - each: steps.ledger.unchecked
    heading: {en: "Could not be checked, for lack of records:", zh: 缺少记录，未能核查：}
    text: "- ${{ checks[item] }}"
  - when: steps.policy.confident
    each: steps.policy.hits
    heading: {en: "What the policy says:", zh: 制度规定：}
    text: |2
        ${{ item.document }}${{ item.location == "" ? "" : ", " + item.location }}

          ${{ item.text.split("\n\n").filter(p, !item.location.contains(p)).join("\n\n") }}
    otherwise: {en: "  No policy on this was found.", zh: "  没有找到相关制度。"}
