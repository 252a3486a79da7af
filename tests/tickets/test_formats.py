import csv
import io
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_tickets.formats import (
    ReadOptions,
    Skipped,
    read_tickets,
    write_csv,
    write_json_lines,
)
from trunkline_tickets.imported import ImportedComment, ImportedLink, ImportedTicket

NOON = datetime(2024, 3, 5, 12, tzinfo=UTC)
STAMP = "2024-03-05T12:00:00Z"


def read(folder, files, **options):
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_bytes(text.encode())
    skipped = Skipped()
    tickets = list(read_tickets([folder / name for name in files], ReadOptions(**options), skipped))
    return tickets, {reason: len(places) for reason, places in skipped.places.items()}


def test_jira_csv_keeps_repeated_columns_comments_and_links(tmp_path):
    text = (
        "Summary,Issue id,Issue key,Project name,Labels,Labels,Comment,Comment,"
        "Inward issue link (Duplicate),Resolution\n"
        "Crash,101,OPS-1,Operations,a,b,05/Mar/24 12:00 PM;dba;One; two,Plain,OPS-2,Unresolved\n"
    )
    expected = ImportedTicket(
        *("OPS-1", "OPS", "Crash"),
        labels=("a", "b"),
        comments=(ImportedComment("One; two", "dba", NOON), ImportedComment("Plain")),
        links=(ImportedLink("is duplicated by", "OPS-2"),),
    )
    assert read(tmp_path, {"jira.csv": text}) == ([expected], {})


def test_jira_rest_pages_are_read_with_their_rich_text(tmp_path):
    paragraphs = [{"type": "paragraph", "content": [{"text": text}]} for text in "ab"]
    fields = {
        "summary": "Crash",
        "status": {"id": "3", "name": "Done"},
        "description": {"type": "doc", "content": paragraphs},
        "comment": {
            "comments": [{"body": "c", "author": {"displayName": "dba"}, "created": STAMP}]
        },
        "issuelinks": [{"type": {"outward": "Duplicates"}, "outwardIssue": {"key": "OPS-2"}}],
    }
    page = {"expand": "names", "issues": [{"id": "9", "key": "OPS-1", "fields": fields}]}
    [ticket], _ = read(tmp_path, {"jira.json": page})
    assert (ticket.project, ticket.status, ticket.description) == ("OPS", "Done", "a\nb")
    assert ticket.comments == (ImportedComment("c", "dba", NOON),)
    assert ticket.links == (ImportedLink("duplicates", "OPS-2"),)


def test_github_pull_requests_and_repeats_are_counted(tmp_path):
    issue = {"number": 7, "title": "Bug", "state": "CLOSED", "stateReason": "NOT_PLANNED"}
    issue["url"] = "https://example.org/larkspur/web-app/issues/7"
    pull = issue | {"number": 8, "pull_request": {"url": "x"}}
    [ticket], skipped = read(tmp_path, {"issues.json": [pull, issue, issue]})
    assert (ticket.key, ticket.status, ticket.resolution) == ("WEB_APP-7", "closed", "Won't Fix")
    assert skipped == {"a pull request": 1, "a repeat of an earlier ticket": 1}


def test_a_servicenow_journal_becomes_comments_oldest_first(tmp_path):
    text = (
        'number,short_description,state,work_notes\nINC001,Mail down,7,"'
        "2024-03-06 09:00:00 - dba (Work notes)\nFixed\n\n"
        '2024-03-05 12:00:00 - oncall (Work notes)\nLooking\n"\n'
    )
    [ticket], _ = read(tmp_path, {"incident.csv": text})
    assert (ticket.project, ticket.status, ticket.comments[1].body) == ("INC", "Closed", "Fixed")
    assert ticket.comments[0] == ImportedComment("Looking", "oncall", NOON)


def test_zendesk_comments_find_their_ticket_or_are_reported(tmp_path):
    def thread(author, *bodies):
        return {"comments": [{"body": b, "author_id": author, "created_at": STAMP} for b in bodies]}

    ticket = {"subject": "Help", "description": "First", "created_at": STAMP}
    files = {
        "tickets.json": {"tickets": [ticket | {"id": n, "requester_id": n} for n in (1, 2)]},
        "comments.json": thread(1, "First", "By its opening"),
        "2_comments.json": thread(8, "By its name"),
        "stray.json": thread(9, "Lost"),
    }
    tickets, skipped = read(tmp_path, files)
    bodies = {each.key: [comment.body for comment in each.comments] for each in tickets}
    assert bodies == {"ZD-1": ["By its opening"], "ZD-2": ["By its name"]}
    assert list(skipped.values()) == [1]


def test_flat_json_is_read_with_a_map_and_a_project(tmp_path):
    record = {"编号": 5, "what": "登录失败\ud83d\0", "comments": ["已修复"]}
    [ticket], _ = read(tmp_path, {"t.jsonl": record}, mapping={"title": "what"}, project="IT")
    assert ticket == ImportedTicket(
        "5", "IT", "登录失败\ufffd", comments=(ImportedComment("已修复"),)
    )


def test_a_key_comes_again_only_as_a_newer_state_or_in_another_project(tmp_path):
    rows = ["1,A,old,2024-01-02", "1,A,new,2024-01-03", "1,A,older,2024-01-01", "1,B,other,"]
    tickets, skipped = read(tmp_path, {"t.csv": "\n".join(["id,project,title,updated", *rows])})
    assert [ticket.title for ticket in tickets] == ["old", "new", "other"]
    assert skipped == {"a repeat of an earlier ticket": 1}


def test_each_bad_row_is_skipped_with_its_reason(tmp_path):
    text = "key,title,created\nA-1,ok,\n,x,\nA-2,,\nA-3,x,soon\nA-4,x,,extra\na-1,other,\n"
    tickets, skipped = read(tmp_path, {"t.csv": text})
    assert [ticket.key for ticket in tickets] == ["A-1"]
    assert list(skipped.values()) == [1] * 5


@pytest.mark.parametrize("write", [write_json_lines, write_csv])
@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text("=+-@'\",;\n\t a中").map(lambda text: f"{text}."))
def test_an_export_reads_back_the_same(tmp_path_factory, write, text):
    ticket = ImportedTicket(
        *("OPS-1", "OPS", text.strip(), text),
        labels=("a,b",),
        created=NOON,
        comments=(ImportedComment(text, "dba", NOON),),
        links=(ImportedLink("blocks", "OPS-2"),),
    )
    write([ticket], stream := io.StringIO())
    assert read(tmp_path_factory.getbasetemp(), {"export": stream.getvalue()}) == ([ticket], {})


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1"])
def test_no_exported_cell_is_a_formula(text):
    write_csv([ImportedTicket("A-1", "A", text)], stream := io.StringIO())
    assert list(csv.reader(io.StringIO(stream.getvalue())))[1][2] == f"'{text}"
