"""A folder that was named through a link, which later leads elsewhere."""

import pytest

from trunkline_common.server_kit.caller import Caller

READER = Caller("reader", frozenset({"read"}))


@pytest.fixture
def link(shelf):
    shelf.put("v1/travel.md", "Zeppelins are paid for.")
    shelf.put("v1/hr/pay.md", "The director's salary is 480,000 a year.")
    shelf.put("v2/trains.md", "Take the night train.")
    shelf.put("v2/hr/bonus.md", "Nobody gets one this year.")
    (shelf.folder / "current").symlink_to("v1")
    return shelf.folder / "current"


def repoint(link, target="v2"):
    link.unlink()
    link.symlink_to(target)


@pytest.mark.parametrize("target", ["v2", "nowhere", "current"])
def test_a_changed_link_is_reported_and_publishes_nothing(shelf, link, target):
    shelf.index("current")
    assert shelf.follow_once().problems == []
    repoint(link, target)
    [problem] = shelf.follow_once().problems
    assert "current: no longer leads to" in problem and shelf.titles() == {"travel", "pay"}
    assert shelf.library.indexer.forget([link]).removed == 2
    assert shelf.follow_once().problems == []


def test_naming_the_link_again_replaces_its_old_target_in_the_same_collection(shelf, link):
    shelf.index("current", "policies")
    repoint(link)
    assert "v1 has left the index" in shelf.index("current").notes[0]
    assert shelf.titles() == {"trains", "bonus"} and shelf.follow_once().problems == []
    assert {each.source.collection for each in shelf.library.indexer.sources()} == {"policies"}


@pytest.mark.parametrize("subfolder", ["current/hr", "v1/hr"])
@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_restricted_subfolder_stays_so_in_the_new_target(shelf, link, subfolder, is_forgotten):
    shelf.index(subfolder, "people", "hr")
    shelf.index("current")
    if is_forgotten:
        shelf.library.indexer.forget([link])
    repoint(link)
    shelf.index("current")
    assert shelf.titles(READER) == {"trains"} and "bonus" in shelf.titles()


def test_a_public_link_to_a_restricted_folder_opens_nothing(shelf, link):
    shelf.index("v2", "people", "hr")
    shelf.index("current")
    repoint(link, "v2/hr")
    shelf.index("current")
    assert (shelf.titles(READER), shelf.titles()) == (set(), {"trains", "bonus"})


def test_an_old_target_that_was_also_named_itself_stays(shelf, link):
    shelf.index("v1")
    shelf.index("current")
    repoint(link)
    assert "stays in the index" in shelf.index("current").notes[0]
    assert shelf.titles() == {"travel", "pay", "trains", "bonus"}
