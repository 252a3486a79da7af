"""A hit's `match` and `quote`."""

import random

import pytest

from embeddings_service import SYNONYMS, serve_embeddings
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_knowledge.knowledge_base import KnowledgeBase
from trunkline_knowledge.quotes import QUOTE_CHARS
from trunkline_knowledge.sentences import sentence_spans

GUIDE = """# Office guide

## Parking

A parking space costs 40 USD a month. Visitors from Lisbon park for free.

## Badges

For a lost badge, fill in form B-2 at reception.

## Printer fault PR-4410

Open the tray and clear the roller.

## Parental leave

A parent has 22 weeks. The office manager signs the request.
"""
RULES = """# 行政规定

## 婚假

登记结婚的员工享有十天婚假。

## 会议室

会议室须提前预订，单次不超过两小时。

## 用车

长途用车须有两名司机随行。
"""
FILLER = "The committee reads each report and files it with the other papers of that year. "


@pytest.fixture
def office(indexed):
    indexed.put("guide.md", GUIDE)
    indexed.put("rules.md", RULES)
    indexed.index()
    return indexed


def test_the_passage_that_answers_is_first_and_strong(office):
    for query, quote in {
        "lost my visitor badge, can I still get in": "For a lost badge",
        "How much does parking cost?": "A parking space",
        "2026-01-09 printd[12]: job 7 failed with PR-4410 on floor 2": "Open the tray",
        "顺便问下婚假有几天": "登记结婚",
        "去外地用车要带几名司机？": "长途用车",
    }.items():
        first, *others = office.search(query).hits
        assert (first.match, first.quote.startswith(quote)) == ("strong", True), query
        assert all(hit.match != "strong" for hit in others)


def test_a_shared_word_or_theme_is_not_strong(office):
    for query in (
        "what's the weather in Lisbon",
        "what is the sick leave policy",
        "office guide",
        "who is the office manager",
        "the parking gate is stuck",
        "printer fault PR-9999, the tray and roller are clear",
        "员工有几天产假",
        "how many weeks of sick leave do I get",
        "what is the manager's dress policy for a parent?",
        "会议室的空调坏了",
    ):
        hits = office.search(query).hits
        assert hits and all(hit.match != "strong" for hit in hits), query


def test_small_talk_is_weak(office):
    for query in (
        "thanks, that's all for today",
        "is it a good day?",
        "Is Postgres free software?",
        "明天北京会下雨吗",
        "的",
        "?",
    ):
        found = office.search(query)
        assert not found.confident and all(hit.match == "weak" for hit in found.hits), query


def test_many_passages_on_a_theme_do_not_hide_the_one_that_answers(office):
    sections = (f"## Part {n}\n\nBadge design, badge colours and badge history." for n in range(25))
    office.put("design.md", "# Badge design\n\n" + "\n\n".join(sections))
    office.index()
    first = office.search("what do I do about a lost badge").hits[0]
    assert (first.location, first.match) == ("Office guide > Badges", "strong")


def test_the_best_phrasing_and_the_glossary_count(office):
    assert office.search("wedding holiday", "婚假有几天").hits[0].match == "strong"
    office.put("glossary.yaml", "车位: [parking space]")
    office.index()
    assert office.search("车位").hits[0].match == "strong"


def test_a_word_of_a_hidden_document_changes_no_verdict(office):
    def verdict(word):
        [hit] = office.search(f"lost badge {word}?", caller=reader, limit=1, explain=True).hits
        return next(part for part in hit.why.split("; ") if "evidence" in part)

    reader = Caller("reader", frozenset({"read"}))
    for number in range(5):
        office.put(f"hr/{number}.md", f"Bluebird {number}")
    office.index("hr", "people", "hr")
    assert verdict("bluebird") == verdict("redwing")


def test_a_long_passage_is_quoted_where_it_answers(indexed):
    answer = "To report a leak:\n1. Close the valve.\n2. Call 555-0142."
    indexed.put("a.txt", f"{FILLER * 9}\n\n{answer}\n\n{FILLER * 9}")
    indexed.index()
    [hit] = indexed.search("how do I report a leak").hits
    assert hit.quote.startswith(answer) and hit.quote.endswith("year.")


def test_with_no_shared_word_the_quote_is_chosen_by_meaning(db, indexed, monkeypatch):
    monkeypatch.setitem(SYNONYMS, "汽车", "car")
    others = " ".join(f"Alpha{n} beta{n}." for n in range(50))
    indexed.put("a.txt", f"{others}\n\n{'Car car car. ' * 30}")
    indexed.index()
    with serve_embeddings() as service, KnowledgeBase.open(db, service.endpoint) as knowledge_base:
        knowledge_base.embed()
        [hit] = knowledge_base.search(LOCAL, ["汽车?"]).hits
    assert hit.match == "strong" and hit.quote.endswith("Car car car.")


def test_sentences_keep_wrapped_lines_items_and_code_whole():
    parts = [
        "Setup",
        "Ask Dr. Lee, e.g. by mail, about version 5.2 of the\nclient.",
        "Then wait.",
        "1. Run it.",
        "```\nstop. Start\n\nagain\n```",
        "| a | b |",
        "先备份。",
        "再重启！",
    ]
    text = "{}\n{} {}\n{}\n{}\n{}\n\n{}{}".format(*parts)
    assert [text[start:end] for start, end in sentence_spans(text)] == parts


@pytest.mark.parametrize("seed", range(4))
def test_any_quote_is_a_short_part_of_its_passage(indexed, seed):
    chance = random.Random(seed)
    pieces = [
        "word ",
        "Valve ",
        "阀门",
        "。",
        ". ",
        "\n",
        "\n\n",
        "\n- ",
        "\n```\n",
        "|",
        "1. ",
        "x" * 90,
    ]
    for number in range(25):
        weights = [chance.random() ** 4 for _ in pieces]
        text = "".join(chance.choices(pieces, weights, k=chance.randint(1, 700)))
        assert "".join(text.split()) == "".join(
            "".join(text[start:end].split()) for start, end in sentence_spans(text)
        )
        indexed.put(f"{number}.{chance.choice(['md', 'txt'])}", f"# Valve\n\n{text}")
    indexed.index()
    for _ in range(5):
        query = "valve " + "".join(chance.choices(pieces, k=chance.randint(0, 9)))
        for hit in indexed.search(query, limit=50).hits:
            assert hit.quote and hit.quote in hit.text and len(hit.quote) <= 1.5 * QUOTE_CHARS
