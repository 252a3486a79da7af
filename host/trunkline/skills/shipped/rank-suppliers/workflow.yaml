title: {en: rank suppliers, zh: 供应商排名}
domain: purchasing
inputs:
  sort: {type: string, title: By (依据), enum: [name, risk, late, late_rate, spend, spend_change, overdue], default: name}
  order: {type: string, title: Order (顺序), enum: [usual, reverse], default: usual}
  level: {type: string, title: Risk level (风险等级), enum: ["", high, medium, low], default: ""}
  since: {type: [string, "null"], title: First day (起始日期), format: date, default: null}
  until: {type: [string, "null"], title: Last day (截止日期), format: date, default: null}
  limit: {type: integer, title: At most (最多), minimum: 1, maximum: 100, default: 10}
entities: {limit: count}
phrases:
  sort:
    risk: [risk, risky, riskiest, safest, worry, worried, worrying, concerning, problematic, red flag,
           风险, 危险, 不靠谱, 靠不住]
    late: [late deliveries, late, lateness, delay, delayed, behind schedule, miss deadline, missed deadline,
           延误次数, 延误, 延迟, 延期, 迟到, 迟交, 晚交, 晚到, 晚, 拖, 逾期交货, 交货逾期]
    late_rate: [share of late deliveries, late rate, late delivery rate, percentage of late, on time, punctual, punctuality,
                reliable, unreliable, delivery record, delivery performance,
                延误率, 准时率, 准时, 按时, 守时, 准交率, 交付表现]
    spend: [spend, spent, spending, biggest supplier, biggest vendor, largest supplier, largest vendor, by value,
            buy, bought, purchase, 采购额, 采购金额, 采购量, 花钱, 花的钱, 金额, 最大的供应商, 买得, 买的]
    spend_change: [change in spend, spend change, growth, grew, grown, increase, 采购额变化, 增长, 涨]
    overdue: [overdue invoices, overdue, owe, 逾期金额, 欠款, 拖欠]
  order:
    reverse: [best or smallest first, least, fewest, lowest, smallest, best, safest, most reliable, most punctual,
              most often on time, always on time, deliver on time, never late, rarely late, highest on time,
              最好或最少的在前, 最少, 最低, 最小, 最好, 最佳, 最准时, 最守时, 最靠谱, 最安全, 准时率最高]
    usual: [worst or largest first, least reliable, least punctual, least often on time, lowest on time,
            最差或最多的在前, 准时率最低, 最不准时]
  level:
    high: [high risk, 高风险]
    medium: [medium risk, 中风险, 中等风险]
    low: [low risk, 低风险]
keywords: [supplier, vendor, rank, 供应商, 供货商, 厂商, 厂家, 排名]
examples:
  - Which suppliers have the most late deliveries?
  - Rank our vendors by risk
  - List our suppliers
  - How many suppliers do we have?
  - Show the top {limit} suppliers by spend
  - Who are the {limit} worst vendors for delays?
  - Which suppliers have the highest risk level?
  - Who delivers late most often?
  - Who do we spend the most money with since {since}?
  - Which vendors keep missing delivery dates the most times?
  - Give me a league table or ranking of supplier performance, rates and track records
  - 哪些供应商交货延误最多？
  - 按风险给供应商排个名
  - 列出风险最高的{limit}家供货商
  - 采购额排名前{limit}的厂商是谁？
  - 谁家送货最常迟到？
  - 我们有多少家供应商？
  - 哪个厂家交付最差、最严重？
  - 供应商排行榜，按次数排序
cues:
  - supplier|vendor + {sort}|{level}|{order} + which|who|top|most|worst|rank|list|show|by|{order}|{limit}|{level}|riskiest|biggest|largest
  - supplier|vendor + rank|ranking|top|worst|riskiest
  - who + {sort} + most|worst|always|{order}
  - 供应商|供货商|厂商|厂家|哪家|几家|谁 + {sort}|{level} + 最|排|前|哪|{level}
  - 供应商|供货商|厂商|厂家 + 排名|排行|排序|最差

deadline: 60
steps:
  - id: ranked
    tool: suppliers__list_suppliers
    arguments:
      <<: &ranking
        sort: '${{ inputs.sort == "name" && (inputs.order == "reverse" || inputs.level != "") ? "risk" : inputs.sort }}'
        reverse: ${{ inputs.order == "reverse" }}
        risk_level: '${{ inputs.level == "" ? null : inputs.level }}'
        limit: ${{ inputs.limit }}
        language: ${{ language }}
      start_date: ${{ inputs.since }}
      end_date: ${{ inputs.until }}
  - id: overall
    tool: suppliers__list_suppliers
    when: steps.ranked.ranked == 0 && (inputs.since != null || inputs.until != null)
    arguments: *ranking

report:
  - when: has(steps.overall)
    text:
      en: No supplier can be ranked in that period, so this is over all records.
      zh: 该期间没有可排名的供应商，以下按全部记录排名。
  - let:
      ranking: "has(steps.overall) ? steps.overall : steps.ranked"
  - let:
      shown: ranking.suppliers.filter(s, s.ranked)
      by_name: inputs.sort == "name" && inputs.order == "usual" && inputs.level == ""
  - en: >-
      Suppliers: ${{ ranking.total }}${{ size(shown) < ranking.total ? ". The first " + string(size(shown)) + " are shown" : "" }}${{
      by_name ? ", by name. You can rank them by risk, late deliveries, spend or overdue invoices." : "." }}
    zh: >-
      供应商共 ${{ ranking.total }} 家${{ size(shown) < ranking.total ? "，以下是前 " + string(size(shown)) + " 家" : "" }}${{
      by_name ? "，按名称排列。也可以按风险、延误、采购额或逾期金额排名。" : "。" }}
  - each: shown
    table: [id, name, risk_level, summary]
    text: "- ${{ item.name }} (${{ item.id }}): ${{ item.summary }}"
  - when: ranking.note != null
    text: "\n${{ ranking.note }}"
  - when: ranking.sample
    text: {en: "\nThis includes the made-up sample.", zh: "\n其中包含虚构的示例数据。"}
