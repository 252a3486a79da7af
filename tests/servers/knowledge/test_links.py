"""A folder that was named through a link, which later leads elsewhere."""

import pytest

from trunkline_common.server_kit.caller import Caller

READER = Caller("reader", frozenset({"read"}))


@pytest.fixture
def link(indexed):
    indexed.put("v1/travel.md", "Zeppelins are paid for.")
    indexed.put("v1/hr/pay.md", "The director's salary is 480,000 a year.")
    indexed.put("v2/trains.md", "Take the night train.")
    indexed.put("v2/hr/bonus.md", "Nobody gets one this year.")
    (indexed.folder / "current").symlink_to("v1")
    return indexed.folder / "current"


def repoint(link, target="v2"):
    link.unlink()
    link.symlink_to(target)


@pytest.mark.parametrize("target", ["v2", "nowhere", "current"])
def test_a_changed_link_is_reported_and_publishes_nothing(indexed, link, target):
    indexed.index("current")
    assert indexed.watch_once().problems == []
    repoint(link, target)
    [problem] = indexed.watch_once().problems
    assert "current: no longer leads to" in problem and indexed.titles() == {"travel", "pay"}
    assert indexed.knowledge_base.indexer.forget([link]).removed == 2
    assert indexed.watch_once().problems == []


def test_naming_the_link_again_replaces_its_old_target_in_the_same_collection(indexed, link):
    indexed.index("current", "policies")
    repoint(link)
    assert "v1 has left the index" in indexed.index("current").notes[0]
    assert indexed.titles() == {"trains", "bonus"} and indexed.watch_once().problems == []
    assert {each.source.collection for each in indexed.knowledge_base.indexer.sources()} == {
        "policies"
    }


@pytest.mark.parametrize("subfolder", ["current/hr", "v1/hr"])
@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_restricted_subfolder_stays_so_in_the_new_target(indexed, link, subfolder, is_forgotten):
    indexed.index(subfolder, "people", "hr")
    indexed.index("current")
    if is_forgotten:
        indexed.knowledge_base.indexer.forget([link])
    repoint(link)
    indexed.index("current")
    assert indexed.titles(READER) == {"trains"} and "bonus" in indexed.titles()


def test_a_public_link_to_a_restricted_folder_removes_no_restriction(indexed, link):
    indexed.index("v2", "people", "hr")
    indexed.index("current")
    repoint(link, "v2/hr")
    indexed.index("current")
    assert (indexed.titles(READER), indexed.titles()) == (set(), {"trains", "bonus"})


def test_an_old_target_that_was_also_named_itself_stays(indexed, link):
    indexed.index("v1")
    indexed.index("current")
    repoint(link)
    assert "stays in the index" in indexed.index("current").notes[0]
    assert indexed.titles() == {"travel", "pay", "trains", "bonus"}
