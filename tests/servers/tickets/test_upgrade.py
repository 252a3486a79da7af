from datetime import datetime

import pytest
import sqlalchemy as sa

from released_stores import writing_at_0002
from trunkline_tickets.merge.report import LoadCounts


def day(number):
    return datetime(2024, 3, number, 9, 7)


@pytest.fixture
def db(db, tmp_path):
    """A ticket store at revision 0002, with two tickets that share a tracker's key."""
    shared = {"status": "Open", "folded_status": "open", "stage": "open", "description": ""}
    shared |= {"labels": [], "links": [], "edited": [], "version": 1, "made_here": False}
    shared |= {"updated": day(5), "tracker_updated": day(5)}
    tickets = [
        {"key": "API-1", "project": "API", "title": "Login loops", "created": day(1)},
        {"key": "API-1@WEB", "project": "WEB", "title": "Blank page", "created": day(2)},
    ]
    own = [{}, {"status": "Erledigt", "folded_status": "erledigt", "version": 2}]
    comments = [("sam", 2, "Secret"), ("sam", 3, "Deleted later"), ("ann", 6, "Ours")]
    with writing_at_0002(db, "tickets", tmp_path) as conn:
        tables = sa.MetaData()
        tables.reflect(conn, only=["tickets_tickets", "tickets_comments", "tickets_projects"])
        for row, values in zip(tickets, own, strict=True):
            project = {"name": row["project"], "folded": row["project"].lower()}
            conn.execute(tables.tables["tickets_projects"].insert(), project)
            row |= shared | values | {"folded_key": row["key"].lower()}
            conn.execute(tables.tables["tickets_tickets"].insert(), row)
        for author, number, body in comments:
            row = {"ticket_id": 1, "author": author, "created": day(number), "body": body}
            conn.execute(tables.tables["tickets_comments"].insert(), row)
        for body in ("Secret", "Gone"):
            row = {"ticket_id": 2, "author": "sam", "created": day(3), "body": body}
            conn.execute(tables.tables["tickets_comments"].insert(), row)
    return db


def issue(owner, title, created, comments=()):
    times = {"createdAt": day(created).isoformat(), "updatedAt": day(9).isoformat()}
    address = f"https://github.com/{owner}/api/issues/1"
    found = {"number": 1, "title": title, "state": "OPEN", "url": address, "comments": comments}
    return {f"{owner}.json": found | times}


def test_an_earlier_store_opens_whole_and_learns_its_origins(load):
    assert load.bodies("API-1") == ["Secret", "Deleted later", "Ours"]
    assert load(issue("south", "Export is empty", 4)) == LoadCounts(1, 0, 0)
    redacted = {"id": "IC_1", "author": "sam", "createdAt": day(2).isoformat(), "body": "Gone"}
    assert load(issue("north", "Login fails", 1, [redacted])) == LoadCounts(0, 1, 0)
    assert load.bodies("API-1") == ["Gone", "Ours"]
    assert (load.get("API-1").title, load.get("API-1").origin) == (
        "Login fails",
        "github.com/north/api",
    )


def test_a_ticket_under_a_longer_key_is_still_updated(load):
    load({"web.csv": "key,project,title,status\nAPI-1,WEB,Blank page,Done\n"})
    assert (len(load.titles()), load.get("API-1@WEB").status) == (2, "Done")


def test_a_status_that_is_now_understood_gets_its_stage(load):
    assert load.get("API-1@WEB").stage == "resolved"


def test_an_old_text_that_was_kept_beside_its_redaction_goes(load):
    header = "key,project,title,comment\n"
    load({"web.csv": header + "API-1,WEB,Blank page,03/Mar/24 9:07 AM;sam;Gone\n"})
    assert load.bodies("API-1@WEB") == ["Gone"]
