title: {en: a supplier review, zh: 供应商评审}
domain: purchasing
inputs:
  supplier: {type: string, title: Supplier (供应商), description: Its name or id., minLength: 1, examples: [SUP-001]}
  since: {type: [string, "null"], title: First day (起始日期), format: date, default: null}
  until: {type: [string, "null"], title: Last day (截止日期), format: date, default: null}
entities: {supplier: name}
nouns: {supplier: [vendor, company, firm, contractor, manufacturer, 供货商, 供方, 厂商, 厂家, 合作方, 服务商]}
lookups:
  supplier: {tool: suppliers__find_mentions, kinds: [supplier]}
default_for: [supplier]
# It shows every risk, so it runs if the check for new suppliers fits as well.
precedence: 3
keywords: [review, keep working, 供应商评审, 评审, 继续合作]
examples:
  - Can we keep working with {supplier}?
  - Review {supplier}
  - Review the supplier {supplier}
  - Tell me about {supplier}
  - What do we know about {supplier}?
  - How risky is {supplier} as a vendor?
  - Assess how {supplier} has performed since {since}
  - Is {supplier} a reliable, safe partner that we can trust?
  - Should we continue to buy from {supplier}, or drop them?
  - Should {supplier} stay on as our supplier?
  - Is it worth renewing with {supplier} for another year?
  - Are there any red flags, problems or issues with {supplier}?
  - Are the deliveries of {supplier} often late or delayed?
  - What is the track record and delivery performance of {supplier}?
  - How is {supplier} doing lately?
  - Is {supplier} any good?
  - Give me a scorecard or an overview of {supplier}
  - Should I worry about placing more orders with {supplier}?
  - 还能和{supplier}继续合作吗？
  - 评审供应商{supplier}
  - "{supplier}这家供应商的风险高不高？"
  - "{supplier}可靠吗？信得过吗？"
  - "{supplier}的履约表现怎么样？"
  - "{supplier}交货准时吗？经常延误吗？"
  - 明年要不要跟{supplier}续约，还是换掉？
  - 还可以放心从{supplier}采购下单吗？
  - "{supplier}有什么问题或隐患？"
  - 给{supplier}做个考核评价
cues:
  - >-
    {supplier} + review|assess|evaluate|risk|risky|reliable|trust|concern|worry|red flag|perform|performance|track record
    |doing|deliver|delivery|late|on time|keep|continue|remain|stay|stick|renew|still|problem|issue
  - "{supplier} + 评审|评估|评价|考核|风险|靠谱|可靠|表现|履约|怎么样|咋样|如何|继续|合作|续约|续签|交货|交付|准时|延误|问题"
# The records have none of these.
unless:
  - phone|address|email|contact|website|price|bank account|电话|地址|邮箱|联系人|联系方式|价格|账号|拉黑

deadline: 60
steps:
  - id: found
    tool: suppliers__find_supplier
    arguments: {name: "${{ inputs.supplier }}", limit: 5}
  # A company that is not on file may be on a watchlist.
  - id: unknown
    tool: suppliers__screen_name
    when: steps.found.meant == null
    arguments: {name: "${{ inputs.supplier }}", language: "${{ language }}"}
    check: "false"
    otherwise:
      en: >-
        No supplier on file is called ${{ inputs.supplier }}.${{ steps.found.total == 0 ? ""
          : " The nearest on file: " + steps.found.matches.map(s, s.name + " (" + s.id + ")").join(", ") + "." }}${{
          steps.unknown.status == "match" ? " Warning: " + steps.unknown.summary : "" }}
        Which supplier do you mean? Give its name or id.
      zh: >-
        没有名为“${{ inputs.supplier }}”的供应商。${{ steps.found.total == 0 ? ""
          : "最接近的有：" + steps.found.matches.map(s, s.name + "（" + s.id + "）").join("、") + "。" }}${{
          steps.unknown.status == "match" ? "注意：" + steps.unknown.summary : "" }}您指的是哪一家？请给出名称或编号。
  - id: risk
    tool: suppliers__query_supplier_risk
    needs: unknown
    arguments:
      supplier_id: ${{ steps.found.meant.id }}
      start_date: ${{ inputs.since }}
      end_date: ${{ inputs.until }}
      history: true
      language: ${{ language }}
  # A period with few records must not hide a risk.
  - id: overall
    tool: suppliers__query_supplier_risk
    needs: unknown
    when: inputs.since != null || inputs.until != null
    arguments: {supplier_id: "${{ steps.found.meant.id }}", language: "${{ language }}"}
  - id: policy
    tool: knowledge__search_knowledge
    arguments:
      query: '${{ language == "zh" ? "供应商评审 是否继续合作" : "Whether we keep working with a supplier, by risk" }}'
      limit: 1
    optional: true

report:
  - let:
      supplier: steps.risk.supplier
      levels: >-
        language == "zh" ? {"high": "高", "medium": "中", "low": "低", "unknown": "未知"}
        : {"high": "HIGH", "medium": "MEDIUM", "low": "low", "unknown": "unknown"}
      types: >-
        language == "zh"
        ? {"qualification": "资质", "delivery": "交付", "blacklist": "黑名单",
           "overdue_payment": "逾期付款", "contract_breach": "违约", "spend_change": "采购额变化"}
        : {"qualification": "Qualifications", "delivery": "Deliveries", "blacklist": "Watchlists",
           "overdue_payment": "Overdue payments", "contract_breach": "Breaches", "spend_change": "Spend"}
  - history: steps.risk.history
  - verdict: >-
      steps.risk.risk_level == "high" ? "bad"
      : steps.risk.risk_level != "low" || has(steps.overall) && steps.overall.risk_level != "low" ? "warning" : "good"
    text:
      en: |

        ${{ supplier.name }} (${{ [supplier.alias, supplier.id, supplier.status.replace("_", " ")].filter(x, x != null) }})
        ${{ steps.risk.summary }}
      zh: |

        ${{ supplier.name }}（${{ [supplier.alias, supplier.id].filter(x, x != null).join("，") }}，${{
          {"active": "合作中", "on_hold": "已暂停", "blocked": "已禁用"}[supplier.status] }}）
        ${{ steps.risk.summary }}
  - text: >-
      ${{ language == "zh" ? "不限期间时：" : "Over all records: " }}${{ steps.overall.summary }}
      ${{ steps.overall.evidence.filter(e, e.type == "delivery").map(e, e.summary) }}
  - each: >-
      steps.risk.evidence.filter(e, e.level == "high") + steps.risk.evidence.filter(e, e.level == "medium")
    heading: {en: "Risks:", zh: 风险：}
    cites:
      each: item.sources.filter(s, s.file != null)
      title: '${{ source.file }}${{ source.line == null ? "" : ":" + string(source.line) }}'
      uri: '${{ source.file }}${{ source.line == null ? "" : "#line=" + string(source.line) }}'
    text: |-
      - [${{ levels[item.level] }}] ${{ types[item.type] }}${{ language == "zh" ? "：" : ": " }}${{ item.summary }}
        ${{ item.rule }}${{ size(item.sources) == 0 ? "" : "\n" + item.sources.map(s,
          (s.reference == null ? "" : s.reference + " ")
          + (s.file == null ? "" : "(" + s.file + (s.line == null ? "" : ":" + string(s.line)) + ")")).join(", ") }}
  - each: steps.risk.evidence.filter(e, e.level == "low")
    heading: {en: "Low risk:", zh: 低风险：}
    cites:
      each: "size(item.sources) == 0 || item.sources[0].file == null ? [] : [item.sources[0].file]"
      title: ${{ source }}
      uri: ${{ source }}
    text: |-
      - ${{ types[item.type] }}${{ language == "zh" ? "：" : ": " }}${{ item.summary }}${{ size(item.sources) == 0 || item.sources[0].file == null
          ? "" : " (" + item.sources[0].file + ")" }}
  - each: steps.risk.evidence.filter(e, e.type in steps.risk.missing)
    heading:
      en: "Could not be checked in full, which does not mean safe:"
      zh: 记录不全，未能核查（不代表没有风险）：
    text: |-
      - ${{ types[item.type] }}${{ language == "zh" ? "：" : ": " }}${{ item.summary }}
  - each: steps.policy.hits.filter(h, h.match == "strong")
    heading: {en: "What the policy says:", zh: 制度规定：}
    cites: {title: '${{ [item.document, item.location].filter(x, x != "").join(", ") }}', uri: "${{ item.uri }}"}
    text: |-
      ${{ [item.document, item.location].filter(x, x != "") }}
      > ${{ item.quote.replace("\n", "\n> ") }}
  - when: steps.risk.sample
    text: {en: "\nThis includes the made-up sample.", zh: "\n其中包含虚构的示例数据。"}
