title: {en: find text in files, zh: 在文件中查找}
domain: files
inputs:
  text: {type: string, title: Text (文本), description: 'It is no pattern, but "or" parts two texts.', minLength: 1, maxLength: 500}
  files: {type: string, title: Files (文件), description: A file name or a glob., default: "", pattern: '^$|^[\w*./-]*\.[A-Za-z][A-Za-z0-9]{1,4}$'}
entities: {text: description}
precedence: 3
keywords: [file, log, grep, config, 文件, 日志, 配置]
examples:
  - Find {text} in the files
  - Search the logs for {text}
  - Search {files} for {text}
  - Find {text} in {files}
  - grep the logs for {text}
  - grep {files} for {text}
  - grep for {text}
  - Which files mention {text}?
  - Which config files contain the text {text}?
  - Where does {text} appear in the logs?
  - Does {text} show up in any log or notes?
  - 在文件里查找{text}
  - 在{files}里搜索{text}
  - 在日志里找一下{text}的报错
  - 日志里有没有出现{text}？
  - 哪些配置文件包含{text}？
  - 哪个文件提到了{text}？
cues:
  - "{text} + grep"
  - >-
    {text} + find|search|look for|look through|mention|contain|appear
    + in files|the files|our files|which files|what files|any file|in logs|the logs|our logs|the log|the config|{files}
  - "{text} + 搜|查找|找一下|找找|包含|提到|出现 + 文件里|文件中|哪些文件|哪个文件|日志|{files}"

deadline: 60
steps:
  - id: found
    tool: files__grep
    arguments:
      pattern: '${{ "\\Q" + inputs.text.replace("\\E", "\\E\\\\E\\Q").replace(" or ", "\\E|\\Q").replace("或", "\\E|\\Q") + "\\E" }}'
      glob: '${{ inputs.files == "" ? "*" : inputs.files }}'
      ignoreCase: true

report:
  - let:
      lines: 'steps.found.content == "No matches found" ? [] : steps.found.content.split("\n")'
  - en: '${{ size(lines) == 0 ? "No line has exactly that text. If it is a description, search for one of its words." : "Lines with that text: " + string(size(lines)) + (has(steps.found.note) ? " or more." : ".") }}'
    zh: '${{ size(lines) == 0 ? "没有任何一行包含完全相同的文本。如果这是一段描述，请只搜索其中一个词。" : "包含该文本的有 " + string(size(lines)) + (has(steps.found.note) ? " 行或更多。" : " 行。") }}'
  - each: lines
    limit: 40
    cites:
      title: '${{ item.split(":")[0] }}:${{ item.split(":")[1] }}'
      uri: 'file://${{ item.split(":")[0] }}#line=${{ item.split(":")[1] }}'
    text: "- ${{ item }}"
  - when: size(lines) > 40
    text: {en: These are the first 40., zh: 以上是前 40 行。}
  - when: inputs.files == ""
    text: {en: "All files were searched. To search fewer, name them, as in *.log.", zh: 已搜索全部文件。如需缩小范围，请指定文件名，例如 *.log。}
  - when: has(steps.found.note)
    text: ${{ steps.found.note }}
