title: {en: a contract audit, zh: 合同风险审查}
domain: purchasing
inputs:
  contract: {type: string, title: Contract (合同), description: Its number., default: "", examples: [CT-2025-014]}
  supplier: {type: string, title: Supplier (供应商), description: In place of the number., default: "", examples: [SUP-001]}
entities: {contract: key, supplier: name}
nouns: {contract: [agreement, 协议, 合约]}
lookups:
  contract: {tool: suppliers__find_mentions, kinds: [contract]}
default_for: [contract]
needs_one_of: [contract, supplier]
keywords: [contract, agreement, 合同, 协议, 合约]
examples:
  - Audit contract {contract}
  - Review the {supplier} contract
  - What are the risks in agreement {contract}?
  - Is anything wrong with our contract with {supplier}?
  - Has {contract} been breached or overspent?
  - Are we over budget on {contract}?
  - Does contract {contract} have any problems or issues?
  - When does the contract with {supplier} expire?
  - What are the terms and the value of {contract}?
  - 审查合同{contract}的风险
  - "{contract}这份协议有没有问题？"
  - 审计我们和{supplier}的合同
  - "{contract}的金额超支了吗？有违约吗？"
  - "{supplier}的合同什么时候到期？执行情况正常吗？"
cues:
  - >-
    {contract}|contract|agreement + risk|risky|audit|review|check|go over|problem|issue|wrong|breach|violate|compliance
    |overspent|over budget|expire|terms|shape
  - "{contract}|合同|协议|合约 + 风险|审|查|问题|隐患|违约|合规|超|到期|执行|条款|把关|注意"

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
  - id: audit
    tool: suppliers__get_contract
    arguments:
      number: ${{ inputs.contract }}
      supplier_id: '${{ has(steps.found) ? steps.found.meant.id : "" }}'
      language: ${{ language }}
  - id: policy
    tool: knowledge__search_knowledge
    arguments:
      query: '${{ language == "zh" ? "合同风险 须经法务审查的条款" : "Contract terms that need legal review" }}'
      limit: 1
    optional: true

report:
  - let:
      c: steps.audit
      levels: >-
        language == "zh" ? {"high": "高", "medium": "中", "low": "低", "unknown": "未知"}
        : {"high": "HIGH", "medium": "MEDIUM", "low": "low", "unknown": "unknown"}
      checks: >-
        language == "zh"
        ? {"duplicate": "重复付款", "overdue": "逾期", "above_contract": "超出合同金额",
           "outside_contract_dates": "超出合同期限", "no_approval": "未经审批"}
        : {"duplicate": "duplicates", "overdue": "overdue invoices", "above_contract": "contract values",
           "outside_contract_dates": "contract dates", "no_approval": "approvals"}
      ending: >-
        c.status == "active" && c.end != null
        && timestamp(c.end + "T00:00:00Z") - timestamp(c.as_of + "T00:00:00Z") <= duration("2160h")
      risks: >-
        c.anomalies.map(a, [a.level, a.summary])
        + c.breaches.map(b, [b.major ? "high" : "medium",
            (language == "zh" ? "违约，" + b.occurred + "：" : "Breach on " + b.occurred + ": ")
            + (b.description == null ? "" : b.description)])
        + (c.approved == false
            ? [["high", language == "zh" ? "合同没有获批的记录。" : "No approval of the contract is on record."]] : [])
        + (c.status == "ended"
            ? [["medium", language == "zh" ? "合同已于 " + c.end + " 到期。" : "It ended on " + c.end + "."]] : [])
        + (ending
            ? [["medium", language == "zh" ? "合同将在 90 天内到期。" : "It ends within 90 days."]] : [])
  - verdict: >-
      risks.exists(r, r[0] == "high") ? "bad" : size(risks) > 0 ? "warning" : "neutral"
    text:
      en: |

        ${{ c.number }}${{ c.title == null ? "" : ", " + c.title }}, with ${{ c.supplier.name }} (${{ c.supplier.id }})
        ${{ c.summary }}
      zh: |

        ${{ c.number }} ${{ c.title }}，供应商 ${{ c.supplier.name }}（${{ c.supplier.id }}）
        ${{ c.summary }}
  - each: risks.filter(r, r[0] == "high") + risks.filter(r, r[0] != "high")
    heading: {en: "Risks:", zh: 风险：}
    text: "- [${{ levels[item[0]] }}] ${{ item[1] }}"
    otherwise: {en: "- None in the records.", zh: "- 记录中未发现风险。"}
  - heading: {en: "On file:", zh: 档案记录：}
    text:
      en: |
        - From ${{ c.start == null ? "an unknown date" : c.start }}, ${{ c.end == null ? "with no end date" : "to " + c.end }}. Invoices: ${{ c.invoice_count }}.
        - Terms: ${{ c.terms == null ? "none on file." : c.terms }}
      zh: |
        - 期限：${{ c.start == null ? "不详" : c.start }} 至 ${{ c.end == null ? "未约定" : c.end }}。发票 ${{ c.invoice_count }} 张。
        - 条款：${{ c.terms == null ? "未记录。" : c.terms }}
  - each: c.approvals
    text:
      en: >-
        - Decision: ${{ item.decision }} (${{ [item.approver, item.decided].filter(x, x != null) }})${{
        has(item.asked_by) && item.asked_by != null && item.asked_by != item.approver ? ", asked by " + item.asked_by : "" }}
      zh: >-
        - 审批：${{ {"approved": "通过", "rejected": "驳回", "pending": "待审"}[item.decision]
        }}（${{ [item.approver, item.decided].filter(x, x != null) }}）${{
        has(item.asked_by) && item.asked_by != null && item.asked_by != item.approver ? "，申请人：" + item.asked_by : "" }}
  - each: >-
      [language == "zh" ? "签署的合同原文" : "the signed document itself"]
      + c.unchecked.map(u, checks[u])
      + (c.breach_count == null ? [language == "zh" ? "违约记录" : "breaches"] : [])
      + (c.approved == null ? [language == "zh" ? "合同的审批" : "the contract's approval"] : [])
    heading: {en: "Not in the records, so not checked:", zh: 记录中没有，未能核查：}
    text: "- ${{ item }}"
  - each: steps.policy.hits.filter(h, h.match == "strong")
    heading: {en: "Compare its terms with the policy:", zh: 请对照制度核对条款：}
    cites: {title: '${{ [item.document, item.location].filter(x, x != "").join(", ") }}', uri: "${{ item.uri }}"}
    text: |-
      ${{ [item.document, item.location].filter(x, x != "") }}
      > ${{ item.quote.replace("\n", "\n> ") }}
  - when: steps.audit.sample
    text: {en: "\nThis includes the made-up sample.", zh: "\n其中包含虚构的示例数据。"}
