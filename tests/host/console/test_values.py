"""Results, reports and failures as people read them."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import html

from trunkline.console.i18n import using_language
from trunkline.console.renderer import _TEMPLATES
from trunkline.console.results.failure_text import plain_message
from trunkline.console.results.links import Links
from trunkline.console.results.report import view_report
from trunkline.console.results.supplier_charts import draw_history
from trunkline.console.results.values import MAX_ROWS, ValueReader


def draw(value, is_shipped=True, **options):
    options["is_shipped"] = is_shipped
    template = _TEMPLATES.from_string('{% import "results.html" as r %}{{ r.value(v, true) }}')
    return html.fromstring(f"<div>{template.render(v=ValueReader(**options).read(value))}</div>")


def text(value, **options):
    return " ".join(" ".join(draw(value, **options).itertext()).split())


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"amount": "1234567.5", "currency": "USD"}, "1,234,567.50 USD"),
        ({"amount": "0.12345", "currency": "USD"}, "0.12345 USD"),
        ({"amount": "-1200", "currency": "JPY"}, "-1,200 JPY"),
        ({"amount": 1250, "currency": "usd"}, "Amount 1,250 Currency usd"),
        ({"value": "1234"}, "Value 1234"),
        ({"year": 2026, "total": 12000}, "Year 2026 Total 12,000"),
        ({"due": "2026-02-28", "code": "2026-02-30"}, "Due Feb 28, 2026 Code 2026-02-30"),
        ({"assignee": None, "pointer": None, "hits": []}, "Assignee Unassigned Hits None"),
        ({"status": "on_hold", "done": False}, "Status On hold Done No"),
    ],
)
def test_values_are_formatted_and_never_changed(value, shown):
    assert text(value) == shown


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (
            {"-5": 1, "DB_HOST": 2, "2027-01-02": 3, "dryRun": 4},
            "-5 1 DB_HOST 2 2027-01-02 3 Dry run 4",
        ),
        ({"close": 1.5, "status": "open"}, "Close 1.5 Status open"),
        ({"total": "3", "currency": "EUR"}, "Total 3 Currency EUR"),
        (
            {"amount": 100, "price": "2.5", "currency": "USD"},
            "Amount 100 Price 2.50 USD Currency USD",
        ),
    ],
)
def test_another_makers_keys_and_words_keep_their_meaning(value, shown):
    with using_language("zh"):
        assert text(value, is_shipped=False) == shown


def test_in_chinese_labels_dates_and_words_are_chinese():
    with using_language("zh"):
        assert (
            text({"due": "2026-02-28", "status": "on_hold"}) == "到期日 2026年2月28日 状态 已暂停"
        )


def test_what_a_person_approves_is_shown_whole_with_its_invisible_characters():
    value = {"to": "a\u202eb", "note": "", "cc": None, "status": "on_hold", "on": "2026-02-28"}
    assert text(value, is_exact=True) == (
        'To a\\u202eb Note "" Cc null Status on_hold On 2026-02-28'
    )
    assert text({"env": {"db_host": "a"}}, is_exact=True) == "Env db_host a"
    assert text(list(range(MAX_ROWS + 1)), is_exact=True).endswith(str(MAX_ROWS))


def test_a_long_list_is_a_table_that_says_what_it_leaves_out():
    drawn = draw([{"n": n, "tags": ["a"], "body": "x" * 500} for n in range(MAX_ROWS + 7)])
    assert [cell.text for cell in drawn.iter("th")] == ["N", "Tags"]
    assert len(drawn.findall(".//tbody")) == MAX_ROWS
    assert "7 more are only in the JSON." in drawn.text_content()


_MARKUP = "<b onclick=x>"
_KEYS = st.sampled_from(["amount", "currency", "status", "uri", "title", "key", _MARKUP, ""])
_JSON = st.recursive(
    st.sampled_from([None, True, 1e300, -3, "", "USD", "9.5", _MARKUP, "ticket:///" + _MARKUP])
    | st.sampled_from(["0001-01-01T00:00+23:59", "9999-12-31T23:59:59-12:00", "javascript:x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(_JSON, st.booleans())
def test_any_json_is_drawn_and_stays_text(value, is_exact):
    drawn = draw(value, find_link=Links().find, is_exact=is_exact)
    assert not drawn.findall(".//b")
    assert all(link.get("href").startswith("/console/") for link in drawn.iter("a"))
    assert view_report("x", value, value, Links())[-1].kind == "prose"


def test_a_report_keeps_its_order_and_the_lines_that_its_display_does_not_match():
    display = {
        "tables": [{"text": "- a\n- b", "rows": [{"n": 1}]}, {"text": "gone", "rows": [{"n": 2}]}],
        "verdict": {"level": "bad", "text": "Acme\nHigh risk."},
    }
    parts = view_report("Hi.\nAcme\nHigh risk.\n- a\n- b\nBye.", display, [], Links())
    assert [part.kind for part in parts] == ["prose", "verdict", "prose", "table", "prose"]
    assert (parts[1].label, parts[1].style, parts[-1].text) == ("Acme", "bad", "\nBye.")


def test_a_chart_keeps_currencies_apart_and_tells_no_records_from_zero():
    def quarter(start, late, **spend):
        sums = [{"amount": amount, "currency": code} for code, amount in spend.items()]
        return {"start": start, "on_time": 3, "late": late, "spend": sums}

    history = [quarter("2026-01-01", 1, USD="1500", EUR="0"), quarter("2026-04-01", 0, USD="750")]
    deliveries, dollars, euros = draw_history(history)
    assert [one.height for one in deliveries.bars[0].segments] == [75, 25]
    assert [(bar.figure, bar.segments[0].height) for bar in dollars.bars] == [
        ("1.5K", 100),
        ("750", 50),
    ]
    assert [bar.description for bar in euros.bars] == ["0 EUR", "No records"]
    assert draw_history([{"start": "soon"}]) == draw_history(None) == []


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        ("No invoice 'x'. Find it with list_payments.", "No invoice 'x'."),
        ("The tool failed: Amount__c is missing.", "Amount__c is missing."),
        (
            "The tool failed: No `a.b`. Ask the user for repo:write.",
            "No `a.b`. Ask the user for repo:write.",
        ),
        ("没有发票。可用 list_payments 查找。", "没有发票。"),
        ("s__list_payments failed. Try later, or tell the user.", "“List payments” failed."),
        ("It changed. Run `trunkline pins accept s`. Nothing ran.", "It changed. Nothing ran."),
        (
            "No file 'list_payments'. Give a supplier_id.",
            "No file 'list_payments'. Give a supplier_id.",
        ),
    ],
)
def test_a_failure_names_no_tool_and_no_command(message, plain):
    tools = [SimpleNamespace(name="s__list_payments", own_name="list_payments")]
    assert plain_message(message, tools) == plain
