domain: support
inputs:
  error:
    type: string
    title: Error (错误)
    description: An error code, or the symptom in a few words.
    minLength: 2
    maxLength: 20000
entities: {error: error}
keywords: [error, fix, incident, 报错, 故障, 解决]
examples:
  - How was {error} fixed before?
  - Have we seen {error} before?
  - Is there a known fix for {error}?
  - What solved {error} last time?
  - Find earlier tickets about {error} and how they ended
  - "{error}以前是怎么解决的？"
  - 之前有人遇到过{error}吗？
  - 查一下{error}的历史处理办法
cues:
  - >-
    {error}
    + fix|solve|resolve|resolution|solution|workaround|work around|remedy|remediation|repair|cure
    |troubleshoot|sort out|sorted|deal with|dealt with|handle|address|get rid of|got rid of|get past
    |get around|before|previous|earlier|last time|past|ever|prior|history|historical|already|known
    |similar|old tickets|precedent|seen|run into|ran into|come across|came across|encounter
    |root cause|cause|runbook|what do i do|what should i do|what to do|what did we do|what worked
    |what helped|again|is back|familiar|any idea|keep getting
  - >-
    fix|solve|resolve|resolution|solution|workaround|work around|remedy|remediation|repair|cure
    |troubleshoot|sort out|sorted|deal with|dealt with|handle|address|get rid of|get past
    |get around|what did we do|what worked
    + before|previous|earlier|last time|past|ever|prior|history|historical|already|known|similar
    |old tickets|precedent|did we|did they
  - >-
    seen|happen|occur|encounter|hit|run into|come up|ticket|incident|case
    + error|issue|problem|bug|fault
    + before|previous|earlier|last time|past|ever|prior|history|historical|already|known|similar
    |old tickets|precedent
  - >-
    {error}
    + 解决|处理|修复|修好|修的|搞定|排除|排查|办法|方案|方法|处置|应对|怎么办|咋办|怎么弄|怎么修
    |咋整|怎么搞|恢复|以前|之前|上次|上回|以往|过去|过往|历史|曾经|当时|先前|此前|从前|类似|先例
    |遇到过|碰到过|出现过|发生过|见过|出过|报过|原因|根因|怎么回事|案例|经验|又报|又出现|又来了
  - >-
    解决|处理|修复|修好|修的|搞定|排除|排查|办法|方案|方法|处置|应对|怎么办|咋办|怎么弄|怎么修
    |咋整|怎么搞|恢复|案例|工单|遇到过|碰到过|出现过|发生过
    + 以前|之前|上次|上回|以往|过去|过往|历史|曾经|当时|先前|此前|从前|类似|先例
  - >-
    error|issue|problem|message|code|log|login|sign in|user|get|hit|see|show|throw|say|错误|错
    |问题|提示|登录|弹出|显示|报
    + {error}
    + how|help|why|怎么|如何|为什么|求助

deadline: 60
steps:
  - id: similar
    tool: tickets__find_similar_tickets
    arguments: {text: "${{ inputs.error }}", limit: 10}
    optional: true
  - id: mentions
    tool: tickets__search_tickets
    arguments: {query: "${{ inputs.error }}", limit: 30}
    when: inputs.error.matches("^[!-~]+$")
    optional: true
  - id: documents
    tool: knowledge__search_knowledge
    arguments: {query: "${{ inputs.error }}", limit: 5}
    optional: true

report:
  # Codes that differ by one word are different errors, so a code must itself be in the ticket.
  - let:
      code: 'inputs.error.matches("^[!-~]+$") ? inputs.error.lowerAscii() : ""'
  - let:
      naming: >-
        has(steps.mentions)
        ? steps.mentions.tickets.filter(t, t.excerpt.lowerAscii().contains(code)).map(t, t.key) : []
  - let:
      close: >-
        steps.similar.tickets.filter(t, t.close && (t.key in naming
          || (t.key + " " + t.title).lowerAscii().contains(code)
          || t.comments.exists(c, c.body.lowerAscii().contains(code))))
      fixes: >-
        close.map(t, t.answered_in == null ? t : t.answered_in).filter(t, t.outcome == "fixed")
  - when: size(fixes) > 0
    text:
      en: "Fixed before: ${{ inputs.error }}"
      zh: "以前解决过：${{ inputs.error }}"
    otherwise:
      en: "No ticket records a fix for ${{ inputs.error }}."
      zh: "工单中没有 ${{ inputs.error }} 的解决记录。"
  - each: fixes
    unique: true
    limit: 3
    text: |

      ${{ item.key }}  ${{ item.title }} (${{ language == "zh" ? "已解决" : "fixed" }}${{
        item.resolved == null ? "" : " " + item.resolved.substring(0, 10) }})
        ${{ size(item.comments) > 0
          ? item.comments.map(c, (c.author == null ? "" : c.author + ": ") + c.body).join("\n")
          : language == "zh" ? "工单没有写明解决办法。" : "The ticket does not say how." }}

  - let:
      passages: >-
        !steps.documents.confident ? []
        : code == "" ? [steps.documents.hits[0]]
        : steps.documents.hits.filter(h, h.text.lowerAscii().contains(code))
    each: >-
      passages.filter(h, h.location.matches("\\p{Han}") == (language == "zh")) + passages
    limit: 1
    heading: {en: "In the documents:", zh: 文档中的说明：}
    text: |2
        ${{ item.document }}${{ item.location == "" ? "" : ", " + item.location }}

          ${{ item.text.split("\n\n").filter(p, !item.location.contains(p)).join("\n\n") }}
    otherwise: {en: "  Nothing close.", zh: "  没有相关内容。"}

  - each: close.filter(t, t.outcome != "fixed")
    limit: 5
    heading: {en: "Related, but not fixes:", zh: 相关工单（不是解决办法）：}
    text:
      en: |-
        - ${{ item.key }}  ${{ item.title }} (${{ {"open": "still open", "duplicate": "duplicate",
          "not_fixed": "closed without a fix", "closed": "closed, no fix recorded"}[item.outcome] }}${{
          item.answered_in == null ? "" : ", see " + item.answered_in.key }})${{
          item.answered_in != null || size(item.comments) == 0 ? ""
          : "\n" + item.comments[size(item.comments) - 1].body }}
      zh: |-
        - ${{ item.key }}  ${{ item.title }}（${{ {"open": "尚未解决", "duplicate": "重复工单",
          "not_fixed": "已关闭，未修复", "closed": "已关闭，未记录解决办法"}[item.outcome] }}${{
          item.answered_in == null ? "" : "，见 " + item.answered_in.key }}）${{
          item.answered_in != null || size(item.comments) == 0 ? ""
          : "\n" + item.comments[size(item.comments) - 1].body }}
