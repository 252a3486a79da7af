title: {en: the checks for a new supplier, zh: 供应商准入检查}
domain: purchasing
inputs:
  supplier: {type: string, title: Supplier (供应商), description: Its full name or id., minLength: 1, examples: [SUP-001]}
  readings: {type: array, description: Other ways to read the name., items: {type: string}, maxItems: 30, default: []}
entities: {supplier: name, readings: readings}
lookups:
  supplier: {tool: suppliers__find_mentions, kinds: [listed, supplier], known_only: false}
precedence: 2
keywords: [admission, admit, onboard, new supplier, new vendor, prospective, KYC, due diligence, prequalify, qualify, vet, on board,
           准入, 新供应商, 引入, 引进, 入库, 背景调查]
examples:
  - Can we admit {supplier} as a new supplier?
  - Run the admission checks on {supplier}
  - Is {supplier} fit to be onboarded as a vendor?
  - We would like to onboard {supplier}
  - Vet {supplier} before our first order
  - Can {supplier} be added to the approved vendor list?
  - Does {supplier} meet our requirements to become a supplier?
  - Can we start buying from {supplier}?
  - Set up {supplier} as a new vendor?
  - Do the KYC and due diligence on prospective supplier {supplier}
  - Prequalify {supplier}
  - "{supplier}能否通过供应商准入？"
  - 对新供应商{supplier}做准入审核
  - 我们想引入{supplier}，符合条件吗？
  - 能把{supplier}纳入或加入合格供应商库的名录吗？
  - "{supplier}有资格成为我们的供应商吗？"
  - 第一次跟{supplier}合作，先做个背景调查
  - "{supplier}可以入库吗？资质够不够？"
cues:
  - "{supplier} + admit|admission|onboard|on board|prequalify|qualify|kyc|due diligence|vet|first order|start buying|start ordering"
  - "{supplier} + new|prospective|potential|approved|become|add + supplier|vendor"
  - "{supplier} + 准入|引入|引进|入库|纳入|新供应商|供应商库|合格供应商|资格|背景调查|背调|首次合作|第一次"

deadline: 60
steps:
  # A new company may not be on file, and must not get the records of one with a similar name.
  - id: found
    tool: suppliers__find_supplier
    arguments: {name: "${{ inputs.supplier }}", limit: 5}
  - id: records
    tool: suppliers__query_supplier_risk
    when: steps.found.meant != null
    arguments: {supplier_id: "${{ steps.found.meant.id }}", language: "${{ language }}"}
  - id: screening
    tool: suppliers__screen_names
    arguments:
      names: >-
        ${{ (steps.found.meant == null ? [] : [steps.found.meant.name])
        + [inputs.supplier] + inputs.readings }}
      language: ${{ language }}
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
      best: >-
        steps.screening.results.filter(r, r.status == "match").map(r, r.matches.filter(m, m.cleared == null)[0])
      # Several forms of the name may match one entry.
      listed: best.filter(m, !best.exists(o, o.entry == m.entry && o.list == m.list && o.score > m.score))
      # A supplier's alias in Latin letters clears it where its name cannot be compared.
      cleared: evidence.filter(e, e.type == "blacklist" && e.level == "low")
      verdict: >-
        size(listed) > 0 ? "match"
        : evidence.exists(e, e.level == "high") ? "fails"
        : size(evidence) == 0 || evidence.exists(e, e.level == "medium"
            || e.level != "low" && e.type in ["qualification", "blacklist"]) ? "open" : "clear"
      name: >-
        has(steps.records) ? steps.records.supplier.name + " (" + steps.records.supplier.id + ")"
        : inputs.supplier
  - verdict: >-
      {"match": "bad", "fails": "bad", "open": "warning", "clear": "good"}[verdict]
    text:
      en: |

        ${{ name }}
        ${{ {"match": "Stop: the name is like one on a watchlist. A person must confirm or clear the match.",
             "fails": "Not ready: a check below failed.",
             "open": "Not ready: some checks are still open.",
             "clear": "Nothing on file stands in the way. The rest is to be checked by hand."}[verdict] }}
      zh: |

        ${{ name }}
        ${{ {"match": "暂停准入：名称与名单中的条目相近，须由人工确认或排除。",
             "fails": "暂不符合条件：以下有检查未通过。",
             "open": "暂不能下结论：还有检查没有完成。",
             "clear": "现有记录中没有障碍，其余事项须人工核对。"}[verdict] }}
  - each: listed
    unique: true
    heading: {en: "Watchlists:", zh: 名单筛查：}
    cites: {title: "${{ item.list }}: ${{ item.name }}", uri: "watchlist:${{ item.list }}/${{ item.entry }}"}
    text:
      en: >-
        - ${{ item.name }}, on ${{ item.list }}${{ item.alias == null ? ""
          : ", through its " + (item.weak_alias ? "weak alias " : "alias ") + item.alias
        }} (likeness ${{ item.score }}) ${{ item.details }}
      zh: >-
        - ${{ item.name }}，见 ${{ item.list }}${{ item.alias == null ? ""
          : "，命中其" + (item.weak_alias ? "弱别名“" : "别名“") + item.alias + "”"
        }}（相似度 ${{ item.score }}）${{ item.details }}
    otherwise: "- ${{ size(cleared) > 0 ? cleared[0].summary : steps.screening.results[0].summary }}"
  - each: evidence.filter(e, e.type in ["qualification", "delivery"] || e.level in ["high", "medium"])
    heading: {en: "On file:", zh: 档案记录：}
    cites:
      each: item.sources.filter(s, s.file != null)
      title: '${{ source.file }}${{ source.line == null ? "" : ":" + string(source.line) }}'
      uri: '${{ source.file }}${{ source.line == null ? "" : "#line=" + string(source.line) }}'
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
  - each: steps.policy.hits.filter(h, h.match == "strong")
    heading: {en: "What the policy says:", zh: 制度规定：}
    cites: {title: '${{ [item.document, item.location].filter(x, x != "").join(", ") }}', uri: "${{ item.uri }}"}
    text: |-
      ${{ [item.document, item.location].filter(x, x != "") }}
      > ${{ item.quote.replace("\n", "\n> ") }}
  - when: steps.records.sample
    text: {en: "\nThis includes the made-up sample.", zh: "\n其中包含虚构的示例数据。"}
