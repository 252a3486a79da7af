from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embeddings_service import serve_embeddings
from trunkline.catalog.lessons import Lesson
from trunkline.catalog.ranker import RankedTools, ToolCard, ToolRanker


def card(name, description, schema=None, **more):
    server, _, own_name = name.partition("__")
    return ToolCard(name, own_name, server, description, schema or {}, **more)


CARDS = [
    card("sky__getForecast", "The weather in a city"),
    card("sky__getForecastHistory", "Past results of getForecast, by getForecast request"),
    card("pay__approve", "Approve an invoice", keywords=("settle",)),
    card("pay__list", "List invoices", {"properties": {"state": {"enum": ["overdue"]}}}),
    card("disk__write_file", "Write content to a file", server_description="Local storage"),
    card("disk__read_file", "Read the contents of a file"),
    card("desk__new", "创建一个工单"),
    card("iam__grant", "Grant RBAC roles"),
]


def finder_of(cards=CARDS, embeddings="off", **options):
    finder = ToolRanker(embeddings, **options)
    finder.update(cards)
    return finder


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(tmp_path))
    with serve_embeddings() as service:
        yield service


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("getForecast", "sky__getForecast"),
        ("`SKY__getforecast`", "sky__getForecast"),
        ("approving invoices", "pay__approve"),
        ("settle", "pay__approve"),
        ("overdue", "pay__list"),
        ("storage", "disk__write_file"),
        ("帮我建工单", "desk__new"),
        ("create a ticket", "desk__new"),
        ("北京的天气", "sky__getForecast"),
        ("数据权限", "iam__grant"),
    ],
)
@pytest.mark.parametrize("fusion", ["score", "rrf"])
def test_keywords_find_a_tool_by_each_thing_known_of_it(query, first, fusion):
    finder = finder_of(fusion=fusion, glossary={"数据权限": ["RBAC"]})
    assert finder.search(query, 3).names[0] == first


def test_a_request_that_no_tool_fits_is_not_confident():
    assert finder_of().search("weather in Oslo", 3).confident
    assert not finder_of().search("compose a long sonnet on love, loss and the city", 3).confident
    assert finder_of().search("sonnet", 3) == RankedTools([], False)


@pytest.mark.parametrize(
    ("ending", "tool"),
    [
        ("save it to /srv/out.md", "disk__write_file"),
        ("保存到/srv/out.md", "disk__write_file"),
        (r"take the places from C:\in\places.txt", "disk__read_file"),
    ],
)
def test_a_path_brings_its_file_tool_among_many_on_the_subject(ending, tool):
    many = [card(f"sky__wind{n}", f"Wind speed, gusts and chill at mast {n}") for n in range(9)]
    others = [card(f"misc__t{n}", "Something else") for n in range(50)]
    found = finder_of(CARDS + many + others).search(f"wind speed, gusts and chill; {ending}", 5)
    assert tool in found.names


def test_meaning_finds_a_synonym_and_fills_the_limit(service):
    with closing(finder_of(embeddings=service.endpoint)) as finder:
        assert finder.search("umbrella", 4).names == []
        finder.embed()
        names = finder.search("umbrella", 4).names
    assert (names[0], len(names)) == ("sky__getForecast", 4)


def test_tools_that_are_not_allowed_change_nothing(service):
    kept = CARDS[1::2]
    allowed = frozenset(card.name for card in kept)
    with (
        closing(finder_of(CARDS, service.endpoint)) as whole,
        closing(finder_of(kept, service.endpoint)) as part,
    ):
        whole.embed()
        part.embed()
        for query in "getForecast", "approve a bill", "rain", "write it to /a/b.txt":
            assert whole.search(query, 8, allowed) == part.search(query, 8)
        assert whole.search("rain", 8, frozenset()) == RankedTools([], False)


def test_a_changed_list_embeds_only_what_changed(service):
    with closing(finder_of(embeddings=service.endpoint)) as finder:
        finder.embed()
        service.texts.clear()
        finder.update([*CARDS[1:-1], replace(CARDS[-1], description="Wash a car")])
        finder.embed()
        assert service.texts == ["grant: Wash a car"]
        assert finder.search("automobile", 1).names == ["iam__grant"]
        assert finder.search("bill", 1).names[0].startswith("pay__")
        assert CARDS[0].name not in finder.search("getForecast", 9).names


def test_a_search_does_not_wait_for_embedding_and_close_ends_it(service):
    service.answering.clear()
    finder = finder_of(embeddings=service.endpoint)
    with ThreadPoolExecutor(1) as pool:
        embedding = pool.submit(finder.embed)
        assert service.asked.wait(20)
        assert finder.search("weather", 3).names == ["sky__getForecast"]
        finder.close()
        embedding.result(20)


KEYS = st.sampled_from(["properties", "items", "enum", "anyOf", "description", "$defs"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.text(), st.dictionaries(KEYS, VALUES))
def test_any_text_and_any_schema_can_be_indexed_and_asked_for(text, schema):
    finder = finder_of([card("odd__one", text, schema), CARDS[0]])
    names = finder.search(text, 2).names
    assert len(set(names)) == len(names) <= 2
    assert finder.search("odd__one", 1) == RankedTools(["odd__one"], True)


def test_a_tool_whose_title_is_the_whole_query_comes_first():
    wordy = card("hub__post", "Rate limits and media types. " * 50, title="Create an issue")
    finder = finder_of([*CARDS, wordy, card("hub__create_issue_type", "Create an issue type")])
    assert finder.search("create an issue", 1) == RankedTools(["hub__post"], True)


def taught(*lessons, cards=CARDS):
    finder = finder_of(cards)
    finder.teach(lessons)
    return finder


def test_lessons_for_one_tool_do_not_push_aside_an_unused_tool_that_fits():
    lessons = [Lesson(f"weather in city {n} report", ("pay__list",)) for n in range(200)]
    assert taught(*lessons).search("weather in Oslo", 3).names[0] == "sky__getForecast"


def test_the_same_request_goes_to_the_tool_that_was_taught_and_a_name_still_wins():
    finder = taught(Lesson("weather in Oslo", ("pay__list",)), Lesson("grant", ("pay__list",)))
    assert finder.search("Weather in Oslo?", 2).names == ["pay__list", "sky__getForecast"]
    assert finder.search("grant", 1).names == ["iam__grant"]


def test_a_lesson_does_not_carry_over_to_the_opposite_request():
    finder = taught(Lesson("enable the nightly zebra report", ("pay__list",)))
    assert finder.search("turn on the nightly zebra report", 1).names == ["pay__list"]
    assert finder.search("disable the nightly zebra report", 1).names == []


def test_use_does_not_teach_that_a_tool_for_another_action_fits():
    lesson = Lesson("delete a file", ("disk__read_file",), "ann")
    assert not taught(lesson).search("delete a file", 1, person="ann").confident
    finder = taught(lesson, cards=[*CARDS, card("disk__rm", "Delete a file")])
    assert finder.search("delete a file", 1, person="ann") == RankedTools(["disk__rm"], True)


def test_a_lesson_for_a_tool_that_is_not_allowed_changes_nothing():
    allowed = frozenset(card.name for card in CARDS[:4])
    finder = taught(Lesson("weather invoices", ("iam__grant", "disk__read_file")))
    query = "weather invoices"
    assert finder.search(query, 8, allowed) == finder_of().search(query, 8, allowed)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(), min_size=1, max_size=3), st.text())
def test_any_text_can_be_taught(texts, query):
    finder = taught(*(Lesson(text, ("pay__list", text)) for text in texts))
    for text in (query, *texts):
        names = finder.search(text, 3).names
        assert len(set(names)) == len(names) <= 3
