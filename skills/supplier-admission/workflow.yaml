domain: purchasing
inputs:
  supplier: {type: string, title: Supplier (供应商), description: Its full name or id., minLength: 1, examples: [SUP-001]}
entities: {supplier: name}
keywords: [admission, admit, onboard, new supplier, new vendor, prospective, 准入, 新供应商, 引入, 入库]
examples:
  - Can we admit {supplier} as a new supplier?
  - Run the admission checks on {supplier}
  - Is {supplier} fit to be onboarded as a vendor?
  - Screen {supplier} before our first order
  - "{supplier}能否通过供应商准入？"
  - 对新供应商{supplier}做准入审核
  - 我们想引入{supplier}，符合条件吗？
cues:
  - >-
    admit|admission|onboard|onboarding|on board|prequalify|pre-qualify|prequalification
    |pre-qualification|qualify|eligible|eligibility|vet|screen|sanction|watchlist|watch list
    |blacklist|denied party|ofac|kyc|background check|sign up|sign them up|bring on|bring in
    |take on|first order|first time|entry requirements
    + {supplier}|supplier|vendor
  - >-
    {supplier}
    + new|prospective|potential|candidate|proposed|approved|become|add|added|accept|register
    |set up|list
    + supplier|vendor|source|partner
  - >-
    {supplier}
    + start|begin|never|before we|cleared to
    + buy|bought|work|order|purchase|source|business|use|sign|engage
  - >-
    {supplier}
    + meet|pass|satisfy|clear
    + requirement|criteria|checks|standards|bar
  - >-
    {supplier}
    + 准入|引入|引进|入库|入围|入驻|纳入|导入|新供应商|新的供应商|新来的供应商|新厂家|候选|潜在
    |备选|合格供应商|供应商库|供应商名录|供应商名单|资格|资质|背景调查|背调|筛查|制裁|黑名单|门槛
    |建档
  - >-
    {supplier}
    + 成为|作为|当|新增|加入|加为|列为|发展|接纳|吸纳|新
    + 供应商|供货商|供方
  - >-
    {supplier}
    + 第一次|首次|初次|开始|没合作过|建立|之前先
    + 合作|采购|下单
  - >-
    准入
    + 审核|审查|检查|评估|做

deadline: 60
steps:
  # Accept its id, its whole name, or words unique to one name. A new company may not be on file.
  - id: found
    tool: suppliers__find_supplier
    arguments: {name: '${{ inputs.supplier.replace("有限公司", "").replace("公司", "") }}', limit: 5}
    check: >-
      steps.found.total < 2 || [steps.found.matches[0]].all(s,
        [s.id, s.name, s.alias].exists(n, n != null && n.lowerAscii() == inputs.supplier.lowerAscii()))
    otherwise:
      en: >-
        Several are on file: ${{ steps.found.matches.map(s, s.name + " (" + s.id + ")") }}.
        Which supplier do you mean? Give its full name or id.
      zh: >-
        有多家相近：${{ steps.found.matches.map(s, s.name + "（" + s.id + "）").join("、")
        }}。您指的是哪一家？请给出全称或编号。
  # Another company's records must not be used for a new one with a similar name.
  - id: records
    tool: suppliers__query_supplier_risk
    when: >-
      steps.found.total > 0 && [steps.found.matches[0]].all(s,
        [s.id, s.name, s.alias].exists(n, n != null && inputs.supplier.lowerAscii()
          .replace("有限公司", "").replace("公司", "").replace(",", " ").replace(".", " ").split(" ")
          .all(word, n.lowerAscii().contains(word))))
    arguments:
      supplier_id: ${{ steps.found.matches[0].id }}
      risk_types: [qualification, blacklist]
      language: ${{ language }}
  - id: screening
    tool: suppliers__screen_name
    arguments:
      name: "${{ has(steps.records) ? steps.records.supplier.name : inputs.supplier }}"
      limit: 5
      language: ${{ language }}
  - id: alias
    tool: suppliers__screen_name
    when: has(steps.records) && steps.found.matches[0].alias != null
    arguments: {name: "${{ steps.found.matches[0].alias }}", limit: 5}
  # The name as it was typed may be listed, and only be part of a name on file.
  - id: typed
    tool: suppliers__screen_name
    when: >-
      has(steps.records) && [steps.found.matches[0]].all(s, ![s.id, s.name, s.alias]
        .exists(n, n != null && n.lowerAscii() == inputs.supplier.lowerAscii()))
    arguments: {name: "${{ inputs.supplier }}", limit: 5}
  - id: policy
    tool: knowledge__search_knowledge
    arguments:
      query: '${{ language == "zh" ? "供应商准入条件" : "Requirements for admission of a new supplier" }}'
      limit: 1
    optional: true

report:
  - let:
      levels: >-
        language == "zh" ? {"high": "高", "medium": "中", "low": "低", "unknown": "未知"}
        : {"high": "HIGH", "medium": "MEDIUM", "low": "low", "unknown": "unknown"}
      evidence: "has(steps.records) ? steps.records.evidence : []"
      by_name: >-
        (has(steps.typed) ? steps.typed.matches : []) + steps.screening.matches.filter(m,
          !has(steps.typed) || !steps.typed.matches.exists(t, t.list == m.list && t.name == m.name))
      listed: >-
        by_name + (has(steps.alias) ? steps.alias.matches : []).filter(m,
          !by_name.exists(t, t.list == m.list && t.name == m.name))
      # A supplier's alias in Latin letters clears it where its name cannot be compared.
      cleared: evidence.filter(e, e.type == "blacklist" && e.level == "low")
      verdict: >-
        size(listed) > 0 ? "match"
        : evidence.exists(e, e.level == "high") ? "fails"
        : size(evidence) == 0 || evidence.exists(e, e.level != "low") ? "open" : "clear"
      name: >-
        has(steps.records) ? steps.records.supplier.name + " (" + steps.records.supplier.id + ")"
        : inputs.supplier
  - en: |
      Supplier admission: ${{ name }}
      ${{ {"match": "Stop: the name is like one on a watchlist. A person must confirm or clear the match.",
           "fails": "Not ready: a check below failed.",
           "open": "Not ready: some checks are still open.",
           "clear": "Nothing on file stands in the way. The rest is to be checked by hand."}[verdict] }}
    zh: |
      供应商准入：${{ name }}
      ${{ {"match": "暂停准入：名称与名单中的条目相近，须由人工确认或排除。",
           "fails": "暂不符合条件：以下有检查未通过。",
           "open": "暂不能下结论：还有检查没有完成。",
           "clear": "现有记录中没有障碍，其余事项须人工核对。"}[verdict] }}
  - each: listed
    heading: {en: "Watchlists:", zh: 名单筛查：}
    text:
      en: >-
        - ${{ item.name }}, on ${{ item.list }}${{ item.alias == null ? ""
          : ", through its " + (item.weak_alias ? "weak alias " : "alias ") + item.alias
        }} (likeness ${{ item.score }}) ${{ item.details }}
      zh: >-
        - ${{ item.name }}，见 ${{ item.list }}${{ item.alias == null ? ""
          : "，命中其" + (item.weak_alias ? "弱别名“" : "别名“") + item.alias + "”"
        }}（相似度 ${{ item.score }}）${{ item.details }}
    otherwise: "- ${{ size(cleared) > 0 ? cleared[0].summary : steps.screening.summary }}"
  - each: evidence.filter(e, e.type == "qualification" || e.level in ["high", "medium"])
    heading: {en: "On file:", zh: 档案记录：}
    text: |-
      - [${{ levels[item.level] }}] ${{ item.summary }}${{ size(item.sources) == 0 ? "" : "\n" + item.sources.map(s,
          (s.reference == null ? "" : s.reference + " ")
          + (s.file == null ? "" : "(" + s.file + (s.line == null ? "" : ":" + string(s.line)) + ")")).join(", ") }}
    otherwise:
      en: >-
        - It is not on file, so its certificates could not be checked.${{ steps.found.total == 0 ? ""
          : " A similar name is: " + steps.found.matches[0].name + " (" + steps.found.matches[0].id + ")." }}
      zh: >-
        - 尚未建档，未能核查其资质。${{ steps.found.total == 0 ? ""
          : "名称相近的有：" + steps.found.matches[0].name + "（" + steps.found.matches[0].id + "）。" }}
  - heading: {en: "To check by hand:", zh: 须人工核对：}
    text:
      en: "- Its owners and legal representative, samples, bank details, and that its certificates are genuine."
      zh: "- 股东和法定代表人、样品、银行账户，以及证书的真伪。"
  - when: steps.policy.confident
    each: steps.policy.hits
    heading: {en: "What the policy says:", zh: 制度规定：}
    text: |2
        ${{ item.document }}${{ item.location == "" ? "" : ", " + item.location }}

          ${{ item.text.split("\n\n").filter(p, !item.location.contains(p)).join("\n\n") }}
    otherwise: {en: "  No policy on this was found.", zh: "  没有找到相关制度。"}
