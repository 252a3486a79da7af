import base64
import quopri

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_knowledge import formats
from trunkline_knowledge.formats.web import blocks_of_page


def texts(page):
    return [block.text for block in blocks_of_page(page)]


def macro(name, body="", **parameters):
    listed = (f'<ac:parameter ac:name="{k}">{v}</ac:parameter>' for k, v in parameters.items())
    return f'<ac:structured-macro ac:name="{name}">{"".join(listed)}{body}</ac:structured-macro>'


def plain(text):
    return f"<ac:plain-text-body><![CDATA[{text}]]></ac:plain-text-body>"


def rich(html):
    return f"<ac:rich-text-body>{html}</ac:rich-text-body>"


@pytest.mark.parametrize("name", ["code", "noformat"])
def test_a_code_macro_keeps_its_text_exactly_and_drops_its_settings(name):
    command = 'if [ $a > 1 ] && x; then\n  echo "<b>&amp;" a[b[0]]]]><![CDATA[> c\nfi'
    page = macro(name, plain(command), language="bash", title="restart.sh", linenumbers="true")
    assert texts(f"<p>Run:</p>{page}") == [
        "Run:",
        "restart.sh",
        command.replace("]]><![CDATA[", ""),
    ]


def test_macros_inside_macros_give_their_titles_and_bodies():
    status = macro("status", colour="Green", title="APPROVED")
    ticket = macro("jira", serverId="1f-2e", key="OPS-12")
    warning = macro("warning", rich(f"<p>State: {status} in {ticket}.</p>"), icon="false")
    page = macro("toc", maxLevel="2") + macro("expand", rich(warning), title="Details")
    page += macro("html", plain("<p>Raw <b>HTML</b></p><script>x()</script>"))
    assert texts(page) == ["Details", "State: APPROVED in OPS-12.", "Raw HTML"]


def test_links_dates_signs_and_tasks_read_as_the_page_shows_them():
    def task(status, body):
        head = f"<ac:task-id>7</ac:task-id><ac:task-status>{status}</ac:task-status>"
        return f"<ac:task>{head}<ac:task-body>{body}</ac:task-body></ac:task>"

    target = '<ri:page ri:space-key="IT" ri:content-title="VPN guide"/>'
    own = "<ac:plain-text-link-body><![CDATA[this page]]></ac:plain-text-link-body>"
    page = f"<p>See <ac:link>{target}</ac:link> or <ac:link>{target}{own}</ac:link> by "
    page += '<time datetime="2025-03-14"/> <ac:emoticon ac:name="tick"/>'
    page += "<ac:placeholder>Type here</ac:placeholder></p>"
    page += (
        f"<ac:task-list>{task('complete', 'Back up')}{task('incomplete', 'Test')}</ac:task-list>"
    )
    assert texts(page) == ["See VPN guide or this page by 2025-03-14 (tick)", "☒ Back up", "☐ Test"]


def test_a_cloud_panel_is_read_once():
    node = '<ac:adf-attribute key="panel-type">note</ac:adf-attribute>'
    node += "<ac:adf-content><p>Call first.</p></ac:adf-content>"
    fallback = "<ac:adf-fallback><div><p>Call first.</p></div></ac:adf-fallback>"
    page = f"<ac:adf-extension><ac:adf-node>{node}</ac:adf-node>{fallback}</ac:adf-extension>"
    assert texts(page) == ["Call first."]


def test_an_exported_page_gives_its_code_and_tasks_without_its_navigation():
    page = """<div id="breadcrumb-section"><ol><li>IT</ol></div><div class="toc-macro">Fix</div>
        <h2>Fix<span class="mw-editsection">[edit]</span></h2>
        <script type="syntaxhighlighter"><![CDATA[a < b]]></script><script>x()</script>
        <ul class="inline-task-list"><li class="checked">Back up<li>Test</ul>
        <div style="display:none">In a closed tab</div>"""
    assert texts(page) == ["Fix", "a < b", "☒ Back up", "☐ Test", "In a closed tab"]


def test_a_cell_that_spans_rows_is_repeated_in_each_of_them():
    page = """<table><caption>Limits</caption><tr><th>Site<th>Role<th>Limit<tbody>
        <tr><td rowspan=9>North<td>Clerk<td rowspan="2">500<tr><td>Buyer<tr><td colspan=2>Closed
        <tbody><tr><td>South<td><td>900</table>"""
    assert texts(page) == [
        "Limits",
        "Site | Role | Limit",
        "North | Clerk | 500",
        "North | Buyer | 500",
        "North | Closed | Closed",
        "South |  | 900",
    ]


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        ("<tr><td>Agent<td colspan=2>Yes<td>No", "Agent | Yes | Yes | No"),
        ("<tr><td colspan=3><td>No", "|  |  | No"),
        ("<tr><td>A<td colspan=2 rowspan=2>Yes<td>No<tr><td>B<td>Ask", "B | Yes | Yes | Ask"),
        ("<tr><td>A<td>1<td>2<td rowspan=2>No<tr><td>B", "B |  |  | No"),
        ("<tr><td>Agent<td>1<td>2<td colspan=999999>No", "Agent | 1 | 2 | No"),
        ("<tr><td colspan=4>Staff", "Staff"),
    ],
)
def test_a_cell_that_spans_columns_leaves_each_value_under_its_heading(rows, last):
    assert texts(f"<table><tr><th>Role<th>Read<th>Write<th>Admin{rows}</table>")[-1] == last


def test_code_in_a_cell_stays_in_its_row():
    code = macro("code", plain("stop\nstart"))
    assert texts(f"<table><tr><td>Hung</td><td>{code}</td><td>Ops</td></tr></table>") == [
        "Hung | stop\nstart | Ops"
    ]


def test_a_layout_table_keeps_its_headings():
    blocks = blocks_of_page("<table><tr><td>Menu<td><h1>VPN</h1><p>Restart it.</table>")
    assert [(each.text, each.level) for each in blocks][1:] == [("VPN", 1), ("Restart it.", None)]


def test_steps_are_numbered_and_changes_are_not_run_together():
    page = """<ol start=3><li><p>Stop<ol type=a><li>Wait</ol><li value=9>Start</ol>
        <p>Pay <del>60</del><ins>30</ins>, not <s>90</s>, for 10<sup>3</sup>"""
    assert texts(page) == ["3. Stop", "a. Wait", "9. Start", "Pay 30, not ~~90~~, for 10³"]


@pytest.mark.parametrize("name", ["a.doc", "a.mhtml"])
def test_confluences_export_to_word_is_read(tmp_path, name):
    page = "<html><title>报销</title><h1>差旅</h1><p>" + "住宿费每晚不超过五百元。" * 5
    path = tmp_path / name
    path.write_bytes(
        b"Subject: Exported From Confluence\r\nMIME-Version: 1.0\r\n"
        b'Content-Type: multipart/related;\r\n\tboundary="b"\r\n\r\n--b\r\n'
        b"Content-Type: text/html; charset=UTF-8\r\n"
        b"Content-Transfer-Encoding: quoted-printable\r\n\r\n"
        + quopri.encodestring(page.encode())
        + b"\r\n--b\r\nContent-Type: image/png\r\n\r\nAAAA\r\n--b--"
    )
    [document] = formats.read(path).documents
    assert document.title == "报销"
    assert document.sections[0].text == "差旅\n\n" + "住宿费每晚不超过五百元。" * 5


def test_a_stored_page_is_read_from_an_xml_file(tmp_path):
    (tmp_path / "a.xml").write_text(macro("code", plain("ipconfig /flushdns")))
    assert formats.read(tmp_path / "a.xml").documents[0].sections[0].text == "ipconfig /flushdns"


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.doc", b"\xd0\xcf\x11\xe0<p>", "save it as DOCX"),
        ("a.html", b"<table>" + b"<tr><td rowspan=0>x" * 300, "over 200 merged cells"),
        ("pom.xml", b"<project/>", "not a Confluence page"),
        ("entities.xml", b"<hibernate-generic><ac:link/>", "deleted pages"),
    ],
)
def test_a_file_that_is_not_read_is_named_with_the_cause(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    contents = formats.read(tmp_path / name)
    assert not contents.documents and advice in contents.problems[0]


@pytest.mark.parametrize(
    "tag", ["<div>", "<font>", "<table><tr><td>", "<ol><li>", "<s>", "<h1><b>"]
)
def test_tags_that_are_never_closed_lose_no_text(tag):
    assert "".join(texts(f"{tag}x" * 1000)).count("x") == 1000


TAGS = ["p", "div", "table", "tr", "td", "tbody", "ol", "li", "h1", "pre", "b", "s", "ac:task"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["<", "</"]), st.sampled_from(TAGS)), max_size=25))
def test_any_order_of_tags_gives_each_word_once(tags):
    page = "".join(f"{start}{tag}> w{at}_ " for at, (start, tag) in enumerate(tags))
    text = " ".join(texts(page))
    assert [text.count(f"w{at}_") for at in range(len(tags))] == [1] * len(tags)


@pytest.mark.parametrize(
    "unseen",
    [
        '<!--[if lt IE 9]><script src="a.js"></script><![endif]-->',
        "<!--[if gte mso 9]><xml><o:Author>Ida</o:Author></xml><![endif]-->",
        "<!--[if gte vml 1]><v:shape/><![endif]--><![if !vml]><img src=a.png><![endif]>",
        "<!--[if !IE]><!--><br><!--<![endif]-->",
        "<!-- a stray <![CDATA[ -->",
        '<script>text.indexOf("<![CDATA[")</script>',
        "<script>//<![CDATA[\nrun()\n//]]></script>",
        "<noscript><p>Turn on scripts</p></noscript>",
    ],
)
def test_a_comment_or_script_hides_nothing_after_it(unseen):
    page = f"<p>One{unseen}<p>Two</p>{unseen}<p>Three</p><!--EndFragment-->"
    assert texts(page) == ["One", "Two", "Three"]


def test_a_comment_or_tag_that_never_ends_is_text():
    page = "<p>One<!-- note --><p>Type <!-- first.<p>Then <!-- again.<p>Is a <b or c"
    assert texts(page) == ["One", "Type <!-- first.", "Then <!-- again.", "Is a <b or c"]


def test_a_tag_that_was_meant_as_text_hides_nothing():
    assert texts("<p>Begin with <xml> and save.</p>") == ["Begin with and save."]
    assert texts("<p>Type <![ and save.</p>") == ["Type and save."]


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("list-style-type: lower-alpha;", ["a. Ask", "b. Wait"]),
        ("margin:0; LIST-STYLE: inside upper-roman", ["I. Ask", "II. Wait"]),
        ("list-style-type: cjk-ideographic", ["一. Ask", "二. Wait"]),
        ("list-style: none", ["Ask", "Wait"]),
        ("list-style-position: inside", ["1. Ask", "2. Wait"]),
    ],
)
def test_a_list_is_numbered_as_its_style_says(style, expected):
    assert texts(f'<ol style="{style}"><li>Ask<li>Wait</ol>') == expected


@pytest.mark.parametrize(
    "mark",
    [
        "<sup><span>1</span></sup>",
        '<sup><a href="#note">1</a></sup>',
        '<span style="vertical-align: super">1</span>',
    ],
)
def test_a_raised_digit_does_not_join_the_number_before_it(mark):
    assert texts(f"<p>Up to 500{mark} a night</p>") == ["Up to 500¹ a night"]


def test_struck_text_leaves_out_its_scripts():
    assert texts("<p>Pay <s><script>run()</script>30 </s>45</p>") == ["Pay ~~30~~ 45"]


DECLARED = [
    ("Big5", "big5", "密碼"),
    ("windows-1250", "cp1250", "Łódź"),
    ("EUC-KR", "cp949", "똠방 비번"),
    ("ks_c_5601-1987", "cp949", "비번"),
    ("gb2312", "gb18030", "朱镕基 €"),
    ("x-sjis", "cp932", "①パスワード"),
    ("iso-2022-jp", "iso2022_jp", "設定"),
    ("iso-8859-1", "cp1252", "“5 €”"),
    ("koi8-r", "koi8-r", "Пароль"),
    # These declare what they are not.
    ("gb2312", "utf-8", "密码规定"),
    ("big5", "utf-8-sig", "密碼"),
    ("windows-1252", "utf-16", "密码规定"),
    ("utf-8", "gbk", "密码每九十天修改一次"),
    ("unicode", "utf-8", "Plain"),
    ("no-such-set", "cp1252", "Gebühr für Änderungen"),
]


@pytest.mark.parametrize(("label", "codec", "text"), DECLARED)
@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.html", '<!-- <meta charset="cp1253"> --><meta charset="{}">'),
        ("a.doc", " " * 9000 + '<META HTTP-EQUIV=Content-Type CONTENT="text/html; charset={}">'),
        ("a.xml", '<?xml version="1.0" encoding="{}"?>'),
    ],
    ids=["meta", "http-equiv", "xml"],
)
def test_a_page_is_read_in_its_character_set(tmp_path, name, start, label, codec, text):
    (tmp_path / name).write_bytes(f"{start.format(label)}<p>{text}</p>".encode(codec))
    contents = formats.read(tmp_path / name)
    assert contents.documents[0].sections[0].text == text and not contents.problems


@pytest.mark.parametrize(("label", "codec", "text"), DECLARED)
def test_an_archive_is_read_in_the_character_set_of_its_part(tmp_path, label, codec, text):
    head = f'MIME-Version: 1.0\nContent-Type: text/html; charset="{label}"\n'
    head += "Content-Transfer-Encoding: base64\n\n"
    body = base64.encodebytes(f"<p>{text}</p>".encode(codec))
    (tmp_path / "a.mht").write_bytes(head.encode() + body)
    assert formats.read(tmp_path / "a.mht").documents[0].sections[0].text == text


def test_a_byte_that_does_not_fit_is_reported_and_the_rest_is_read(tmp_path):
    (tmp_path / "a.html").write_bytes("<meta charset=big5><p>密碼 ".encode("big5") + b"\xff</p>")
    contents = formats.read(tmp_path / "a.html")
    assert contents.documents[0].sections[0].text == "密碼 \ufffd"
    assert "character set" in contents.problems[0]
