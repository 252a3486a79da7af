import csv
import io
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_tickets.formats import (
    ReadOptions,
    SkippedRows,
    read_tickets,
    write_csv,
    write_json_lines,
)
from trunkline_tickets.imported import CommentKind, ImportedComment, ImportedLink, ImportedTicket
from trunkline_tickets.outcomes import classify_outcome
from trunkline_tickets.stages import stage_of

NOON = datetime(2024, 3, 5, 12, tzinfo=UTC)
STAMP = "2024-03-05T12:00:00Z"


def read(folder, files, **options):
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_bytes(text.encode())
    skipped = SkippedRows()
    tickets = list(read_tickets([folder / name for name in files], ReadOptions(**options), skipped))
    return tickets, {reason: len(places) for reason, places in skipped.locations.items()}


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
        tracker_id="101",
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
    assert ticket.comments == (ImportedComment("c", "dba", NOON, private=False),)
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
    assert ticket.comments[0] == ImportedComment(
        "Looking", "oncall", NOON, kind=CommentKind.WORK_NOTE, private=True
    )


@pytest.mark.parametrize("display", ["true", "all", "false"])
def test_servicenow_json_reads_the_same_however_it_was_fetched(tmp_path, display):
    def value(shown, stored):
        both = {"display_value": shown, "value": stored}
        return {"true": shown, "false": stored, "all": both}[display]

    link = {"link": "https://larkspur.example/api/now/table/sys_user/ab12"}
    names = {"true": {"display_value": "Ada"}, "false": {"value": "ab12"}}
    record = {
        "number": value("INC001", "INC001"),
        "sys_id": value("9f3c", "9f3c"),
        "short_description": value("Mail down", "Mail down"),
        "state": value("On Hold", "3"),
        "priority": value("2 - High", "2"),
        "opened_at": value("2024-03-05 20:00:00", "2024-03-05 12:00:00"),
        "assigned_to": link | names.get(display, names["true"] | names["false"]),
        "work_notes": value("2024-03-05 20:00:00 - Ada (IT) (Work notes)\nLooking\n\n", ""),
    }
    for answer in ({"result": [record]}, {"result": record}):
        [ticket], _ = read(tmp_path, {"a.json": answer}, zone=ZoneInfo("Asia/Shanghai"))
        assert (ticket.status, ticket.priority, ticket.created) == ("On Hold", "2 - High", NOON)
        assert (ticket.origin, ticket.tracker_id) == ("larkspur.example", "9f3c")
        said = [(each.body, each.author, each.created) for each in ticket.comments]
        expected = ("ab12", []) if display == "false" else ("Ada", [("Looking", "Ada (IT)", NOON)])
        assert (ticket.assignee, said) == expected


@pytest.mark.parametrize(
    ("key", "state", "status", "stage"),
    [
        ("INC1", "3", "On Hold", "waiting"),
        ("RITM1", "3", "Closed Complete", "closed"),
        ("CTASK1", "3", "Closed", "closed"),
        ("CTASK1", "4", "Canceled", "closed"),
        ("PTASK1", "152", "Assess", "in_progress"),
        ("PTASK1", "157", "Closed", "closed"),
        ("CHG1", "-1", "Implement", "in_progress"),
        ("PRB1", "Root Cause Analysis", "Root Cause Analysis", "in_progress"),
        ("INC1", {"display_value": "Risolto", "value": "6"}, "Risolto", "resolved"),
    ],
)
def test_a_servicenow_state_is_read_by_its_table(tmp_path, key, state, status, stage):
    record = {"number": key, "short_description": "x", "state": state}
    [ticket], _ = read(tmp_path, {"a.json": {"result": [record]}})
    assert (ticket.status, ticket.stage or stage_of(ticket.status)) == (status, stage)


@pytest.mark.parametrize(
    ("status", "key", "name", "stage"),
    [
        ("Shipped", "done", "Done", "resolved"),
        ("Cancelled", "done", "Fertig", "closed"),
        ("Development Complete", "indeterminate", "In Progress", "in_progress"),
        ("Waiting for customer", "indeterminate", "处理中", "waiting"),
        ("Selected for review", "new", "To Do", "open"),
        ("Closed", "undefined", "No Category", None),
    ],
)
def test_jiras_status_category_gives_the_stage(tmp_path, status, key, name, stage):
    fields = {"summary": "x", "status": {"name": status, "statusCategory": {"key": key}}}
    files = {
        "a.json": {"key": "OPS-1", "fields": fields},
        "a.csv": f"Issue key,Summary,Status,Status Category\nOPS-2,x,{status},{name}\n",
    }
    assert [ticket.stage for ticket in read(tmp_path, files)[0]] == [stage, stage]


def test_a_german_jira_csv_needs_no_map(tmp_path):
    text = "Zusammenfassung;Vorgangsschlüssel;Status;Lösung\nStau;OPS-1;In Arbeit;Nicht erledigt\n"
    [ticket], _ = read(tmp_path, {"a.csv": text})
    assert (ticket.title, ticket.resolution) == ("Stau", None)
    assert stage_of(ticket.status) == "in_progress"


def test_jiras_rich_text_keeps_lists_tables_links_and_dates(tmp_path):
    def node(kind, *content, **attrs):
        return {"type": kind, "content": content, "attrs": attrs}

    def line(text):
        return node("paragraph", {"text": text})

    link = {"text": "guide", "marks": [node("link", href="https://example.org/g")]}
    document = node(
        "doc",
        node("orderedList", node("listItem", line("Stop")), node("listItem", line("Start"))),
        node("table", node("tableRow", node("tableCell", line("a")), node("tableCell", line("b")))),
        node("taskList", node("taskItem", link), node("taskItem", node("date", timestamp="0"))),
    )
    issue = {"key": "OPS-1", "fields": {"summary": "x", "description": document}}
    [ticket], _ = read(tmp_path, {"a.json": issue})
    expected = "1. Stop\n2. Start\na | b\nguide (https://example.org/g)\n1970-01-01"
    assert ticket.description == expected


@pytest.mark.parametrize(
    ("address", "origin"),
    [
        ("https://github.com/North/API", "github.com/north/api"),
        ("https://api.github.com/repos/north/api", "github.com/north/api"),
        ("https://git.example/api/v3/repos/north/api", "git.example/north/api"),
        ("http://me:pw@git.example:3000/t/api/v1/repos/north/api", "git.example:3000/t/north/api"),
    ],
)
def test_a_repository_has_one_name_in_pages_and_apis(tmp_path, address, origin):
    issue = {"number": 7, "title": "Bug", "state": "open", "url": f"{address}/issues/7"}
    assert read(tmp_path, {"a.json": issue})[0][0].origin == origin


@pytest.mark.parametrize(
    ("comments", "missing"),
    [(3, 3), ([], 0), ({"nodes": [{"body": "a"}], "totalCount": 5}, 4), (["a"] * 100, None)],
)
def test_github_comments_that_an_export_lacks_are_counted(tmp_path, comments, missing):
    issue = {"number": 7, "title": "Bug", "state": "open", "body": "", "comments": comments}
    assert read(tmp_path, {"a.json": issue})[0][0].comments_missing == missing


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
@given(st.text("=+-@'\",;\r\n\t a中").map(lambda text: f"{text}."))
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


@pytest.mark.parametrize("write", [write_json_lines, write_csv])
def test_a_terminal_gets_no_control_codes(write):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    write([ImportedTicket("A-1", "A", "汉\x1b[31m\x9b\u202e")], stream := Terminal())
    assert r"汉\u001b[31m\u009b\u202e" in stream.getvalue()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1"])
def test_no_exported_cell_is_a_formula(text):
    write_csv([ImportedTicket("A-1", "A", text)], stream := io.StringIO())
    assert list(csv.reader(io.StringIO(stream.getvalue())))[1][2] == f"'{text}"


@pytest.mark.parametrize("written", [str, float])
def test_numbers_are_read_as_text_and_with_a_point(tmp_path, written):
    one, three = written(1), written(3)
    address = "https://github.com/north/api/issues/1"
    page = {"total": three, "comments": []}
    files = {
        "a": {"number": one, "title": "x", "state": "open", "url": address, "comments": three},
        "b": {"id": one, "subject": "x", "via": {}, "comment_count": written(4)},
        "c": {"key": "OPS-1", "fields": {"summary": "x", "comment": page}},
    }
    found = [(t.key, t.comments_missing) for t in read(tmp_path, files)[0]]
    assert found == [("API-1", 3), ("ZD-1", 3), ("OPS-1", 3)]


def test_nan_is_an_empty_value(tmp_path):
    record = {"id": 1, "subject": "x", "via": {}, "assignee_id": float("nan")}
    assert read(tmp_path, {"a": record})[0][0].assignee is None


def test_a_french_jira_csv_keeps_its_assignee_and_links(tmp_path):
    text = (
        "Résumé,Clé de ticket,Personne assignée,Lien de ticket sortant (Duplicate),"
        "Lien du ticket entrant (Duplicate)\nBourrage,OPS-1,Zoé,OPS-2,OPS-3\n"
    )
    [ticket], _ = read(tmp_path, {"a.csv": text})
    links = (ImportedLink("duplicates", "OPS-2"), ImportedLink("is duplicated by", "OPS-3"))
    assert (ticket.assignee, ticket.links) == ("Zoé", links)


def test_short_chinese_headers_are_dates_only_in_jira(tmp_path):
    files = {
        "a": f"问题关键字,主题,更新\nOPS-1,卡纸,{STAMP}\n",
        "b": "编号,标题,更新\n2,漏水,已派人\n",
    }
    assert [ticket.updated for ticket in read(tmp_path, files)[0]] == [NOON, None]


@pytest.mark.parametrize(
    ("status", "stage"),
    [("Terminé(e)", "resolved"), ("正在进行", "in_progress"), ("Revue en cours", "in_progress")],
)
def test_jiras_translated_statuses_have_their_stage(status, stage):
    assert stage_of(status) == stage


@pytest.mark.parametrize("cells", [("Erledigt", "ja", "nein"), ("已解决", "是", "否")])
def test_a_resolved_column_of_yes_and_no_gives_the_status(tmp_path, cells):
    text = "id,title,{}\n1,Jam,{}\n2,Leak,{}\n".format(*cells)
    assert [ticket.status for ticket in read(tmp_path, {"a": text})[0]] == ["resolved", "open"]


@pytest.mark.parametrize(
    ("resolution", "outcome"),
    [
        ("已提供解决方案", "fixed"),
        ("无声音已解决", "fixed"),
        ("Terminé(e)", "fixed"),
        ("solution_provided", "fixed"),
        ("未提供解决方案", "not_fixed"),
        ("无解决方案", "not_fixed"),
        ("不会修复", "not_fixed"),
        ("无法再现", "not_fixed"),
        ("no_resolution_provided", "not_fixed"),
    ],
)
def test_a_close_code_that_denies_a_fix_is_no_fix(resolution, outcome):
    record = {"stage": "closed", "status": "Closed", "resolution": resolution, "links": []}
    assert classify_outcome(record, []) == outcome


@pytest.mark.parametrize(
    "shown", ["2024-03-05 20:00:00", "05.03.2024 13:00:00", "03/05/2024 04:00:00 AM"]
)
def test_a_field_with_both_values_shows_the_zone_and_format_of_journals(tmp_path, shown):
    record = {
        "number": "INC1",
        "short_description": "x",
        "opened_at": {"display_value": shown, "value": "2024-03-05 12:00:00"},
        "comments": {"display_value": f"{shown} - Ada (Additional comments)\nHi", "value": ""},
    }
    assert read(tmp_path, {"a": record})[0][0].comments[0].created == NOON


@pytest.mark.parametrize(
    ("outcome", "resolutions"),
    [
        (
            "fixed",
            ["Fixed - token expired", "Fixed duplicate route", "Resolved - invalid DNS entry"],
        ),
        ("fixed", ["Fixed; the host could not resolve names", "Licence expired, fixed by renewal"]),
        ("fixed", ["已修复编号重复问题", "已解决，取消休眠设置", "地址重复，已修复"]),
        ("duplicate", ["Resolved - Duplicate", "Resolved as duplicate", "Duplicate, fixed in A-7"]),
        ("duplicate", ["已解决，重复工单", "Closed Duplicate", "Superseded by A-7", "重复问题"]),
        (
            "not_fixed",
            ["Resolved - Won't Fix", "Done (cancelled)", "Cancelled by Bo, who fixed it"],
        ),
        ("not_fixed", ["拒绝修复", "已解决：无法复现", "用户已撤销", "Request cancelled by user"]),
        ("closed", ["Removed duplicate route", "Renewed expired licence", "删除重复记录"]),
    ],
)
def test_the_first_outcome_of_a_resolution_decides(outcome, resolutions):
    record = {"stage": "closed", "status": "Closed", "links": []}
    outcomes = {said: classify_outcome(record | {"resolution": said}, []) for said in resolutions}
    assert outcomes == dict.fromkeys(resolutions, outcome)


def test_an_unknown_state_is_closed_if_inactive_and_else_named(load):
    rows = "FAC1,Leak,30,false\nFAC2,Door,18,true\nFAC3,Lift,Resolved,false\n"
    [note] = load({"a.csv": "number,short_description,state,active\n" + rows}).notes
    assert [load.get(f"FAC{n}").stage for n in (1, 2, 3)] == ["closed", "open", "resolved"]
    assert note.startswith("Statuses that count as open") and note.endswith(": 18")
    rows = "FAC2,Door,18,In Progress\n"
    assert not load({"a.csv": "number,short_description,state,Status Category\n" + rows}).notes
    assert load.get("FAC2").stage == "in_progress"
