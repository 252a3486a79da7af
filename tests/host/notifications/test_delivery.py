"""How events reach a webhook."""

import asyncio
import base64
import logging
import socket
import sys
from collections import Counter
from subprocess import DEVNULL

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from ide import connect, principal, start_gateway
from trunkline import Host
from trunkline.registry.loader import load_registry
from trunkline.runtime.runtime import Runtime
from trunkline_common.errors import UsageError
from workspace import code_of, until

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it

SECRET, NEXT_SECRET = (
    "whsec_" + base64.b64encode(f"made-up signing key number {n}".encode()).decode() for n in (1, 2)
)


async def ask(host, table="a"):
    return (await host.call("u__wipe", {"table": table})).error.details["approval_id"]


def ids_of(receiver):
    return [data["id"] for data in receiver.events()]


@pytest.fixture
def closed_address():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("secret", [SECRET, SECRET.rstrip("=").removeprefix("whsec_")])
async def test_the_library_verifies_the_signature(space, receiver, secret):
    async with space.open(notify=[{"url": receiver.url, "secret": secret}]) as host:
        await ask(host, "表 \u2028 😀")
    (request,) = receiver.requests
    assert "表" in Webhook(SECRET).verify(request.body, request.headers)["data"]["summary"]
    with pytest.raises(WebhookVerificationError):
        Webhook(NEXT_SECRET).verify(request.body, request.headers)


async def test_a_destination_gets_only_its_events(space, receiver, other):
    notify = [{"url": receiver.url, "events": "approval.decided"}, {"url": other.url}]
    async with space.open(notify=notify) as host:
        await host.reject(await ask(host))
    assert [data["status"] for data in receiver.events()] == ["rejected"]
    assert [data["status"] for data in other.events()] == ["pending", "rejected"]


async def test_two_entries_with_one_url_send_once_with_both_signatures(space, receiver):
    notify = [
        {"url": receiver.url, "secret": SECRET, "events": ["approval.requested"]},
        {"url": receiver.url, "secret": NEXT_SECRET},
        {"url": receiver.url, "events": ["server.down"]},
    ]
    async with space.open(notify=notify) as host:
        await host.reject(await ask(host))
    assert len(receiver.requests) == 2
    for request in receiver.requests:
        for secret in (SECRET, NEXT_SECRET):
            Webhook(secret).verify(request.body, request.headers)


async def test_a_retry_has_the_same_id_and_body(space, both_stores, receiver, advance, caplog):
    receiver.script = [500, 404]
    async with space.open() as host:
        await ask(host)
        await until(lambda: advance(1) or receiver.events())
    assert [request.status for request in receiver.requests] == [500, 404, 200]
    assert len({(one.headers["webhook-id"], one.body) for one in receiver.requests}) == 1
    assert caplog.text.count("was not delivered to 127.0.0.1: it answered HTTP 500") == 1


async def test_an_outage_gives_one_warning_and_an_old_event_is_given_up(
    space, receiver, advance, caplog
):
    receiver.status = 503
    async with space.open() as host:
        for table in "abc":
            await ask(host, table)
        await until(lambda: len(receiver.requests) >= 3)
        advance(4 * 86_400)
        await until(lambda: caplog.text.count("It is given up") == 3)
    assert caplog.text.count("It will be tried again") == 1


async def test_retry_after_holds_back_the_other_events_too(space, receiver, other):
    receiver.status, receiver.headers = 429, {"retry-after": "600"}
    async with space.open(notify=[{"url": receiver.url}, {"url": other.url}]) as host:
        for count, table in enumerate("abc", 1):
            await ask(host, table)
            await until(lambda count=count: len(other.events()) == count)
    assert len(receiver.requests) == 1


async def test_a_restart_sends_what_was_not_delivered(space, both_stores, receiver, advance):
    receiver.status = 503
    async with space.open() as host:
        ids = [await ask(host, table) for table in "abc"]
    receiver.status = 200
    advance(60)
    async with Host.open(space.registry):
        await until(lambda: len(receiver.events()) >= 3)
    assert sorted(ids_of(receiver)) == sorted(ids)


async def test_another_host_takes_over_from_one_killed_while_it_sent(space, receiver, advance):
    receiver.script = ["hang"]
    space.configure()
    killed = space.start(
        "call", "u__wipe", "table=a", stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
    )
    await until(lambda: receiver.requests)
    killed.kill()
    advance(60)
    async with Host.open(space.registry):
        await until(receiver.events)
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1


async def test_a_host_that_stops_with_a_backlog_causes_no_repeat(space, receiver, monkeypatch):
    monkeypatch.setattr("trunkline.notifications.dispatcher._POLL_SECONDS", 600)
    monkeypatch.setattr("trunkline.notifications.dispatcher._EXIT_CLAIM_SECONDS", 0.05)
    async with space.open() as host:
        ids = [await ask(host, str(n)) for n in range(40)]
    monkeypatch.setattr("trunkline.notifications.dispatcher._POLL_SECONDS", 0.03)
    async with Host.open(space.registry):
        await until(lambda: set(ids_of(receiver)) == set(ids))
    assert len(receiver.requests) == 40


async def test_three_replicas_send_each_event_once(space, both_stores, receiver, other):
    notify = [{"url": receiver.url}, {"url": other.url}]
    space.configure(notify=notify, principals=principal("staff"), gateway={"replicated": True})
    replicas = [start_gateway(space) for _ in range(3)]

    async def ask_many(url):
        async with connect(url, "new", "staff", able=False) as ide:
            for n in range(20):
                assert await ide.code("u__wipe", table=f"{url} {n}") == "APPROVAL_REQUIRED"

    await asyncio.gather(*(ask_many(url) for _, url in replicas))
    await until(lambda: len(receiver.events()) >= 60 and len(other.events()) >= 60)
    for process, _ in replicas:
        process.terminate()
    for process, _ in replicas:
        process.wait(30)
    for one in (receiver, other):
        assert list(Counter(ids_of(one)).values()) == [1] * 60


async def test_a_hanging_or_dead_receiver_delays_nothing_else(
    space, both_stores, receiver, other, closed_address, monkeypatch
):
    monkeypatch.setattr("trunkline.notifications.transports._WEBHOOK_SECONDS", 600)
    monkeypatch.setattr("trunkline.notifications.dispatcher._EXIT_WAIT_SECONDS", 0.1)
    other.status = "hang"
    urls = [other.url, f"http://{closed_address}/", receiver.url]
    async with asyncio.timeout(60), space.open(notify=[{"url": url} for url in urls]) as host:
        ids = [await ask(host)]
        await until(lambda: other.requests)
        for n in range(5):
            ids.append(await ask(host, str(n)))
            assert code_of(await host.call("u__pay", {"amount": n})) is None
        await until(lambda: ids_of(receiver) == ids)
    assert len(other.requests) == 1


async def test_a_host_with_no_event_of_its_own_does_not_wait_for_a_retry(
    space, receiver, advance, monkeypatch
):
    receiver.script, receiver.status = [500], "hang"
    async with space.open() as host:
        await ask(host)
    advance(60)
    monkeypatch.setattr("trunkline.notifications.transports._WEBHOOK_SECONDS", 600)
    monkeypatch.setattr("trunkline.notifications.dispatcher._EXIT_WAIT_SECONDS", 600)
    async with asyncio.timeout(60), Host.open(space.registry):
        await until(lambda: len(receiver.requests) == 2)


@pytest.mark.parametrize("scheme", ["http", "json"])
async def test_a_redirect_is_not_followed(space, receiver, other, caplog, scheme):
    receiver.status, receiver.headers = 307, {"location": other.url}
    async with space.open(notify=[{"url": f"{scheme}://{receiver.address}/"}]) as host:
        await ask(host)
        await until(lambda: "was not delivered" in caplog.text)
    assert "307" in caplog.text and not other.requests


async def test_a_reload_adds_and_removes_destinations(space, receiver, other):
    space.configure(notify=[])
    async with Runtime.open(space.registry) as runtime:
        host, ids = Host(runtime), []
        await ask(host, "before")
        for one in (receiver, other):
            space.configure(notify=[{"url": one.url}])
            await runtime.reload()
            ids.append(await ask(host, one.url))
            await until(one.events)
    assert (ids_of(receiver), ids_of(other)) == (ids[:1], ids[1:])


def test_urls_and_secrets_are_in_no_log_or_file(space, receiver, closed_address, monkeypatch):
    receiver.status = 500
    hidden = ["pathword", "queryword", "loginword", SECRET.removeprefix("whsec_")]
    notify = [
        {"url": f"{scheme}://user:loginword@{address}/pathword?key=queryword"}
        for scheme in ("http", "json")
        for address in (receiver.address, closed_address)
    ]
    notify[0]["secret"] = SECRET
    space.configure(notify=notify)
    monkeypatch.setenv("LOG_LEVEL", "debug")
    log = space.folder / "log"
    with log.open("w") as output:
        process = space.start("calls", "export", "--follow", stdout=output, stderr=output)
    monkeypatch.setattr("trunkline.notifications.dispatcher.Dispatcher.start", lambda _: None)

    async def cause_an_event():
        async with Host.open(space.registry) as host:
            await ask(host)
        await until(lambda: log.read_text().count("was not delivered") == 4)

    asyncio.run(cause_an_event())
    process.terminate()
    process.wait(30)
    for file in [log, *(space.folder / ".trunkline").rglob("*")]:
        if file.is_file():
            assert not [word for word in hidden if word.encode() in file.read_bytes()], file


async def test_an_error_of_the_client_is_a_failed_attempt(space, receiver, monkeypatch, caplog):
    monkeypatch.setenv("ALL_PROXY", f"nonsense://{receiver.address}")
    with caplog.at_level(logging.WARNING):
        async with space.open() as host:
            await ask(host)
    assert "It will be tried again" in caplog.text


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        (["- url: example.com/hiddenword"], 3, "must be a URL"),
        (["- url: 'https:///hiddenword'"], 3, "host name"),
        (["- url: 'http://localhost:99999/hiddenword'"], 3, "port"),
        (["- url: nothing://hiddenword"], 3, "Apprise does not accept"),
        (["- url: 'slack://[hiddenword'"], 3, "Apprise does not accept"),
        (["- url: https://hooks.slack.com/services/T1/B2/hiddenword"], 3, "slack://"),
        (["- url: https://open.feishu.cn/open-apis/bot/v2/hook/hiddenword"], 3, "feishu://"),
        (["- url: http://localhost/", "  secret: hiddenword!"], 4, "base64"),
        (["- url: http://localhost/", "  secret: ''"], 4, "base64"),
        (["- url: json://localhost/hiddenword", f"  secret: {SECRET}"], 3, "goes with"),
        (["- url: http://localhost/", "  events: [approval.request]"], 4, "approval.requested"),
        (["- url: http://localhost/", "  events: []"], 4, "events"),
        (["- url: http://localhost/", "  event: server.down"], 4, "events"),
        (["- events: [server.down]"], 3, "url"),
        (["- http://localhost/hiddenword"], 3, "mapping"),
    ],
)
def test_bad_config_names_its_line_and_no_secret(space, lines, line, words):
    space.registry.write_text("\n".join(["servers: {}", "notify:", *lines, ""]))
    with pytest.raises(UsageError) as raised:
        Runtime(load_registry(space.registry))
    message = str(raised.value)
    assert f"registry.yaml:{line}" in message and words in message
    assert "hiddenword" not in message and SECRET not in message


def test_only_a_chat_url_needs_the_extra_even_if_it_was_accepted_before(space, monkeypatch):
    space.registry.write_text(
        "servers: {}\nnotify:\n- url: http://localhost/\n- url: json://localhost/\n"
    )
    Runtime(load_registry(space.registry))
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(UsageError, match=r'(?s)registry.yaml:4.*pip install "\.\[apprise\]"'):
        Runtime(load_registry(space.registry))
