title: {en: screen all suppliers against the watchlists, zh: 对全部供应商做名单筛查}
domain: purchasing
keywords: [sanction, watchlist, watch list, blacklist, OFAC, SDN, denied party, screen, 制裁, 黑名单, 筛查, 筛]
examples:
  - Screen all our suppliers
  - Are any of our vendors on a sanctions list?
  - Which existing suppliers are blacklisted?
  - Run the whole vendor master list through OFAC
  - Do we buy from anyone who is sanctioned?
  - Check everyone we work with against the SDN watchlist for hits or matches
  - Rescreen the entire supplier base
  - 筛查所有供应商
  - 我们现有的供应商里有被制裁的吗？
  - 哪些供货商在黑名单上？
  - 把合作的厂商全部过一遍制裁名单，看有没有命中
  - 批量筛一遍供应商库
cues:
  - >-
    sanction|watchlist|watch list|blacklist|ofac|sdn|denied party|restricted party|screen|rescreen
    + all|every|any|which|whole|entire|our|each + supplier|vendor|everyone|anyone
  - 制裁|黑名单|筛|ofac + 供应商|供货商|厂商|厂家|合作方 + 所有|全部|全体|哪些|哪家|每|都|批量|我们|现有|有没有|里|中

deadline: 120
steps:
  - id: screened
    tool: suppliers__screen_suppliers
    arguments: {language: "${{ language }}", limit: 50}

report:
  - text: ${{ steps.screened.summary }}
    verdict: 'size(steps.screened.results) > 0 ? "warning" : "neutral"'
  - each: steps.screened.results
    cites:
      each: item.matches
      title: "${{ source.list }}: ${{ source.name }}"
      uri: "watchlist:${{ source.list }}/${{ source.entry }}"
    text: >-
      - ${{ item.name }} (${{ item.id }}): ${{ item.matches.map(m, m.name + " (" + m.list + ", " + string(m.score)
      + (m.cleared == null ? "" : language == "zh" ? ", 已排除" : ", cleared") + ")").join("; ") }}
  - when: steps.screened.next_cursor != null
    text:
      en: These are the first 50. An administrator can export them all.
      zh: 以上是前 50 家。管理员可导出全部结果。
  - when: steps.screened.sample
    text: {en: "\nThis includes the made-up sample.", zh: "\n其中包含虚构的示例数据。"}
