title: {en: a check for payment anomalies, zh: 付款异常排查}
domain: purchasing
inputs:
  supplier: {type: string, title: Supplier (供应商), description: Its name or id., default: "", examples: [SUP-001]}
  contract: {type: string, title: Contract (合同), description: Its number., default: "", examples: [CT-2025-014]}
  invoice: {type: string, title: Invoice (发票), description: Its number., default: "", examples: [INV-8812]}
  since: {type: [string, "null"], title: First day (起始日期), format: date, default: null}
  until: {type: [string, "null"], title: Last day (截止日期), format: date, default: null}
entities: {supplier: name, contract: key, invoice: key}
lookups:
  invoice: {tool: suppliers__find_mentions, kinds: [invoice]}
default_for: [invoice]
keywords: [payment, invoice, paid, pay, bill, 付款, 发票, 支付, 货款, 账单, 打款, 付了, 多付]
examples:
  - Are there any payment anomalies?
  - Check the payments to {supplier} for anomalies
  - Was invoice {invoice} paid twice?
  - Has {invoice} been paid?
  - Did we pay anyone twice?
  - Did we overpay {supplier}?
  - Were we overcharged or double billed?
  - Find duplicate or unapproved payments under contract {contract}
  - Which invoices look wrong since {since}?
  - Is anything odd, fishy or suspicious in our bills?
  - Has any money been paid without approval?
  - Scan accounts payable for irregularities
  - 有没有异常付款？
  - 排查{supplier}的付款异常
  - 发票{invoice}是不是重复支付了？
  - 合同{contract}下的付款有异常吗？
  - 给{supplier}的货款是不是多付了钱？
  - 哪些打款可疑、对不上，或者没审批？
  - 核对{supplier}的账单有没有问题
cues:
  - >-
    {invoice}|payment|pay|paid|invoice|bill|payable
    + anomaly|irregularity|unusual|odd|fishy|suspicious|wrong|duplicate|double|twice|unapproved|without approval|audit|add up
  - overpay|overpaid|overpayment|overcharged|多付|付重|错付
  - "{invoice}|付款|支付|发票|账单|货款|打款|笔款|的款 + 异常|可疑|不对|问题|重复|两次|没审批|未审批|排查|核对|对不上"
unless: [paid late|pay late|settled late|晚付|付晚|迟付]

deadline: 60
steps:
  - id: found
    tool: suppliers__find_supplier
    arguments: {name: "${{ inputs.supplier }}", limit: 5}
    when: inputs.supplier != ""
    check: steps.found.meant != null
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
      supplier_id: '${{ has(steps.found) ? steps.found.meant.id : "" }}'
      contract: ${{ inputs.contract }}
      invoice: ${{ inputs.invoice }}
      anomalies_only: ${{ inputs.invoice == "" }}
      start_date: ${{ inputs.since }}
      as_of: ${{ inputs.until }}
      language: ${{ language }}
      limit: 25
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
  - when: inputs.invoice == ""
    text: ${{ steps.ledger.summary }}
    verdict: 'steps.ledger.flagged > 0 ? "warning" : "neutral"'
  - each: steps.ledger.payments
    heading: {en: "Invoices:", zh: 发票：}
    cites: {title: "${{ item.file }}:${{ item.line }}", uri: "${{ item.file }}#line=${{ item.line }}"}
    text: |-
      - ${{ item.invoice }}  ${{ item.supplier }}  ${{ item.amount }} ${{ item.currency }}${{ item.paid == null ? ""
          : (language == "zh" ? "，付款于 " : ", paid ") + item.paid }} (${{ item.file }}:${{ item.line }})
        ${{ size(item.anomalies) > 0 ? item.anomalies.map(a, "[" + levels[a.level] + "] " + a.summary).join("\n")
          : language == "zh" ? "未发现异常。" : "No anomaly." }}
    otherwise:
      en: >-
        - ${{ inputs.invoice != "" ? "No invoice on file has that number."
          : steps.ledger.count == 0 ? "None on file, so nothing was checked." : "None has an anomaly." }}
      zh: >-
        - ${{ inputs.invoice != "" ? "没有这个编号的发票。"
          : steps.ledger.count == 0 ? "没有发票记录，未作核查。" : "未发现异常。" }}
  - when: steps.ledger.next_cursor != null
    text:
      en: Only the first 25 are shown. Name a supplier, a contract or a period for the others.
      zh: 只列出前 25 张。请指定供应商、合同或时间段查看其余部分。
  - each: steps.ledger.unchecked
    heading: {en: "Could not be checked, for lack of records:", zh: 缺少记录，未能核查：}
    text: "- ${{ checks[item] }}"
  - each: steps.policy.hits.filter(h, h.match == "strong")
    heading: {en: "What the policy says:", zh: 制度规定：}
    cites: {title: '${{ [item.document, item.location].filter(x, x != "").join(", ") }}', uri: "${{ item.uri }}"}
    text: |-
      ${{ [item.document, item.location].filter(x, x != "") }}
      > ${{ item.quote.replace("\n", "\n> ") }}
  - when: steps.ledger.sample
    text: {en: "\nThis includes the made-up sample.", zh: "\n其中包含虚构的示例数据。"}
