import zipfile

import docx
import pptx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_knowledge import formats
from trunkline_knowledge.cleanup import clean_text
from trunkline_knowledge.formats.numerals import numeral

TRANSITIONAL = (
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
)
STRICT = (
    "http://purl.oclc.org/ooxml/wordprocessingml/main",
    "http://purl.oclc.org/ooxml/officeDocument/relationships",
)


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, properties=""):
    runs = content if content.startswith("<") else run(content)
    return f"<w:p><w:pPr>{properties}</w:pPr>{runs}</w:p>"


def in_list(depth=0, list_id=1):
    return f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>'


def items(*places):
    return "".join(paragraph("x", in_list(*place)) for place in places)


def level(depth, format, pattern, more="", start=1):
    return (
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{format}"/>'
        f'<w:lvlText w:val="{pattern}"/>{more}</w:lvl>'
    )


def definition(id, *levels):
    return f'<w:abstractNum w:abstractNumId="{id}">{"".join(levels)}</w:abstractNum>'


def instance(id, definition_id=1, more=""):
    return f'<w:num w:numId="{id}"><w:abstractNumId w:val="{definition_id}"/>{more}</w:num>'


def style(id, content):
    return f'<w:style w:styleId="{id}">{content}</w:style>'


def row(*cells, properties=""):
    return f"<w:tr>{properties}{''.join(f'<w:tc>{cell}</w:tc>' for cell in cells)}</w:tr>"


def field(code, result=None, data=""):
    def mark(kind, inner=""):
        return f'<w:r><w:fldChar w:fldCharType="{kind}">{inner}</w:fldChar></w:r>'

    shown = "" if result is None else mark("separate") + run(result)
    return mark("begin", f"<w:ffData>{data}</w:ffData>") + code + shown + mark("end")


CLAUSES = definition(
    1, level(0, "decimal", "%1."), level(1, "decimal", "%1.%2"), level(2, "lowerLetter", "(%3)")
) + instance(1)


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("word")

    def write(body, name="a.docx", namespaces=TRANSITIONAL, page=None, **parts):
        w, r = namespaces
        declared = f'xmlns:w="{w}" xmlns:r="{r}" xmlns:m="urn:math" xmlns:mc="urn:mc"'

        def links(targets):
            each = (f'<Relationship Id="{k}" Type="{r}/{k}" Target="{t}"/>' for k, t in targets)
            return f"<Relationships>{''.join(each)}</Relationships>"

        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("_rels/.rels", links([("officeDocument", "/word/document2.xml")]))
            targets = [(kind, f"{kind}.xml") for kind in parts] + [("aFChunk", "page.mht")]
            archive.writestr("word/_rels/document2.xml.rels", links(targets))
            for kind, xml in (parts | {"document2": f"<w:body>{body}</w:body>"}).items():
                archive.writestr(f"word/{kind}.xml", f"<w:{kind} {declared}>{xml}</w:{kind}>")
            if page:
                archive.writestr("word/page.mht", page)
        return folder / name

    return write


def lines_in(path):
    contents = formats.read(path)
    assert not contents.problems
    texts = (clean_text(section.text) for section in contents.documents[0].sections)
    return [line for text in texts for line in text.split("\n") if line]


@pytest.fixture(scope="module")
def lines(write):
    return lambda *arguments, **options: lines_in(write(*arguments, **options))


@pytest.fixture(scope="module")
def labels(lines):
    return lambda *arguments, **parts: [line[:-1].strip() for line in lines(*arguments, **parts)]


def test_a_level_starts_again_under_each_new_parent(labels):
    body = items([0], [1], [2], [2], [1], [2], [0], [1])
    assert labels(body, numbering=CLAUSES) == ["1.", "1.1", "(a)", "(b)", "1.2", "(a)", "2.", "2.1"]


def test_a_level_that_was_skipped_counts_as_used(labels):
    assert labels(items([1], [0]), numbering=CLAUSES) == ["1.1", "2."]


def test_lists_of_one_definition_share_counters_unless_one_overrides_the_start(labels):
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    roman = f'<w:lvlOverride w:ilvl="0">{level(0, "upperRoman", "Part %1")}</w:lvlOverride>'
    numbering = CLAUSES + instance(2) + instance(3, 1, restart) + instance(4, 1, roman)
    body = items([0, 1], [0, 2], [0, 3], [0, 3], [0, 4])
    assert labels(body, numbering=numbering) == ["1.", "2.", "7.", "8.", "Part IX"]


def test_chinese_articles_keep_counting_through_the_chapters(labels):
    chapter = level(0, "chineseCountingThousand", "第%1章")
    article = level(1, "chineseCounting", "第%2条", '<w:lvlRestart w:val="0"/>', start=10)
    numbering = definition(1, chapter, article, level(2, "japaneseCounting", "%3、")) + instance(1)
    body = items([0], [1], [2], [0], [1])
    assert labels(body, numbering=numbering) == ["第一章", "第十条", "一、", "第二章", "第十一条"]


def test_legal_numbering_shows_every_level_in_digits(labels):
    section = level(1, "decimalZero", "Section %1.%2", "<w:isLgl/>")
    numbering = definition(1, level(0, "upperRoman", "Article %1", start=4), section) + instance(1)
    assert labels(items([0], [1]), numbering=numbering) == ["Article IV", "Section 4.01"]


def test_numbers_come_from_styles_and_appear_in_the_location(write):
    linked = level(1, "decimal", "%1.%2", '<w:pStyle w:val="H2"/>')
    numbering = definition(1, level(0, "decimal", "%1"), linked) + instance(1)
    numbering += definition(2, '<w:numStyleLink w:val="List"/>') + instance(2, 2)
    in_second = '<w:pPr><w:numPr><w:numId w:val="2"/></w:numPr></w:pPr>'
    styles = style("List", f"<w:pPr>{in_list()}</w:pPr>")
    styles += style("H1", f'<w:name w:val="heading 1"/>{in_second}')
    styles += style("H2", '<w:name w:val="heading 2"/><w:basedOn w:val="H1"/>')
    styles += style("Own", '<w:basedOn w:val="H2"/>')
    body = paragraph("Preface", '<w:pStyle w:val="H1"/>' + in_list(0, 0)) + paragraph("Read on.")
    body += paragraph("Payment", '<w:pStyle w:val="H1"/>')
    body += paragraph("Late fees", '<w:pStyle w:val="Own"/>') + paragraph("One percent.")
    [document] = formats.read(write(body, numbering=numbering, styles=styles)).documents
    assert [each.location for each in document.sections] == ["Preface", "1 Payment > 1.1 Late fees"]


def test_bullets_and_lists_that_are_not_defined_get_no_number(labels):
    numbering = definition(1, level(0, "bullet", "o")) + instance(1) + instance(2, 9)
    assert labels(items([0], [5], [0, 2], [0, 3]), numbering=numbering) == [""] * 4


@pytest.mark.parametrize(
    ("number", "format", "shown"),
    [
        (28, "upperLetter", "BB"),
        (1994, "lowerRoman", "mcmxciv"),
        (20, "chineseCounting", "二十"),
        (101, "chineseCountingThousand", "一百零一"),
        (110, "chineseCountingThousand", "一百一十"),
        (12, "chineseLegalSimplified", "壹拾贰"),
        (3, "ideographTraditional", "丙"),
        (2, "decimalEnclosedCircleChinese", "②"),
        (112, "ordinal", "112th"),
        (21, "ordinalText", "Twenty-first"),
        (40, "cardinalText", "Forty"),
        (7, "001, 002, 003, ...", "007"),
        (10**9, "upperLetter", "1000000000"),
    ],
)
def test_a_number_is_written_in_its_format(number, format, shown):
    assert numeral(number, format) == shown


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 1), min_size=1, max_size=30))
def test_clause_numbers_only_rise(labels, depths):
    found = labels(items(*([depth] for depth in depths)), numbering=CLAUSES)
    numbers = [tuple(map(int, label.rstrip(".").split("."))) for label in found]
    assert numbers == sorted(set(numbers))
    assert [len(each) - 1 for each in numbers] == depths


def test_what_was_deleted_moved_away_or_hidden_is_not_read_or_counted(lines):
    deleted_mark = in_list() + "<w:rPr><w:del/></w:rPr>"
    change = f"<w:del>{run('60')}<w:r><w:br/></w:r></w:del><w:ins>{run('30')}</w:ins>"
    body = paragraph(f"<w:del>{run('Old clause')}</w:del>", deleted_mark)
    body += paragraph(run("Pay in ") + change, deleted_mark) + paragraph(" days.", in_list())
    body += paragraph(f"<w:moveFrom>{run('Moved')}</w:moveFrom>")
    body += paragraph(run("Note", "<w:vanish/>"), in_list() + "<w:rPr><w:vanish/></w:rPr>")
    body += paragraph(run("Hint", '<w:rStyle w:val="Hint"/>'))
    body += paragraph("Was numbered", f"<w:pPrChange><w:pPr>{in_list()}</w:pPr></w:pPrChange>")
    body += f"<w:tbl>{row(paragraph('Gone'), properties='<w:trPr><w:del/></w:trPr>')}</w:tbl>"
    body += paragraph(run("Shown", '<w:vanish w:val="0"/>'), in_list())
    found = lines(body, numbering=CLAUSES, styles=style("Hint", "<w:rPr><w:vanish/></w:rPr>"))
    assert found == ["1. Pay in 30 days.", "Was numbered", "2. Shown"]


def test_formatting_that_changes_the_meaning_is_kept(lines):
    struck = run("5", "<w:strike/>") + run("00 ", "<w:strike/>")
    power = run("10") + run("6", '<w:vertAlign w:val="superscript"/>')
    half = "<m:f><m:num><m:r><m:t>a+b</m:t></m:r></m:num><m:den><m:t>2</m:t></m:den></m:f>"
    at_most = '<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>'
    body = paragraph(struck + power + at_most + f"<m:oMath>{half}</m:oMath>")
    assert lines(body) == ["~~500~~ 10⁶≤(a+b)/2"]


def test_fields_and_controls_give_their_values(lines):
    def control(content, properties=""):
        return (
            f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"
        )

    choices = '<w:result w:val="1"/><w:listEntry w:val="Low"/><w:listEntry w:val="High"/>'
    code = "<w:r><w:instrText>IF </w:instrText></w:r>"
    parts = [
        field(code + field(code, "inner"), "4.2"),
        field(code, data='<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'),
        field(code, data='<w:checkBox><w:default w:val="0"/></w:checkBox>'),
        field(code, data=f"<w:ddList>{choices}</w:ddList>"),
        '<w:r><w:sym w:font="Wingdings 2" w:char="0052"/></w:r>',
        control(run("Norvik")) + control(run("Click to enter"), "<w:showingPlcHdr/>"),
        f'<w:hyperlink r:id="none">{run("portal")}</w:hyperlink>',
    ]
    assert lines(control(paragraph(run(" ").join(parts)))) == ["4.2 ☒ ☐ High ☑ Norvik portal"]


def test_a_field_that_never_ends_hides_no_later_paragraph(lines):
    assert lines(paragraph('<w:r><w:fldChar w:fldCharType="begin"/></w:r>') + paragraph("x")) == [
        "x"
    ]


def test_text_boxes_notes_and_headers_are_each_read_once(lines):
    box = f"<w:txbxContent>{paragraph('In the box')}</w:txbxContent>"
    both = f"<mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>"
    body = paragraph(
        run("Meals")
        + f"<w:r><mc:AlternateContent>{both}</mc:AlternateContent></w:r>"
        + run(" are paid.")
        + '<w:r><w:footnoteReference w:id="5"/></w:r>'
    )
    body += '<w:sectPr><w:headerReference r:id="header"/></w:sectPr>' * 2
    notes = f'<w:footnote w:id="5">{paragraph("Not drinks.")}</w:footnote>'
    found = lines(body, footnotes=notes, header=paragraph("Version 3") + paragraph("12"))
    assert found == ["Meals are paid.[1]", "In the box", "[1] Not drinks.", "Version 3"]


def wide(text, columns):
    return f'<w:tcPr><w:gridSpan w:val="{columns}"/></w:tcPr>' + paragraph(text)


def test_a_cell_merged_across_leaves_each_value_under_its_heading(lines):
    rows = row(*map(paragraph, ["Role", "Read", "Write", "Admin"]))
    rows += row(paragraph("Agent"), wide("Yes", 2), paragraph("No"))
    rows += row(paragraph("Ask"), properties='<w:trPr><w:gridBefore w:val="3"/></w:trPr>')
    assert lines(f"<w:tbl>{rows}</w:tbl>")[1:] == ["Agent | Yes | Yes | No", "|  |  | Ask"]


def test_borders_that_almost_meet_make_no_column(lines):
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in (2000, 15, 2000))
    rows = row(paragraph("Role"), wide("Read", 2)) + row(wide("Agent", 2), paragraph("Yes"))
    table = f"<w:tbl><w:tblGrid>{grid}</w:tblGrid>{rows}</w:tbl>"
    assert lines(table) == ["Role | Read", "Agent | Yes"]


def test_a_merged_cell_is_repeated_in_each_of_its_rows_and_a_nested_table_keeps_its_own(lines):
    first = '<w:tcPr><w:vMerge w:val="restart"/></w:tcPr>' + paragraph("Norvik")
    inner = row(paragraph("May"), paragraph("3")) + row(paragraph("June"), paragraph("4"))
    rows = row(first, paragraph("R-1"))
    rows += row("<w:tcPr><w:vMerge/></w:tcPr><w:p/>", f"<w:tbl>{inner}</w:tbl>")
    assert lines(f"<w:tbl>{rows}</w:tbl>") == ["Norvik | R-1", "Norvik | [May | 3] [June | 4]"]


@pytest.mark.parametrize("name", ["a.docx", "a.docm", "a.dotx"])
def test_the_strict_format_templates_and_files_with_macros_are_read(lines, name):
    assert lines(items([0]), name, STRICT, numbering=CLAUSES) == ["1. x"]


def test_a_page_that_a_generator_inserted_is_read_or_reported_as_missing(write, lines):
    body = paragraph("Before") + '<w:altChunk r:id="aFChunk"/>'
    page = "MIME-Version: 1.0\nContent-Type: text/html\n\n<p>Inserted</p>"
    assert lines(body, page=page) == ["Before", "Inserted"]
    assert "inserted file" in formats.read(write(body)).problems[0]


@pytest.mark.parametrize("target", ["../NULL", "media/none.png", "#_top", "http://[bad", ""])
@pytest.mark.parametrize("kind", ["image", "hyperlink", "numbering", "footer", "notesSlide"])
@pytest.mark.parametrize("name", ["a.docx", "a.pptx"])
def test_a_relationship_that_points_at_nothing_does_no_harm(tmp_path, name, kind, target):
    if name == "a.docx":
        original = docx.Document()
        original.add_paragraph("Wear a badge.")
    else:
        original = pptx.Presentation()
        original.slides.add_slide(original.slide_layouts[5]).shapes.title.text = "Wear a badge."
    original.save(tmp_path / "whole")
    link = f'<Relationship Id="x" Type="{TRANSITIONAL[1]}/{kind}" Target="{target}"/>'.encode()
    with (
        zipfile.ZipFile(tmp_path / "whole") as whole,
        zipfile.ZipFile(tmp_path / name, "w") as copy,
    ):
        for part in whole.namelist():
            end = b"</Relationships>"
            copy.writestr(part, whole.read(part).replace(end, link + end))
    assert lines_in(tmp_path / name) == ["Wear a badge."]


def test_slides_give_their_automatic_numbers_and_merged_cells(tmp_path):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    frame = shapes.add_textbox(0, 0, 9, 9).text_frame
    frame.text = "Order\nPay"
    for each in frame.paragraphs:
        properties = each._p.get_or_add_pPr()
        tag = properties.tag.replace("pPr", "buAutoNum")
        properties.append(properties.makeelement(tag, {"type": "alphaLcParenR"}))
    table = shapes.add_table(2, 2, 0, 0, 9, 9).table
    table.cell(0, 0).merge(table.cell(1, 0))
    table.cell(0, 0).text, table.cell(0, 1).text, table.cell(1, 1).text = "Norvik", "R-1", "R-2"
    deck.save(tmp_path / "a.pptx")
    assert lines_in(tmp_path / "a.pptx") == ["a) Order", "b) Pay", "Norvik | R-1", "Norvik | R-2"]


def test_a_control_that_a_program_filled_is_read_though_marked_as_a_placeholder(lines):
    def control(text):
        marks = '<w:placeholder><w:docPart w:val="A"/></w:placeholder><w:showingPlcHdr/>'
        return f"<w:sdt><w:sdtPr>{marks}</w:sdtPr><w:sdtContent>{run(text)}</w:sdtContent></w:sdt>"

    glossary = (
        '<w:docParts><w:docPart><w:docPartPr><w:name w:val="A"/></w:docPartPr>'
        f"<w:docPartBody>{paragraph(run('Enter ') + run('a name'))}</w:docPartBody>"
        "</w:docPart></w:docParts>"
    )
    body = paragraph(control("Norvik Valves")) + paragraph(control("Enter a name"))
    assert lines(body, glossaryDocument=glossary) == ["Norvik Valves"]
