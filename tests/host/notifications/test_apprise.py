"""Messages for people. Each service's address is replaced with that of a loopback receiver."""

import json
import re
from pathlib import Path
from subprocess import DEVNULL

import pytest
import requests

from receiver import MailReceiver, receiving
from trunkline.notifications.messages import message_for
from trunkline.notifications.transports import is_apprise_url
from workspace import ROOT, until

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it

MARKUP = '<!channel> <at user_id="all"> @all [pay](http://localhost/) <b>表</b>'
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"


async def ask(space, url, is_done):
    async with space.open(notify=[{"url": url}]) as host:
        result = await host.call("u__wipe", {"table": MARKUP}, person="u-1")
        await until(is_done)
    return result.error.details["approval_id"]


def assert_is_text(text):
    assert "u-1 asks for approval" in text.replace("\\", "") and "表" in text
    assert not re.search(r"<!channel|<at |@all|\]\(http|<b>表", text)


async def test_a_message_says_who_asks_and_how_to_decide(space, receiver):
    id_ = await ask(space, f"json://{receiver.address}/", lambda: receiver.requests)
    sent = receiver.requests[0].json
    assert sent["title"] == "Trunkline: u-1 asks for approval"
    assert f"trunkline approvals approve {id_}" in sent["message"]


@pytest.mark.parametrize(
    ("url", "address"),
    [
        (SLACK, "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"),
        ("feishu://abc-123", "https://open.feishu.cn/open-apis/bot/v2/hook/abc-123/"),
        ("lark://abc-123", "https://open.larksuite.com/open-apis/bot/v2/hook/abc-123"),
        ("dingtalk://SEC456@abc123", "https://oapi.dingtalk.com/robot/send?access_token=abc123"),
        ("wecombot://abc-123", "https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=abc-123"),
        ("workflows://teams.example.com/abc123/def456", "https://teams.example.com/workflows/abc"),
    ],
)
async def test_a_users_text_stays_text_in_a_chat(space, receiver, monkeypatch, url, address):
    asked, send = [], requests.Session.send

    def send_to_receiver(session, request, **options):
        asked.append(request.url)
        request.url = receiver.url
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", send_to_receiver)
    await ask(space, url, lambda: receiver.requests)
    assert asked[0].startswith(address)
    assert_is_text(json.dumps(receiver.requests[0].json, ensure_ascii=False))


async def test_a_users_text_stays_text_in_a_mail(space):
    with receiving(MailReceiver()) as server:
        url = f"mailto://{server.address}?from=trunkline@example.com&to=approvers@example.com"
        await ask(space, url, lambda: server.mails)
    (mail,) = server.mails
    assert mail["to"] == "approvers@example.com"
    assert_is_text(mail["subject"] + mail.get_body().get_content())


def test_a_command_exits_while_a_service_hangs(space, receiver):
    receiver.status = "hang"
    space.configure(notify=[{"url": f"json://{receiver.address}/?rto=600"}])
    assert space.start(
        "call", "u__wipe", "table=a", stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
    ).wait(60)


async def test_every_event_has_a_message(space, receiver):
    servers = {"u": space.stdio(), "broken": {"command": "false"}}
    async with space.open(servers) as host:
        for table, decide in enumerate([host.approve, host.reject, host.withdraw]):
            result = await host.call("u__wipe", {"table": str(table)})
            await decide(result.error.details["approval_id"])
        await host.call("u__pay", {"amount": 1, "acts": ["die"]})
        await host.servers()
        await until(lambda: len(receiver.events()) == 8)
    pin = {"type": "pin.changed", "data": {"server": "u", "tools": ["say"]}}
    for event in [pin, *(request.json for request in receiver.requests)]:
        title, body = message_for(event)
        assert body and "None" not in title + body


def test_apprise_accepts_the_urls_in_the_manual():
    page = Path(ROOT, "docs/notifications.md").read_text()
    urls = re.findall(r"^\|[^|]+\| `(\w+://[^`]+)`", page, re.MULTILINE)
    assert len(urls) >= 6
    assert [url for url in urls if not is_apprise_url(url)] == []
