import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_knowledge import formats
from trunkline_knowledge.cleanup import clean_text

VISITORS = ["Visitors must sign in at the", "front desk and wear a badge", "until they leave."]
FORKLIFTS = ["Forklifts may be driven only", "by staff who hold a current", "licence to do so."]
PARKING = ["Cars are parked behind the", "depot, and never beside the", "gate or the ramp."]
FONTS = (
    "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica"
    "/Encoding<</Differences[200/fi]>>>>"
    "/C<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts["
    "<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light"
    "/FontDescriptor<</FontName/STSong-Light/Flags 6/Ascent 880/Descent -120>>"
    "/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>>>"
)


def drawn(placed):
    def shown(text):
        if text.isascii():
            return f"/F 11 Tf ({text})"
        return f"/C 11 Tf <{text.encode('utf-16-be').hex()}>"

    return "".join(f"BT {x} {y} Td {shown(text)} Tj ET\n" for x, y, text in placed)


def across(*columns, top=700, step=180):
    """Columns, drawn line by line."""
    rows = range(max(map(len, columns)))
    return [
        (50 + step * at, top - 14 * row, column[row])
        for row in rows
        for at, column in enumerate(columns)
        if row < len(column) and column[row]
    ]


def widget(x, y, keys, width=120):
    return f"/Subtype/Widget/Rect[{x} {y - 3} {x + width} {y + 11}]{keys}"


def check_box(x, y, name, state):
    looks = "/AP<</N<</Yes 4 0 R/Off 4 0 R>>>>"
    return widget(x, y, f"/FT/Btn/T({name})/V/{state}/AS/{state}{looks}", 12)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pdf") / "a.pdf"

    def read(placed, annotations=(), before="", page="", has_form=True):
        references = " ".join(f"{5 + at} 0 R" for at in range(len(annotations)))
        form = f"/AcroForm<</Fields[{references}]>>" if annotations and has_form else ""
        stream = before + drawn(placed)
        objects = [
            f"<</Type/Catalog/Pages 2 0 R{form}>>",
            "<</Type/Pages/Kids[3 0 R]/Count 1>>",
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 800 800]/Resources<<{FONTS}>>"
            f"/Contents 4 0 R/Annots[{references}]{page}>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
            *(f"<</Type/Annot{keys}>>" for keys in annotations),
        ]
        body = "".join(f"{at} 0 obj\n{each}\nendobj\n" for at, each in enumerate(objects, 1))
        path.write_text(f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF")
        return formats.read(path)

    return read


@pytest.fixture(scope="module")
def lines(read):
    def lines(*arguments, **options):
        contents = read(*arguments, **options)
        assert not contents.problems
        return [
            line for line in clean_text(contents.documents[0].sections[0].text).split("\n") if line
        ]

    return lines


@pytest.mark.parametrize("count", [2, 3])
def test_columns_drawn_across_are_read_down_between_their_title_and_footer(lines, count):
    columns = [VISITORS, FORKLIFTS, PARKING][:count]
    title, footer = "Rules for everyone who works at or visits the north depot", "Page 1"
    placed = [(50, 720, title), *across(*columns), (50, 100, footer)]
    assert lines(placed) == [title, *(line for column in columns for line in column), footer]


@pytest.mark.parametrize(
    ("matrix", "rotation"),
    [("0 1 -1 0 800 0", 90), ("-1 0 0 -1 800 800", 180), ("0 -1 1 0 0 800", 270), ("", 90)],
)
def test_a_rotated_page_is_read_as_it_is_shown(lines, matrix, rotation):
    options = {"before": f"{matrix} cm\n" if matrix else "", "page": f"/Rotate {rotation}"}
    assert lines(across(VISITORS, FORKLIFTS), **options) == VISITORS + FORKLIFTS


def test_columns_need_not_share_their_baselines_or_their_length(lines):
    placed = [(x, y - 6 if x > 50 else y, text) for x, y, text in across(VISITORS * 2, FORKLIFTS)]
    assert lines(placed) == VISITORS * 2 + FORKLIFTS


def test_chinese_columns_are_read_down_and_their_lines_are_joined(lines):
    left = ["来访人员必须在前台登记，", "并在离开厂区之前始终佩戴", "访客证。"]
    right = ["叉车只能由持有有效证件的", "员工驾驶，其他人员一律不", "得操作。"]
    assert lines(across(left, right)) == ["".join(left), "".join(right)]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(24, 34), min_size=2, max_size=3), st.integers(1, 5))
def test_running_text_is_whole_at_any_width(lines, widths, repeats):
    texts = [" ".join(each * repeats) for each in (VISITORS, FORKLIFTS, PARKING)][: len(widths)]
    columns = [textwrap.wrap(text, width) for text, width in zip(texts, widths, strict=True)]
    assert " ".join(lines(across(*columns, step=220))) == " ".join(texts)


@pytest.mark.parametrize(
    "columns",
    [
        (["Role", "Clerk", "Manager"], ["Limit", "5,000", "50,000"]),
        (["Supplier name:", "Country:", "Terms:"], ["Norvik Valves", "Norway", "30 days net"]),
        (
            ["The printer does not start.", "The tunnel drops at night.", "The badge is refused."],
            ["Replace the fuse at the back.", "Update the client first.", "Ask the front desk."],
        ),
        (
            ["reset a forgotten password", "order a new laptop bag", "book a meeting room"],
            ["ask the service desk first", "use the ordering portal", "call the front desk"],
        ),
        (["职务", "经办员", "部门经理"], ["审批额度", "五千元", "五万元"]),
    ],
)
def test_a_table_keeps_its_rows(lines, columns):
    assert lines(across(*columns)) == [" ".join(row) for row in zip(*columns, strict=True)]


def test_a_table_of_long_cells_keeps_each_cell_whole_and_beside_its_neighbour(lines):
    placed = across(VISITORS, FORKLIFTS) + across(PARKING, VISITORS, top=650)
    assert lines(placed) == VISITORS + FORKLIFTS + PARKING + VISITORS


def test_a_table_under_columns_keeps_its_rows(lines):
    table = across(["Role", "Clerk", "Manager"], ["Limit", "5,000", "50,000"], top=640)
    rows = ["Role Limit", "Clerk 5,000", "Manager 50,000"]
    assert lines(across(VISITORS, FORKLIFTS) + table) == VISITORS + FORKLIFTS + rows


@pytest.mark.parametrize(
    "columns",
    [
        (["Role", "Clerk", "Manager"], ["Limit", "EUR 5,000", "30 days"]),
        (["Role", "Clerk", "Manager"], ["Site", "North", "South"], ["Shift", "Day", "Night"]),
        (["Supplier:", "Country:"], ["Norvik Valves", "Norway"]),
    ],
)
def test_cells_drawn_column_by_column_are_put_in_their_rows(lines, columns):
    placed = sorted(across(*columns), key=lambda each: each[0])
    assert lines(placed) == [" ".join(row) for row in zip(*columns, strict=True)]


def test_two_addresses_side_by_side_stay_apart(lines):
    left, right = ["Bill to", "Norvik", "1 Quay Street"], ["Ship to", "Orrin", "9 Mill Road"]
    assert lines(sorted(across(left, right), key=lambda each: each[0])) == left + right


def test_a_hyphen_at_a_line_end_stays_only_where_it_is_part_of_the_word(lines):
    text = [
        "An e-mail about reim-",
        "bursement is an e-",
        "mail on ISO-",
        "9001, \\310led for inspec-",
    ]
    text += ["tion by the one depart-", "ment that pays for it."]
    assert lines(across(text)) == [
        "An e-mail about reimbursement is an e-mail on ISO-9001, filed for inspection by the one "
        "department that pays for it."
    ]


@pytest.mark.parametrize(
    "text",
    [
        ["Then run systemctl daemon-", "reload as the administrator."],
        ["Run apt-get on web-one or web-two, then daemon-", "reload and ssh-", "keygen there."],
    ],
)
def test_breaks_that_typed_hyphens_explain_keep_their_hyphens(lines, text):
    assert lines(across(text)) == ["".join(text)]


def test_one_word_with_two_spellings_takes_no_other_hyphen_away(lines):
    text = ["After setup of web-one, web-two and web-ten, set-", "up needs daemon-", "reload."]
    assert lines(across(text))[0].endswith("setup needs daemon-reload.")


@pytest.mark.parametrize(
    "code",
    [
        ("https://it.example/self-", "service"),
        ("https://it.example/v2-", "setup"),
        ("/etc/cron-", "daily"),
        ("--dry-", "run"),
        ("help-", "desk@it.example"),
        ("backup-", "nightly.sh"),
    ],
)
def test_an_address_or_option_keeps_its_hyphen_among_hyphenated_words(lines, code):
    text = ["For reim-", "bursement and inspec-", "tion in your depart-", f"ment use {code[0]}"]
    [line] = lines(across([*text, f"{code[1]} today."]))
    assert line == f"For reimbursement and inspection in your department use {''.join(code)} today."


def shifted(*pieces, matrix="1 0 0 1 50 700"):
    """One line of texts, each with its size and its rise above the baseline."""
    shown = " ".join(f"/F {size} Tf {rise} Ts ({text}) Tj" for text, size, rise in pieces)
    return f"BT {matrix} Tm {shown} 0 Ts ET\n"


@pytest.mark.parametrize("matrix", ["1 0 0 1 50 700", "0 1 -1 0 300 50"])
@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        ([("EUR 500", 12, 0), ("2", 10, 5), (" a year", 12, 0)], "EUR 500² a year"),
        ([("Wait 10", 12, 0), ("-12", 8, 4), (".", 12, 0)], "Wait 10⁻¹²."),
        ([("3", 8, 4), ("500 is the cap", 12, 0)], "³500 is the cap"),
        ([("The 1", 12, 0), ("st", 10, 5), (" of May", 12, 0)], "The 1st of May"),
        ([("Pure H", 12, 0), ("2", 10, -5), ("O", 12, 0)], "Pure H2O"),
        ([("Room 1", 12, 0), ("01", 8, 0)], "Room 101"),
        ([("Room 1", 12, 0), ("01", 12, 1)], "Room 101"),
    ],
)
def test_a_superscript_is_not_a_digit_of_its_number_and_ends_no_line(lines, pieces, text, matrix):
    assert lines([], before=shifted(*pieces, matrix=matrix)) == [text]


def test_a_word_that_is_broken_in_either_column_is_joined(lines):
    left = ["Every claim for a reim-", "bursement is paid in May."]
    right = ["Forklifts need an inspec-", "tion once in every year."]
    assert lines(across(left, right)) == [
        "Every claim for a reimbursement is paid in May.",
        "Forklifts need an inspection once in every year.",
    ]


@pytest.mark.parametrize("has_form", [True, False])
def test_what_was_typed_and_ticked_is_put_beside_its_label(lines, has_form):
    placed = [(50, 700, "Supplier: __________"), (300, 700, "Country:"), (50, 670, "Audited?")]
    placed += [(166, 670, "Yes"), (226, 670, "No"), (50, 640, "Phone:"), (50, 610, "PIN:")]
    fields = [
        widget(350, 700, "/FT/Tx/T(c)/V<FEFF632A5A01>"),
        widget(100, 700, "/FT/Tx/T(s)/V(Norvik Valves)"),
        check_box(150, 670, "y", "Off"),
        check_box(210, 670, "n", "Yes"),
        widget(100, 640, "/FT/Tx/T(p)"),
        widget(100, 610, "/FT/Tx/T(pin)/Ff 8192/V(1234)"),
        widget(100, 500, "/FT/Tx/T(h)/F 2/V(hidden)"),
        widget(100, 400, "/FT/Tx/T(f9)/TU(Remarks)/V(None so far)"),
    ]
    assert lines(placed, fields, has_form=has_form) == [
        "Supplier: Norvik Valves Country: 挪威",
        "Audited? ☐ Yes ☒ No",
        "Phone:",
        "PIN:",
        "Remarks: None so far",
    ]


def test_a_box_after_its_caption_and_a_field_under_its_label_are_matched(lines):
    placed = [(50, 700, "Yes"), (95, 700, "No"), (50, 650, "Town"), (250, 650, "Street")]
    fields = [check_box(75, 700, "y", "Yes"), check_box(115, 700, "n", "Off")]
    fields += [widget(50, 633, "/FT/Tx/T(t)/V(Bergen)"), widget(250, 633, "/FT/Tx/T(s)/V(Quay)")]
    assert lines(placed, fields) == ["Yes ☒ No ☐", "Town Bergen Street Quay"]


def test_a_choice_is_read_as_the_list_shows_it(lines):
    options = "/Opt[[(DE)(Germany)][(NO)(Norway)][(SE)(Sweden)]]"
    fields = [
        widget(150, 700, f"/FT/Ch/Ff 131072/T(a){options}/V(NO)"),
        widget(150, 670, f"/FT/Ch/Ff 2097152/T(b){options}/V[(DE)(SE)]"),
    ]
    placed = [(50, 700, "Seat:"), (50, 670, "Markets:")]
    assert lines(placed, fields) == ["Seat: Norway", "Markets: Germany, Sweden"]


def test_text_typed_onto_the_page_is_read_and_a_comment_is_not(lines):
    typed = "/Subtype/FreeText/Rect[150 697 300 711]/Contents(Norvik Valves)"
    comment = "/Subtype/Text/Rect[400 697 410 711]/Contents(Is this right?)"
    assert lines([(50, 700, "Supplier:")], [typed, comment], has_form=False) == [
        "Supplier: Norvik Valves"
    ]


def test_a_scan_that_carries_a_stamp_is_still_reported_as_a_scan(read):
    picture = "q 800 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q\n"
    contents = read([(50, 20, "Scanned on floor 2")], before=picture)
    assert contents.problems == ["no text on page 1, probably a scan"]


@pytest.mark.parametrize(
    ("other", "word"), [("Plain", "cutting-edge"), ("Cuttingedge", "cuttingedge")]
)
def test_a_long_text_that_breaks_no_words_keeps_a_hyphen_at_a_line_end(lines, other, word):
    text = ["We buy cutting-", "edge tools.", *[f"{other} line."] * 110]
    placed = [(50, 1600 - 14 * at, line) for at, line in enumerate(text)]
    assert lines(placed, page="/MediaBox[0 0 800 1700]")[0] == f"We buy {word} tools."
