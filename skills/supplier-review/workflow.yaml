domain: purchasing
inputs:
  supplier: {type: string, title: Supplier (供应商), description: Its name or id., minLength: 1, examples: [SUP-001]}
  since: {type: [string, "null"], format: date, default: null, description: The first day to look at.}
  until: {type: [string, "null"], format: date, default: null, description: The last day to look at.}
entities: {supplier: name}
keywords: [supplier review, keep working, 供应商评审, 继续合作]
examples:
  - Can we keep working with {supplier}?
  - Review the supplier {supplier}
  - How risky is {supplier} as a vendor?
  - Assess how {supplier} has performed since {since}
  - 还能和{supplier}继续合作吗？
  - 评审供应商{supplier}
  - "{supplier}这家供应商的风险高不高？"
cues:
  - >-
    {supplier}
    + review|assess|assessment|evaluate|evaluation|appraise|appraisal|rating|score|scorecard
    |audit|health|risk|risky|safe|reliable|reliability|unreliable|dependable|trust|trustworthy
    |rely|count on|red flags|warning signs|worry|concern|track record|perform|performance|good standing
    |is doing|are doing|doing lately|been doing|holding up|any good|good supplier|good vendor|good partner|problem
    |issue|trouble|due diligence|verdict|check up|checkup|check on|look into|rundown|lowdown
    |exposure
  - >-
    {supplier}
    + keep|continue|carry on|go on|still|stay|stick|retain|more|another|again|stop
    + work|buy|order|purchase|source|use|business|deal|trade|partner|relationship|cooperate
    |supplier|vendor|with
  - >-
    {supplier}
    + should|whether|time to|worth
    + keep|retain|drop|replace|ditch|suspend|switch|cut ties|part ways|move away|renew
  - >-
    {supplier}
    + how is|how are|how has|how have|how good
    + doing|going|been|supplier|vendor
  - >-
    {supplier}
    + 评审|评估|评价|评级|考核|考评|复评|复审|审查|审核|打分|体检|风险|风控|靠谱|可靠|靠得住
    |靠不住|可信|信得过|信任|信誉|信用|放心|稳不稳|稳定|安全|表现|绩效|履约|隐患|问题|怎么样|咋样
    |行不行|好不好|状况|尽调|尽职调查
  - >-
    {supplier}
    + 继续|还能|还要|还该|还可以|还值得|还从|还跟|还和|还敢|接着|要不要|该不该|是否|能不能
    |值不值得|长期
    + 合作|采购|下单|订货|进货|供货|拿货|生意|用|买|换掉|更换|淘汰|停掉|停止|保留|留着|下去

deadline: 60
steps:
  # Accept its id, its whole name, or words unique to one name. Ask about a similar name.
  - id: found
    tool: suppliers__find_supplier
    arguments: {name: '${{ inputs.supplier.replace("有限公司", "").replace("公司", "") }}', limit: 5}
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
  - id: risk
    tool: suppliers__query_supplier_risk
    arguments:
      supplier_id: ${{ steps.found.matches[0].id }}
      start_date: ${{ inputs.since }}
      end_date: ${{ inputs.until }}
      language: ${{ language }}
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
  - en: |
      Supplier review: ${{ supplier.name }} (${{ supplier.id }}, ${{ supplier.status.replace("_", " ") }})${{
        inputs.since == null ? "" : ", from " + inputs.since }}
      ${{ steps.risk.summary }}
    zh: |
      供应商评审：${{ supplier.name }}（${{ supplier.id }}，${{
        {"active": "合作中", "on_hold": "已暂停", "blocked": "已禁用"}[supplier.status] }}）${{
        inputs.since == null ? "" : "，自 " + inputs.since + " 起" }}
      ${{ steps.risk.summary }}
  - each: >-
      steps.risk.evidence.filter(e, e.level == "high") + steps.risk.evidence.filter(e, e.level == "medium")
    heading: {en: "Risks:", zh: 风险：}
    text: |-
      - [${{ levels[item.level] }}] ${{ types[item.type] }}${{ language == "zh" ? "：" : ": " }}${{ item.summary }}
        ${{ item.rule }}${{ size(item.sources) == 0 ? "" : "\n" + item.sources.map(s,
          (s.reference == null ? "" : s.reference + " ")
          + (s.file == null ? "" : "(" + s.file + (s.line == null ? "" : ":" + string(s.line)) + ")")).join(", ") }}
  - each: steps.risk.evidence.filter(e, e.level == "low")
    heading: {en: "Low risk:", zh: 低风险：}
    text: |-
      - ${{ types[item.type] }}${{ language == "zh" ? "：" : ": " }}${{ item.summary }}${{ size(item.sources) == 0 || item.sources[0].file == null
          ? "" : " (" + item.sources[0].file + ")" }}
  - each: steps.risk.evidence.filter(e, e.type in steps.risk.missing)
    heading:
      en: "Could not be checked in full, which does not mean safe:"
      zh: 记录不全，未能核查（不代表没有风险）：
    text: |-
      - ${{ types[item.type] }}${{ language == "zh" ? "：" : ": " }}${{ item.summary }}
  - when: steps.policy.confident
    each: steps.policy.hits
    heading: {en: "What the policy says:", zh: 制度规定：}
    text: |2
        ${{ item.document }}${{ item.location == "" ? "" : ", " + item.location }}

          ${{ item.text.split("\n\n").filter(p, !item.location.contains(p)).join("\n\n") }}
    otherwise: {en: "  No policy on this was found.", zh: "  没有找到相关制度。"}
