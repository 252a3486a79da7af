import pytest

from trunkline_common.server_kit.caller import LOCAL, Caller
from trunkline_tickets.imported import ImportedComment, ImportedLink, ImportedTicket
from trunkline_tickets.store import NewTicket, TicketStore


def ticket(key, title, *comments, resolution=None, status="Closed", links=()):
    return ImportedTicket(
        key,
        key.partition("-")[0],
        title,
        status=status,
        resolution=resolution,
        comments=tuple(map(ImportedComment, comments)),
        links=tuple(ImportedLink(*link) for link in links),
    )


@pytest.fixture
def store(db):
    with TicketStore.open(db, "off") as store:
        yield store


def best(store, text, caller=LOCAL):
    return store.similarity.find(caller, text, 5).tickets[0]


@pytest.mark.parametrize(
    ("resolution", "comment", "outcome"),
    [
        ("Fixed", "Upgraded the driver.", "fixed"),
        ("已解决", "换了硒鼓。", "fixed"),
        ("Won't Fix", "Fixed nothing.", "not_fixed"),
        ("Solution provided", "", "fixed"),
        ("Workaround provided", "", "fixed"),
        ("Solved Remotely (Permanently)", "", "fixed"),
        ("Resolved by change", "", "fixed"),
        ("fix_applied", "", "fixed"),
        ("Successful with issues", "", "fixed"),
        ("Unsuccessful", "", "not_fixed"),
        ("No resolution provided", "", "not_fixed"),
        ("Known error", "", "not_fixed"),
        ("User error", "", "not_fixed"),
        ("Risk Accepted", "", "not_fixed"),
        ("Wird nicht behoben", "", "not_fixed"),
        ("WONTFIX", "", "not_fixed"),
        ("Not Solved (Too Costly)", "", "not_fixed"),
        ("not_planned", "", "not_fixed"),
        ("无法复现", "", "not_fixed"),
        ("Won't be fixed", "", "not_fixed"),
        ("Not Resolved", "", "not_fixed"),
        ("Not Done", "", "not_fixed"),
        ("Not implemented", "", "not_fixed"),
        ("Unsolved", "", "not_fixed"),
        ("CANTFIX", "", "not_fixed"),
        ("未修复", "", "not_fixed"),
        ("无法解决", "", "not_fixed"),
        ("未完成", "", "not_fixed"),
        ("Resolved", "", "fixed"),
        ("Fixed the page, which users can't download from", "", "fixed"),
        ("Abandoned by the reporter, who has since left the company", "", "closed"),
        ("Closed as a duplicate; the other ticket is being fixed", "", "duplicate"),
        ("Duplicate", "", "duplicate"),
        ("Fixed the duplicate rows that the nightly job had written", "", "fixed"),
        (None, "Duplicate of A-7", "duplicate"),
        (None, "This is not a duplicate of A-7", "closed"),
        (None, "Closing as won't fix.", "not_fixed"),
    ],
)
def test_only_a_fix_is_shown_as_one(store, resolution, comment, outcome):
    store.load([ticket("A-1", "Printer jams", *filter(None, [comment]), resolution=resolution)])
    assert best(store, "printer").outcome == outcome


def test_references_lead_to_the_answer_and_notices_are_left_out(store):
    notices = ("Bulk close of resolved issues.", "Closing issues for released version", "+1")
    store.load(
        [
            ticket("A-1", "Parser crashes on Word files", "与 A-2 重复", *notices),
            ticket("A-2", "Crash", resolution="Duplicate", links=[("duplicates", "B-3")]),
            ticket("B-3", "Upgrade the library", "Now on 3.5.", resolution="Fixed"),
        ]
    )
    hit = best(store, "parser crashes")
    assert [comment.body for comment in hit.comments] == ["与 A-2 重复"]
    assert (hit.answered_in.key, hit.answered_in.comments[0].body) == ("B-3", "Now on 3.5.")
    limited = Caller("intern", frozenset(["read"]), {"projects": ["A"]})
    assert best(store, "parser crashes", limited).answered_in.key == "A-2"
    assert not store.similarity.find(limited, "upgrade library", 5).tickets


def test_a_cycle_of_references_ends(store):
    store.load([ticket("A-1", "Slow", "dup of A-2"), ticket("A-2", "Lag", "dup of A-1")])
    assert best(store, "slow").answered_in.key == "A-2"


def test_a_new_ticket_is_found_at_once_and_a_stray_word_is_not_close(store):
    assert not store.similarity.find(LOCAL, "anything", 5).confident
    key = store.create(LOCAL, NewTicket("A", "Sync stops with ERR_LEDGER_LOCK")).key
    trace = "Traceback\n" + "  at some.other.Frame(line)\n" * 500 + "ERR_LEDGER_LOCK"
    assert (best(store, trace).key, best(store, trace).close) == (key, True)
    assert not store.similarity.find(LOCAL, "the coffee machine stops grinding beans", 5).confident
