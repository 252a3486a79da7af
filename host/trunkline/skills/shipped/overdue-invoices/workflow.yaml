title: {en: overdue invoices, zh: 逾期发票}
domain: purchasing
inputs:
  as_of: {type: [string, "null"], title: Day (截至日期), format: date, default: null}
  supplier: {type: string, title: Supplier (供应商), description: Its name or id., default: "", examples: [SUP-001]}
  over_days: {type: integer, title: More days than (超过天数), minimum: 0, maximum: 36000, default: 0}
entities: {as_of: end_date, supplier: name, over_days: count}
precedence: 1
keywords: [overdue, past due, arrears, invoice, bill, payable, 逾期, 超期, 拖欠, 发票, 账单, 账款, 欠款]
examples:
  - Which invoices were overdue on {as_of}?
  - Which bills are past due and have not been paid?
  - What is past due?
  - What is the total amount overdue to {supplier}?
  - How many invoices were unpaid after their due date at {as_of}?
  - List the late payments, and who they are owed to
  - How much money did we owe in arrears as of {as_of}?
  - Which suppliers have overdue invoices?
  - Show the payables that are more than {over_days} days late
  - What was the sum or value of the outstanding overdue balance?
  - "{as_of}有哪些发票逾期？"
  - 有哪些款欠着没按时付？
  - 逾期未付的发票和账款总金额是多少钱？
  - 我们拖欠{supplier}多少货款？
  - 有几笔账单到期了还没付款？
  - 列出逾期超过{over_days}天的应付款清单
  - 哪些供应商的欠款过了账期？合计多少？
cues:
  - overdue|past due|arrears|delinquent + invoice|bill|payment|payable|amount|total|how much|owe|balance|{as_of}|{supplier}|what|anything
  - invoice|bill|payment|payable + late|behind|missed|past|unpaid after|beyond + due|{as_of}|which|list|how many|any|show
  - 逾期|超期|拖欠 + 发票|账单|款|钱|金额|多少|{as_of}|{supplier}
  - 发票|账单|款 + 到期|过期|过了|超过|按时|欠 + 没按时|未按时|没付|未付|没还|未还|没结|未结|没有付|未支付|没支付
# An invoice that was paid late is no longer overdue.
unless: [delivery|deliver|shipment|ticket|交货|交付|送货|工单, paid late|pay late|settled late|晚付|付晚|迟付]

deadline: 60
steps:
  - id: found
    tool: suppliers__find_supplier
    when: inputs.supplier != ""
    arguments: {name: "${{ inputs.supplier }}", limit: 5}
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
  - id: overdue
    tool: suppliers__list_overdue
    arguments:
      as_of: ${{ inputs.as_of }}
      supplier_id: '${{ has(steps.found) ? steps.found.meant.id : "" }}'
      min_days: ${{ inputs.over_days + 1 }}
      language: ${{ language }}
      limit: 50

report:
  - ${{ steps.overdue.summary }}
  - each: steps.overdue.invoices
    table: [invoice, supplier, amount, currency, due, days_overdue, file, line]
    cites: {title: "${{ item.file }}:${{ item.line }}", uri: "${{ item.file }}#line=${{ item.line }}"}
    text:
      en: >-
        - ${{ item.invoice }}  ${{ item.supplier }}  ${{ item.amount }} ${{ item.currency }}, due ${{ item.due }},
        days late ${{ item.days_overdue }} (${{ item.file }}:${{ item.line }})
      zh: >-
        - ${{ item.invoice }}  ${{ item.supplier }}  ${{ item.amount }} ${{ item.currency }}，${{ item.due }} 到期，逾期
        ${{ item.days_overdue }} 天（${{ item.file }}:${{ item.line }}）
  - when: steps.overdue.next_cursor != null
    text:
      en: These are the 50 that are longest overdue. Name a supplier for the others.
      zh: 以上是逾期最久的 50 张。请指定供应商查看其余部分。
  - when: steps.overdue.sample
    text: {en: "\nThis includes the made-up sample.", zh: "\n其中包含虚构的示例数据。"}
