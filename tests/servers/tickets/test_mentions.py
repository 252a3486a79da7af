import random

import pytest

from trunkline_common.errors import Failure
from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_common.server_kit.mentions import MAX_MENTIONS
from trunkline_tickets.filters import Filters
from trunkline_tickets.imported import ImportedTicket
from trunkline_tickets.store import TicketStore

TICKETS = [
    ImportedTicket("OPS-3", "OPS", "A", status="In Progress", priority="Blocker", labels=("c++",)),
    ImportedTicket("OPS-12", "OPS", "B", assignee="Özlem Yıldız", labels=("auth", "网络")),
    ImportedTicket("IT-3", "IT", "C", status="Closed", resolution="Won't Fix", assignee="王小明"),
    ImportedTicket("13579827", "HADOOP", "D", assignee="will.ng@example.com"),
    ImportedTicket("acme/web#77", "web", "E"),
    ImportedTicket("INC0010023", "INC", "F"),
]


@pytest.fixture
def store(db):
    with TicketStore.open(db, "off") as store:
        store.load(TICKETS)
        yield store


def found(store, text, caller=LOCAL):
    return [
        (m.kind, text[m.start : m.end], m.value, m.match)
        for m in store.find_mentions(caller, text).mentions
    ]


def test_a_key_is_found_however_it_is_written(store):
    for text, written, key, match in [
        ("status of OPS-3?", "OPS-3", "OPS-3", "whole"),
        ("ops 3 please", "ops 3", "OPS-3", "whole"),
        ("看下ＯＰＳ－３的状态", "ＯＰＳ－３", "OPS-3", "whole"),
        ("ß ﬁ https://x.example/browse/OPS-12?focus=1", "OPS-12", "OPS-12", "whole"),
        ("工单13579827呢", "13579827", "13579827", "whole"),
        ("see HADOOP-13579827.", "HADOOP-13579827", "13579827", "whole"),
        ("and #12", "#12", "OPS-12", "whole"),
        ("room 12", "12", "OPS-12", "part"),
        ("I tried it 3 times", "it 3", "IT-3", "part"),
        ("(acme/web#77)", "acme/web#77", "acme/web#77", "whole"),
        ("inc0010023", "inc0010023", "INC0010023", "whole"),
    ]:
        tickets = [each for each in found(store, text) if "ticket" in each[0]]
        assert tickets == [("ticket", written, key, match)]
        assert store.get(LOCAL, written).key == key


def test_numbers_and_codes_that_are_no_keys_are_left_alone(store):
    for text in ("2024-12-03", "3.12", "12:30", "12,000", "$12", "FP-12", "hadoop-3.3", "SHOPS-3"):
        assert not [each for each in found(store, text) if "ticket" in each[0]], text


def test_a_number_that_several_projects_have_is_no_whole_mention(store):
    assert found(store, "#3") == [("ticket", "#3", key, "part") for key in ("IT-3", "OPS-3")]
    with pytest.raises(Failure, match="It may mean: IT-3, OPS-3"):
        store.get(LOCAL, "#3")


def test_a_key_that_a_known_project_lacks_is_missing(store):
    for key in ("OPS-99", "OPS-13579827", "INC0010024"):
        assert found(store, key.lower())[0] == ("missing_ticket", key.lower(), key, "whole")


def test_filter_values_are_found_as_whole_words(store):
    text = "in-progress blockers in Hadoop, wontfix, C++, ÖZLEM YILDIZ's, 网络问题给小明"
    assert found(store, text) == [
        ("status", "in-progress", "In Progress", "whole"),
        ("priority", "blockers", "Blocker", "whole"),
        ("project", "Hadoop", "HADOOP", "whole"),
        ("resolution", "wontfix", "Won't Fix", "whole"),
        ("label", "C++", "c++", "whole"),
        ("assignee", "ÖZLEM YILDIZ", "Özlem Yıldız", "whole"),
        ("label", "网络", "网络", "whole"),
        ("assignee", "小明", "王小明", "part"),
    ]
    for kind, _, value, _ in found(store, text):
        assert store.search(LOCAL, "", Filters(**{kind: value})).total == 1
    assert found(store, "the author of ERR_AUTH_FAILED drops vitamin c") == []


def test_an_ordinary_word_is_a_name_only_by_its_capitals(store):
    assert found(store, "Will it work? It will.") == []
    assert [each[0] for each in found(store, "ask Will about IT")] == ["assignee", "project"]


def test_nothing_of_a_hidden_project_is_mentioned(store):
    intern = Caller("intern", attributes={"projects": ["web"]})
    assert found(store, "OPS-3 OPS-99 #12 13579827 blocker auth Özlem closed", intern) == []


def test_any_text_gives_offsets_into_itself(store):
    rng = random.Random(3)
    pieces = [
        "OPS-3",
        "ß",
        "İ",
        "ﬃ",
        "e\u0301",
        "\u0301",
        "㈱",
        "\0",
        "\ud83d",
        "😀",
        "#",
        "-",
        "1",
    ]
    for _ in range(150):
        noise = ["".join(rng.choices([*pieces, " ", "\n"], k=rng.randrange(12))) for _ in "ab"]
        mentions = found(store, f"{noise[0]} ＯＰＳ-12 {noise[1]}")
        assert ("ticket", "ＯＰＳ-12", "OPS-12", "whole") in mentions
    assert len(found(store, "OPS-3," * 600)) == MAX_MENTIONS
