import io
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.server_kit.caller import LOCAL
from trunkline_tickets.formats import write_json_lines
from trunkline_tickets.imported import ALL_COMMENTS, Coverage, ImportedComment, ImportedTicket
from trunkline_tickets.merge.report import LoadCounts
from trunkline_tickets.merge.threads import ImportHistory, merge_thread

SECRET = "The password is zqxhunterzqx"


def jira(day, bodies, total=None, extra=None, **fields):
    """`bodies` gives each comment's text by its id, which is also its hour."""
    comments = [
        {"id": str(id), "body": body, "author": "Sam", "created": f"2024-03-01T{id:02}:00:30Z"}
        | (extra or {})
        for id, body in bodies.items()
    ]
    fields = {
        "summary": "VPN",
        "comment": {"comments": comments, "total": total or len(bodies)},
    } | fields
    if day:
        fields["updated"] = f"2024-03-{day:02}T09:00:00Z"
    return {"jira.json": {"key": "OPS-1", "fields": fields}}


@pytest.mark.parametrize("days", [(2, 3), (2, 2), (None, None)])
@pytest.mark.parametrize("later", [{1: "Gone", 2: "Thanks"}, {2: "Thanks"}, {1: "", 2: "Thanks"}])
def test_a_withdrawn_comment_goes_and_no_earlier_export_brings_it_back(load, days, later):
    first = jira(days[0], {1: SECRET, 2: "Thanks"})
    load(first)
    load.store.comment(LOCAL, "OPS-1", "Ours")
    write_json_lines(load.store.dump(), backup := io.StringIO())
    assert load(jira(days[1], later)) == LoadCounts(0, 1, 0)
    for earlier in (first, {"backup": backup.getvalue()}):
        assert load(earlier) == LoadCounts(0, 0, 1)
    assert load.bodies() == [*filter(None, later.values()), "Ours"]
    assert load.store.search(LOCAL, "zqxhunterzqx").total == 0


@pytest.mark.parametrize("later", [{1: "Gone"}, {}])
def test_an_earlier_export_that_comes_second_adds_no_withdrawn_text(load, later):
    load(jira(3, later))
    load(jira(2, {1: SECRET}, description=SECRET))
    assert (load.bodies(), load.get().description) == (list(later.values()), "")


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize("place", ["comment", "summary", "description"])
def test_withdrawn_text_leaves_the_database_file(load, db, place):
    def stored():
        return b"".join(path.read_bytes() for path in db.parent.glob(f"{db.name}*"))

    text = SECRET + " filler" * 2000
    first = jira(2, {1: text}) if place == "comment" else jira(2, {}, **{place: text})
    load(first)
    load({"more.csv": "key,title\n" + "".join(f"HR-{n},Other {n}\n" for n in range(600))})
    assert b"hunterzqx" in stored()
    load(jira(2, {}, description=None))
    load(first)
    assert b"hunterzqx" not in stored()


def test_a_partial_list_edits_what_it_has_keeps_the_rest_and_says_so(load):
    load(jira(2, {1: "One", 2: SECRET}))
    counts = load(jira(3, {2: "Gone", 5: "Five"}, total=5))
    assert load.bodies() == ["One", "Gone", "Five"] and load.get().comments_missing == 2
    assert "OPS-1 (2 missing)" in counts.notes[0]
    load(jira(2, {1: "One", 2: SECRET, 3: "Three"}, total=4))
    assert SECRET not in load.bodies()
    assert load(jira(4, {1: "One"})).notes == () and load.get().comments_missing == 0


def test_an_export_without_comments_removes_none(load):
    load(jira(2, {1: "One"}, assignee="Ada", description="Hourly"))
    load({"a.csv": "key,title,updated\nOPS-1,VPN,2024-03-09\n"})
    assert (load.bodies(), load.get().assignee, load.get().description) == (
        ["One"],
        "Ada",
        "Hourly",
    )
    load(jira(3, {1: "One", 2: "Two"}))
    assert load.bodies() == ["One", "Two"]


def test_an_undated_export_that_stops_earlier_removes_nothing(load):
    load(jira(None, {1: "One", 2: "Two"}))
    load(jira(None, {1: "One"}))
    assert load.bodies() == ["One", "Two"]


@pytest.mark.parametrize("mark", [{"visibility": {"type": "role"}}, {"jsdPublic": False}])
def test_a_comment_made_private_goes_and_one_that_always_was_is_marked(load, mark):
    load(jira(2, {1: SECRET}))
    for day in (3, 4):
        load(jira(day, {1: SECRET, 2: "Internal"}, extra=mark))
    assert [(c.body, c.private) for c in load.get().comments] == [("Internal", True)]


def test_a_csv_redacts_what_the_api_gave(load):
    load(jira(2, {1: SECRET, 2: "Thanks"}))
    cells = "01/Mar/24 1:00 AM;5b10;Gone,01/Mar/24 2:00 AM;5b10;Thanks"
    load({"a.csv": f"Issue key,Summary,Updated,Comment,Comment\nOPS-1,VPN,2024-03-03,{cells}\n"})
    assert [(c.body, c.author) for c in load.get().comments] == [("Gone", "Sam"), ("Thanks", "Sam")]


def test_a_servicenow_export_changes_only_the_journals_that_it_has(load):
    def incident(day, **journals):
        record = {"number": "INC1", "short_description": "VPN", "sys_updated_on": f"2024-03-0{day}"}
        return {"a.json": {"result": [record | journals]}}

    note = "2024-03-01 09:00:00 - Ada (Work notes)\nLooking\n"
    said = "2024-03-01 10:00:00 - Bo (Additional comments)\n"
    load(incident(2, work_notes=note, comments=said + SECRET, close_notes=SECRET))
    load(incident(3, work_notes="", comments=""))
    assert len(load.bodies("INC1")) == 3
    [kept] = load(incident(4, comments=said + "Gone", close_notes="Reset")).notes
    assert kept.startswith("Kept comments")
    assert load.bodies("INC1") == ["Reset", "Looking", "Gone"]


def test_zendesk_pages_redactions_and_deleted_tickets(load):
    def export(bodies, has_more=False, status="open"):
        ticket = {"id": 1, "subject": "VPN", "description": "Help", "via": {}, "status": status}
        comments = [
            {"id": n, "body": b, "author_id": 1} for n, b in enumerate(["Help", *bodies], 1)
        ]
        page = {"comments": comments, "meta": {"has_more": has_more}}
        return {"t.json": ticket | {"updated_at": "2024-03-02T09:00:00Z"}, "1_comments.json": page}

    load(export([SECRET, "Thanks"]))
    load(export(["▇▇▇"], has_more=True))
    assert (load.bodies("ZD-1"), load.get("ZD-1").comments_missing) == (["▇▇▇", "Thanks"], None)
    load({"t.json": export([], status="deleted")["t.json"]})
    assert load.bodies("ZD-1") == []


def test_a_stage_from_a_category_outlasts_an_export_without_one(load):
    load(jira(2, {}, status={"name": "Shipped", "statusCategory": {"key": "done"}}))
    load({"a.csv": "key,title,status,updated\nOPS-1,VPN,Shipped,2024-03-09\n"})
    assert load.get().stage == "resolved"


THREADS = st.dictionaries(st.integers(1, 6), st.sampled_from("abc"))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(THREADS, THREADS, st.booleans(), st.booleans())
def test_a_newer_complete_list_is_what_the_store_then_holds(before, after, had_ids, has_ids):
    start = datetime(2024, 3, 1, tzinfo=UTC)

    def thread(bodies, with_ids):
        return {
            n: ImportedComment(
                body, "Sam", start + timedelta(hours=n), tracker_id=str(n) if with_ids else None
            )
            for n, body in sorted(bodies.items())
        }

    stored, comments = thread(before, had_ids), tuple(thread(after, has_ids).values())
    whole = Coverage(comment_kinds=ALL_COMMENTS)
    ticket = ImportedTicket("A-1", "A", "x", updated=start, comments=comments, coverage=whole)
    changes = merge_thread(stored, ticket, ImportHistory())
    kept = [c for id, c in (stored | changes.revised).items() if id not in changes.removed]
    assert sorted(c.body for c in kept + changes.added) == sorted(after.values())


def api_export(body, updated):
    [issue] = jira(None, {2: body}, created="2024-03-01T01:07:31Z", updated=updated).values()
    return {"api.json": issue | {"self": "https://a.example/rest/api/2/issue/1"}}


def csv_export(body, updated, hours):
    """The same ticket, as someone sees it whose zone is `hours` ahead of UTC."""
    created, said, updated = (
        f"{datetime.fromisoformat(moment) + timedelta(hours=hours):%d/%b/%y %I:%M %p}"
        for moment in ("2024-03-01T01:07", "2024-03-01T02:00", updated)
    )
    row = f"OPS-1,VPN,{created},{updated},{said};sam;{body}"
    return {"a.csv": f"Issue key,Summary,Created,Updated,Comment\n{row}\n"}


@pytest.mark.parametrize("hours", [8, -7, 5.5])
@pytest.mark.parametrize("csv_is_first", [True, False])
def test_a_redaction_counts_whatever_the_zone_of_a_csv(load, hours, csv_is_first):
    before, after = "2024-03-01T03:00:30Z", "2024-03-01T04:00:30Z"
    if csv_is_first:
        first, second = csv_export(SECRET, before, hours), api_export("Gone", after)
    else:
        first, second = api_export(SECRET, before), csv_export("Gone", after, hours)
    load(first)
    load(second)
    assert "later state" in load(first).notes[0]
    [ticket] = load.store.dump()
    assert [(c.body, c.created.hour) for c in ticket.comments] == [("Gone", 2)]
    assert (ticket.created.hour, ticket.updated.hour) == (1, 4)


def test_a_csv_is_not_older_for_lacking_seconds(load):
    load(first := api_export(SECRET, "2024-03-01T03:00:30Z"))
    load(csv_export("Gone", "2024-03-01T03:00", 0))
    load(first)
    assert load.bodies() == ["Gone"]


def test_importing_again_with_the_right_zone_corrects_the_times(load):
    load(export := csv_export("Hi", "2024-03-01T03:00", 8))
    assert load(export, zone=ZoneInfo("Asia/Shanghai")) == LoadCounts(0, 1, 0)
    [ticket] = load.store.dump()
    assert (ticket.created.hour, ticket.comments[0].created.hour, ticket.updated.hour) == (1, 2, 3)


def test_a_corrected_hour_of_creation_is_not_taken_for_a_zone(load):
    for hour in (10, 11):
        load({"a": f"key,title,created,updated\nOPS-1,VPN,2024-03-01 {hour}:00,2024-03-02 12:00\n"})
    [ticket] = load.store.dump()
    assert (ticket.created.hour, ticket.updated.hour) == (11, 12)


def test_a_comment_does_not_replace_the_work_note_of_the_same_second(load):
    for column, label in (("work_notes", "Work notes"), ("comments", "Additional comments")):
        journal = f"2024-03-01 09:00:00 - Ada ({label})\nIn {column}\n"
        load({"a.json": {"number": "INC1", "short_description": "VPN", column: journal}})
    assert load.bodies("INC1") == ["In work_notes", "In comments"]


def test_comments_that_a_newer_export_has_no_column_for_are_kept_with_a_note(load):
    header, row = "Issue key,Summary,Updated", "OPS-1,VPN,2024-03-09"
    load(jira(2, {1: SECRET}))
    assert load({"a.csv": f"{header}\nOPS-1,VPN,2024-03-02 09:00\n"}).notes == ()
    for _ in range(2):
        [note] = load({"a.csv": f"{header}\n{row}\n"}).notes
        assert "empty Comment column" in note and note.endswith("OPS-1")
    assert load.bodies() == [SECRET]
    load.store.comment(LOCAL, "OPS-1", "Ours")
    assert load({"a.csv": f"{header},Comment\n{row},\n"}).notes == ()
    assert load.bodies() == ["Ours"]
    assert load({"a.csv": f"{header}\nOPS-1,VPN,2024-03-10\n"}).notes == ()
