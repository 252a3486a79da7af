import docx
import openpyxl
import pptx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_knowledge import formats
from trunkline_knowledge.cleanup import clean_text
from trunkline_knowledge.passages import MAX_PASSAGE_BYTES, split_document, split_text


def parts(path):
    [document] = formats.read(path).documents
    return [(passage.location, passage.text) for passage in split_document(document)]


def pdf_of(*streams):
    """One page for each content stream. PDFium rebuilds the missing cross-references."""
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(streams)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(streams)}>>",
    ]
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for stream in streams:
        contents = f"/Contents {len(objects) + 2} 0 R"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}{contents}>>")
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
    body = "".join(f"{at} 0 obj\n{each}\nendobj\n" for at, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF"


PICTURE = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"


def test_markdown_is_cut_at_headings_but_not_at_comments_in_code(indexed):
    path = indexed.put(
        "a.md", "---\ntitle: Guide\n---\n# VPN\n## Fix\n```\n# run\n```\n\nAfter\n-\nOK"
    )
    assert formats.read(path).documents[0].title == "Guide"
    assert parts(path) == [
        ("VPN > Fix", "VPN\n\nFix\n\n```\n# run\n```"),
        ("VPN > After", "After\n\nOK"),
    ]


def test_html_gives_what_a_reader_sees(indexed):
    page = """<title>T</title><nav><a>Home</a></nav><script>x()</script><h1>Limits</h1>
        <p>A &amp; <b>B</b><table><tr><td><p>Clerk<td>5,000</table><h2>Run</h2><pre>a\n  b</pre>"""
    assert parts(indexed.put("a.HTM", page)) == [
        ("Limits", "Limits\n\nA & B\n\nClerk | 5,000"),
        ("Limits > Run", "Run\n\na\n  b"),
    ]


def test_a_pdf_is_cited_by_page_and_its_scanned_pages_are_named(indexed):
    path = indexed.put("a.pdf", pdf_of(PICTURE, "BT /F 12 Tf 50 700 Td (Reset the router) Tj ET"))
    assert parts(path) == [("page 2", "Reset the router")]
    assert formats.read(path).problems == ["no text on page 1, probably a scan"]


def test_word_keeps_headings_and_tables_in_order(indexed):
    document = docx.Document()
    document.add_heading("Limits", 1)
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Clerk", "5,000"
    document.add_heading("Leave", 2)
    document.add_paragraph("Name a deputy.")
    document.save(indexed.folder / "a.docx")
    assert parts(indexed.folder / "a.docx") == [
        ("Limits", "Limits\n\nClerk | 5,000"),
        ("Limits > Leave", "Leave\n\nName a deputy."),
    ]


def test_slides_bring_their_groups_and_notes(indexed):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6])
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Plan"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.notes_slide.notes_text_frame.text = "Spoken"
    deck.save(indexed.folder / "a.pptx")
    assert parts(indexed.folder / "a.pptx") == [("slide 2", "Plan\n\nGrouped\n\nSpoken")]


def test_a_sheet_is_cited_by_its_own_row_numbers(indexed):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("额度")
    sheet["B3"], sheet["C3"], sheet["B4"], sheet["C4"] = "Role", "Limit", "Clerk", 5000
    book.save(indexed.folder / "a.xlsx")
    text = "Role | Limit\n\nRole: Clerk | Limit: 5000"
    assert parts(indexed.folder / "a.xlsx") == [("额度, rows 3-4", text)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030", "utf-16"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_csv_reads_the_same_however_it_was_saved(indexed, separator, encoding):
    rows = "审批额度\r\n\r\n角色,说明\r\n经办员,先核对，再付款，后归档\r\n".replace(",", separator)
    [(_, text)] = parts(indexed.put("a.csv", rows.encode(encoding)))
    assert text == "审批额度\n\n角色 | 说明\n\n角色: 经办员 | 说明: 先核对，再付款，后归档"


def test_json_lines_list_the_rows_that_they_skip(indexed):
    lines = '{"id": 1, "text": "a"}\n{"id": 2}\n{"id": 1, "text": "b"}\n{"Text": "c"}'
    contents = formats.read(indexed.put("a.jsonl", lines))
    assert [document.id for document in contents.documents] == ["1", "a.jsonl:4"]
    assert [problem[-6:] for problem in contents.problems] == ["line 2", "line 3"]


def test_each_unreadable_file_is_named_every_time_and_the_rest_is_indexed(indexed):
    indexed.put("good.txt", "Reset the router.")
    bad = {"scan.pdf": pdf_of(PICTURE), "cut.docx": "PK", "x.pdf": "no", "a.png": "", "e.md": ""}
    bad |= {"glossary.yaml": "- a list", "cut.jsonl": '{"id": 1, "te', "q.csv": 'a,"b'}
    for name, content in bad.items():
        indexed.put(name, content)
    for report in indexed.index(), indexed.index():
        named = {problem.partition(": ")[0] for problem in report.problems}
        assert named == {str(indexed.folder / name) for name in bad}
        assert (report.read + report.unchanged, report.unreadable) == (1, len(bad))
    assert indexed.names("router") == ["docs/good.txt"]


def test_chinese_survives_line_wraps_and_compatibility_characters():
    assert (
        clean_text("数据权\r\n限，⼈⺠ ⻔ ＶＰＮ ﬁle m²\n\n下一段")
        == "数据权限，人民 门 VPN file m²\n\n下一段"
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "权", "😀", " ", "。", "b. ", "\n\n"]), st.integers(1, 900))
    )
)
def test_passages_are_bounded_overlap_and_lose_nothing(runs):
    text = "".join(piece * count for piece, count in runs)
    pieces = list(split_text(text))
    assert "".join(piece[overlap:] for piece, overlap in pieces) == text
    assert all(len(piece.encode()) <= MAX_PASSAGE_BYTES for piece, _ in pieces)
    assert all(overlap for _, overlap in pieces[1:])


def test_a_row_of_group_names_is_not_taken_for_the_header(indexed):
    path = indexed.put("a.csv", "Who,Values,\nrole,limit,note\nClerk,5000,\x1b[32mnew\x1b[0m\n")
    assert parts(path)[0][1].endswith("role: Clerk | limit: 5000 | note: new")
