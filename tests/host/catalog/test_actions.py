"""A tool for another action is no fit. The cases are model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.catalog.lessons import Lesson
from trunkline.catalog.ranker import ToolCard, ToolRanker
from trunkline.catalog.request_steps import implied_steps, split_clauses

TOOLS = {
    "read_file": "Read the contents of a file.",
    "write_file": "Create a file, or overwrite one.",
    "edit_file": "Replace lines of a file.",
    "compress_file": "Compress a file.",
    "delete_file": "Delete a file.",
    "create_ticket": "Open a new ticket.",
    "list_tickets": "List the tickets.",
    "ticket_remove": "Permanently removes a ticket.",
    "lock_account": "Lock an account. Use unlock_account to undo it.",
    "unlock_account": "Unlock an account.",
    "enable_alerts": "Enable the alerts of a service.",
    "disable_alerts": "Disable the alerts of a service.",
    "startContainer": "Starts a container.",
    "stopContainer": "Stops a container.",
    "subscribe": "Subscribe to the newsletter.",
    "unsubscribe": "Unsubscribe from the newsletter.",
    "pin_message": "Pin a message.",
    "unpin_message": "Unpin a message.",
    "order_a": "创建一个订单",
    "order_b": "取消一个订单",
    "card_a": "绑定银行卡",
    "card_b": "解除绑定银行卡",
}


def card(name, description, schema=None, **more):
    return ToolCard(name, name, name, description, schema or {}, **more)


def ranker_of(*more, without=None):
    ranker = ToolRanker("off")
    ranker.update([*(card(*tool) for tool in TOOLS.items() if tool[0] != without), *more])
    return ranker


@pytest.mark.parametrize(
    ("query", "tool"),
    [
        ("delete a file", "delete_file"),
        ("Could you please erase this file?", "delete_file"),
        ("file delete", "delete_file"),
        ("删除文件", "delete_file"),
        ("this file is obsolete, delete it", "delete_file"),
        ("that file is empty so remove it", "delete_file"),
        ("I need this file deleted", "delete_file"),
        ("can the file be removed?", "delete_file"),
        ("is there a tool for deleting files", "delete_file"),
        ("quickly delete report.txt", "delete_file"),
        ("deleteFile", "delete_file"),
        ("有没有删除文件的工具", "delete_file"),
        ("open a new ticket", "create_ticket"),
        ("delete a ticket", "ticket_remove"),
        ("create a ticket", "create_ticket"),
        ("list the tickets", "list_tickets"),
        ("unlock my account", "unlock_account"),
        ("lock the account", "lock_account"),
        ("turn the alerts off", "disable_alerts"),
        ("enable alerts", "enable_alerts"),
        ("stop the container", "stopContainer"),
        ("start a container", "startContainer"),
        ("unsubscribe from the newsletter", "unsubscribe"),
        ("subscribe to the newsletter", "subscribe"),
        ("pin the message", "pin_message"),
        ("unpin the message", "unpin_message"),
        ("帮我取消订单", "order_b"),
        ("创建订单", "order_a"),
        ("绑定银行卡", "card_a"),
        ("解绑银行卡", "card_b"),
    ],
)
def test_a_request_is_confident_with_its_tool_and_not_without_it(query, tool):
    found = ranker_of().search(query, 3)
    assert (found.names[0], found.confident) == (tool, True)
    assert not ranker_of(without=tool).search(query, 3).confident


def fields(*names):
    return {"properties": {name: {} for name in names}}


ACTION = {"properties": {"action": {"enum": ["create", "delete"]}}}


@pytest.mark.parametrize(
    ("query", "tool", "fits"),
    [
        ("delete a webhook", card("webhook", "A webhook.", ACTION), True),
        ("delete a webhook", card("manage_webhook", "A webhook."), True),
        ("delete a webhook", card("webhook", "A webhook.", keywords=("delete",)), True),
        ("delete a webhook", card("get_webhook", "A webhook.", ACTION), False),
        ("delete a webhook", card("list_deleted_webhooks", "A webhook."), False),
        ("delete a webhook", card("update_webhook", "A webhook."), False),
        ("disable a webhook", card("update_webhook", "A webhook."), True),
        ("remove a label", card("update_label", "A label.", {"properties": {"label": {}}}), False),
        ("remove a label", card("update_issue", "A label.", {"properties": {"labels": {}}}), True),
        ("remove a line from a webhook", card("edit_webhook", "A webhook."), True),
        ("remove a webhook from a project", card("edit_webhook", "A webhook."), False),
        ("delete a message", card("delete_link", "Delete a link from a message."), False),
        ("delete a message", card("delete_post", "Delete a message from a channel."), True),
        ("删除消息", card("delete_link", "删除消息中的链接"), False),
        ("delete a worksheet", card("delete_task", "Delete a task."), False),
        ("delete a slide", card("manage_slide_notes", "Manage slide notes."), False),
        ("delete a page", card("unlock_page", "Remove the password from a page."), False),
        ("delete a bucket", card("drop_object", "Delete an object in a bucket."), False),
        ("delete a page", card("page", "Create, move or delete a page."), True),
        ("remove milk from the cart", card("remove_item", "Remove an item from the cart."), True),
        ("delete a deck", card("update_chart", "Of a deck.", fields("deck_id")), False),
        ("lock a page", card("edit_page", "Edit a page.", fields("text")), False),
        ("lock a page", card("edit_page", "Edit a page.", fields("locked")), True),
        ("edit a page", card("move_page", "Move a page."), False),
        ("create a page", card("update_page", "Change a page. To add one, use add_page."), False),
        ("share a page", card("get_page", "Get a page."), False),
        ("share a page", card("share_page", "Give someone access."), True),
        ("daily order report", card("get_report", "The daily order report."), True),
        ("share price", card("get_price", "Get a share's price."), True),
        ("approve a bill", card("audit", "Who may approve a bill.", effect="read"), False),
        ("create a webhook", card("webhook", "A webhook."), True),
        ("create a webhook", card("webhook", "A webhook.", effect="read"), False),
        ("show a webhook", card("webhook", "A webhook.", effect="read"), True),
        ("show a webhook", card("webhook", "A webhook.", effect="destructive"), False),
    ],
)
def test_what_a_tool_does_is_also_read_from_its_arguments_and_its_effect(query, tool, fits):
    assert ranker_of(tool).search(query, 3).confident == fits


@pytest.mark.parametrize(
    ("request_", "clauses"),
    [
        ("list the cats, dogs and birds", []),
        ("find the bug and close the ticket", ["find the bug", "close the ticket"]),
        ("Fetch the report, then email it", ["Fetch the report", "email it"]),
        ("I am in Oslo today. Will it rain tomorrow?", ["Will it rain tomorrow?"]),
        ("查询订单，然后发送邮件并创建工单", ["查询订单", "发送邮件", "创建工单"]),
    ],
)
def test_a_request_is_split_where_a_step_begins(request_, clauses):
    assert split_clauses(request_) == clauses


def test_a_request_is_not_confident_if_one_of_its_steps_has_no_tool():
    query = "compress the file and delete it"
    assert ranker_of().search(query, 3).confident
    assert not ranker_of(without="delete_file").search(query, 3).confident


@pytest.mark.parametrize(
    ("taught", "tool", "verb", "right"),
    [
        ("pin the team's welcome message", "pin_message", "un", "unpin_message"),
        ("old nightly backup log file", "read_file", "delete the ", "delete_file"),
    ],
)
def test_an_example_with_no_known_verb_is_not_the_same_request(taught, tool, verb, right):
    query = verb + taught
    ranker = ranker_of(without=right)
    ranker.teach([Lesson(taught, (tool,))])
    assert ranker.search(taught, 3).confident
    assert not ranker.search(query, 3).confident


def test_a_used_tool_for_another_action_rises_but_stays_below_the_one_that_fits():
    ranker = ranker_of()
    ranker.teach([Lesson("delete a file", ("list_tickets",), "ann")])
    assert ranker.search("delete a file", 2, person="ann").names == ["delete_file", "list_tickets"]


def test_the_lessons_of_others_never_make_a_search_confident():
    ranker = ranker_of()
    ranker.teach(Lesson("project nightjar", ("list_tickets",), who) for who in ("ann", "bob"))
    assert ranker.search("project nightjar", 1, person="ann").confident
    found = ranker.search("project nightjar", 1, person="cat")
    assert (found.names, found.confident) == (["list_tickets"], False)


def test_a_bare_file_name_implies_a_step_only_as_an_output():
    assert implied_steps("get the news and save it as news.md") == ["write content to a file"]
    assert implied_steps("create an app with Node.js") == []


def test_a_location_implies_a_step_with_its_verb():
    steps = implied_steps("Summarise https://example.org/a. Delete /tmp/a.log. Save it to ~/b/c.md")
    assert [step.split()[0] for step in steps] == ["fetch", "delete", "write"]


@pytest.mark.parametrize("joint", [", then ", " and ", ". ", "，然后"])
def test_each_step_gets_its_tool_among_many_on_the_main_subject(joint):
    many = [card(f"wind{n}", f"Wind speed, gusts and chill at mast {n}") for n in range(9)]
    others = [card(f"t{n}", "Something else") for n in range(200)]
    steps = ["wind speed, gusts, chill, mast", "stop the container", "create a ticket"]
    names = ranker_of(*many, *others).search(joint.join(steps), 5).names
    assert {"wind0", "stopContainer", "create_ticket"} <= set(names)


WORDS = st.from_regex(
    r"delete|turn|off|and|then|un|the|把|取消|订阅|[，.\n]|/a/b.c", fullmatch=True
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(WORDS | st.text(max_size=3), max_size=12).map(" ".join), st.integers(1, 7))
def test_any_request_can_be_ranked(text, limit):
    names = ranker_of(card("odd", text)).search(text, limit).names
    assert len(set(names)) == len(names) <= limit
