title: {en: watchlist screening, zh: 名单筛查}
domain: purchasing
inputs:
  names: {type: array, title: Name (名称), items: {type: string, minLength: 1}, minItems: 1, maxItems: 70}
  readings: {type: array, description: Other ways to read the names., items: {type: string}, maxItems: 30, default: []}
entities: {names: name, readings: readings}
nouns: {names: [supplier, vendor, company, firm, customer, party, 供应商, 供货商, 厂商, 厂家, 客户]}
lookups:
  names: {tool: suppliers__find_mentions, kinds: [listed, supplier], known_only: false}
default_for: [listed]
precedence: 1
keywords: [sanction, watchlist, watch list, blacklist, black list, OFAC, SDN, denied party, restricted party, embargo,
           debarred, blocked person, screening, 制裁, 黑名单, 名单, 筛查, 清单, 上榜, 拉黑]
examples:
  - Is {names} on a sanctions list?
  - Screen {names}
  - Screen these names or companies for me, {names}
  - Screen {names} against the watchlists
  - Check {names} for sanctions before we pay them
  - Are {names} blacklisted?
  - Has {names} been sanctioned?
  - Does {names} appear on the OFAC SDN list?
  - Any denied party matches on {names}?
  - Do a restricted party screening of {names}
  - Can you run {names} past the watch list?
  - Put {names} through OFAC
  - We have a quote from {names}. Any hits on the watchlist?
  - Find out if {names} is under an embargo
  - Tell me whether {names} is listed by OFAC
  - Are we allowed to do business with {names}, or are they flagged?
  - "{names}在制裁名单上吗？"
  - 筛查{names}
  - 查一下{names}是否被列入黑名单
  - 对{names}做一次名单筛查
  - 帮我核实{names}有没有受到美国制裁
  - 看看{names}上没上榜
  - 把{names}跟制裁清单比对一下，有命中吗
  - 筛一下{names}
cues:
  - >-
    {names} + sanction|watchlist|watch list|blacklist|black list|ofac|sdn|denied party|restricted party|embargo|debarred
    |blocked person|screen|制裁|名单|筛|清单|上榜|拉黑
unless:
  - 把|将 + 拉黑|加入黑名单|拉入黑名单|列入黑名单

deadline: 60
steps:
  - id: screened
    tool: suppliers__screen_names
    arguments: {names: "${{ inputs.names + inputs.readings }}", language: "${{ language }}"}

report:
  - let:
      asked: steps.screened.results.filter(r, r.name in inputs.names)
      others: steps.screened.results.filter(r, !(r.name in inputs.names))
  - let:
      # A reading counts only for the entries that the names themselves did not match.
      other_hits: >-
        others.filter(r, r.status == "match"
          && !r.matches.all(m, asked.exists(a, a.matches.exists(n, n.entry == m.entry))))
  - let:
      hits: asked.filter(r, r.status == "match") + other_hits
  - when: size(hits) > 0
    verdict: '"bad"'
    text:
      en: "Stop: a name is like one on a watchlist. A person must confirm or clear the match."
      zh: 请暂停：有名称与名单中的条目相近，须由人工确认或排除。
  - each: hits
    cites:
      each: item.matches
      title: "${{ source.list }}: ${{ source.name }}"
      uri: "watchlist:${{ source.list }}/${{ source.entry }}"
    text:
      en: |-

        ${{ item.name in inputs.names ? item.name : "If the name is “" + item.name + "”" }}:
        ${{ item.matches.map(m, "- " + m.name + ", on " + m.list
          + (m.alias == null ? "" : ", through its " + (m.weak_alias ? "weak alias " : "alias ") + m.alias)
          + " (likeness " + string(m.score) + ") " + m.details
          + (m.cleared == null ? "" : " Cleared by " + m.cleared.by
            + (has(m.cleared.asked_by) && m.cleared.asked_by != null && m.cleared.asked_by != m.cleared.by
              ? " (asked by " + m.cleared.asked_by + ")" : "") + ".")).join("\n") }}
      zh: |-

        ${{ item.name in inputs.names ? item.name : "如果名称是“" + item.name + "”" }}：
        ${{ item.matches.map(m, "- " + m.name + "，见 " + m.list + " 名单"
          + (m.alias == null ? "" : "，命中其" + (m.weak_alias ? "弱别名“" : "别名“") + m.alias + "”")
          + "（相似度 " + string(m.score) + "）" + m.details
          + (m.cleared == null ? "" : " 已由 " + m.cleared.by
            + (has(m.cleared.asked_by) && m.cleared.asked_by != null && m.cleared.asked_by != m.cleared.by
              ? "（申请人：" + m.cleared.asked_by + "）" : " ") + "排除。")).join("\n") }}
  # While another reading of a name matches, that name gets no all-clear.
  - each: asked.filter(r, r.status != "match")
    text: >-
      ${{ size(hits) > 0 ? "\n" : "" }}${{ item.name }}${{ language == "zh" ? "：" : ": " }}${{
      other_hits.exists(r, size(asked) == 1 || item.name.contains(r.name) || r.name.contains(item.name))
      ? (language == "zh" ? "因上述匹配，不能排除。" : "It cannot be cleared, because of the match above.") : item.summary }}
  - when: size(hits) == 0 && size(others) > 0
    text:
      en: "Other forms of the name that were screened too, with the same result: ${{ size(others) }}."
      zh: 另按 ${{ size(others) }} 种读法筛查，结果相同。
  - when: size(hits) > 0
    text:
      en: >-
        ${{ "\n" }}Lists: ${{ steps.screened.lists.map(l, l.name + " (" + l.date + (l.stale ? ", stale" : "")
        + (l.sample ? ", a made-up sample" : "") + ")") }}.
      zh: >-
        ${{ "\n" }}所用名单：${{ steps.screened.lists.map(l, l.name + "（" + l.date + (l.stale ? "，已过时" : "")
        + (l.sample ? "，虚构的示例名单" : "") + "）").join("、") }}。
