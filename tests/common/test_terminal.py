import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.terminal import printable


def test_controls_are_spelled_out_and_ordinary_text_stays():
    assert printable("\x1b[2J\r\x9b\u202e\udcff") == r"\x1b[2J\r\x9b\u202e\udcff"
    assert printable("工单\tC:\\new\n") == "工单\tC:\\new\n"


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(max_codepoint=0x100)))
def test_no_control_but_newline_and_tab_gets_through(text):
    assert {c for c in printable(text) if unicodedata.category(c) == "Cc"} <= {"\n", "\t"}
