"""The Calls and Runs lists and a call's page, with no browser."""

import re
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from html import unescape

from console_client import open_console
from trunkline.host import Host
from trunkline.store import tables
from trunkline.store.rows import now

START = datetime(2026, 1, 1, tzinfo=UTC)
PRINCIPALS = {
    "ada": {"token": "ada", "scopes": ["*", "audit"]},
    "clerk": {"scopes": ["*"], "self_approve": False},
    "manager": {"scopes": ["approve"]},
}


@asynccontextmanager
async def console(space):
    space.configure(principals=PRINCIPALS)
    async with open_console(space) as web:
        await web.sign_in("ada")
        yield web


async def add(web, *rows):
    """Each becomes a call and a run."""
    base = {"started": START, "person": "ada", "principal": "staff"}
    call = {"tool": "t", "server": None, "status": "ok", "arguments": {}, "attempts": 1}
    run = {"conversation": "c", "goal": "Review 100% of it", "state": "FINISHED", "data": "{}"}
    rows = [base | {"id": f"n{n:03}"} | row for n, row in enumerate(rows)]
    runs = [run | {"updated": START} | {k: row[k] for k in ("id", *base)} for row in rows]

    def job(t):
        t.calls.add([call | row for row in rows])
        t.conn.execute(tables.runs.insert(), runs)

    await web.runtime.store.write(job)


def numbers(response):
    return [int(n) for n in re.findall(r'/(?:calls|runs)/n(\d+)"', response.text)]


def link(response, label):
    found = re.search(rf'href="(\?[^"]*)">{label}<', response.text)
    return found and unescape(found[1])


async def text_of(web, call):
    html = (await web.get(f"calls/{call['id']}")).text
    return " ".join(unescape(re.sub(r"(?s)<pre>.*</pre>|<[^>]+>", " ", html)).split())


async def test_filters_forgive_case_and_parts_of_names(space, both_stores):
    async with console(space) as web:
        await add(
            web,
            {"tool": "tickets__create_ticket", "server": "tickets", "person": "Émile"},
            {"tool": "kb__search", "server": "knowledge"},
            {"tool": "x__100%", "person": "adam", "principal": "finance"},
        )
        for query, expected in {
            "calls?tool=Create Ticket": [0],
            "calls?tool=TICKETS__*": [0],
            "calls?tool=create_*": [0],
            "calls?tool=ticket crea": [0],
            "calls?tool=Knowl": [1],
            "calls?tool=%25": [2],
            "calls?tool=nothing": [],
            "calls?by=éMI": [0],
            "calls?by=ADA": [2, 1],
            "calls?by=fin&status=OK": [2],
            "runs?by=éMI&request=review 100%25": [0],
            "runs?request=1%250": [],
        }.items():
            assert numbers(await web.get(query)) == expected, query
        chinese = await web.get("calls?tool=工单", headers={"Accept-Language": "zh"})
        assert numbers(chinese) == [0]
        assert await Host(web.runtime).calls(principal="ada", tool="create") == []


async def test_a_part_of_ones_own_name_lists_only_ones_own_without_audit(space):
    space.configure(principals={"ada": {"token": "ada", "scopes": ["*"]}})
    async with open_console(space) as web:
        await web.sign_in("ada")
        await add(web, {}, {"person": "adam"}, {"person": "bob", "principal": "admins"})
        for name in ("calls", "runs"):
            assert numbers(await web.get(f"{name}?by=AD")) == [0]


async def test_from_and_to_follow_the_readers_clock_when_it_changes(space):
    def hours(month, day):
        first = datetime(2026, month, day, tzinfo=UTC)
        return [{"started": first + timedelta(hours=n)} for n in range(40)]

    async with console(space) as web:
        await add(web, *hours(3, 8), *hours(11, 1))
        for query, (first, last) in {
            "from=2026-03-08&to=2026-03-08": (5, 27),  # 23 hours
            "from=2026-11-01&to=2026-11-01": (44, 68),  # 25 hours
            "from=2026-03-08&from_time=02:30&to=2026-03-08&to_time=04:00": (7, 8),
            "to=2026-03-08&to_time=02:30": (0, 6),
            "from=2026-11-01&from_time=01:00&to=2026-11-01&to_time=01:00": (45, 46),
        }.items():
            for name in ("calls", "runs"):
                page = await web.get(f"{name}?{query}&zone=America/New_York")
                assert sorted(numbers(page)) == list(range(first, last + 1)), query
        for zone in ("", "Nowhere/Land", "../etc", "America", "%00"):
            page = await web.get(f"calls?to=2026-03-08&zone={zone}")
            assert len(numbers(page)) == 24 and "time zone UTC" in page.text
        assert len(numbers(await web.get("calls?to=2026-03-08&zone=Asia/Calcutta"))) == 19
        for query in ("to=soon", "to=9999-12-31", "to_time=10:00", "from=2026-02-02&to=2026-02-01"):
            page = await web.get(f"calls?{query}")
            assert page.status_code == 400 and "aria-invalid" in page.text


async def test_paging_both_ways_shows_each_row_once(space, both_stores):
    async with console(space) as web:
        await add(web, *({"started": START + timedelta(microseconds=n // 70)} for n in range(120)))
        for name, query in (("calls", "?tool=t&by=a"), ("runs", "?from=2026-01-01")):
            down, up = [await web.get(name + query)], []
            while older := link(down[-1], "Older"):
                down.append(await web.get(name + older))
            assert [n for page in down for n in numbers(page)] == list(reversed(range(120)))
            while newer := link((up or down)[-1], "Newer"):
                up.append(await web.get(name + newer))
            assert list(map(numbers, up)) == list(map(numbers, down[-2::-1]))
            assert numbers(await web.get(f"{name}?older=gone")) == numbers(down[0])


async def test_a_calls_page_says_what_became_of_its_request(space):
    async with console(space) as web:
        host = Host(web.runtime)

        async def wipe(table):
            await host.call("u__wipe", {"table": table}, principal="clerk")
            return (await host.calls(principal="clerk"))[0]

        withdrawn, expired, asked = [await wipe(table) for table in "abc"]
        assert "waiting for a decision" in await text_of(web, asked)
        await host.withdraw(withdrawn["approval_id"], principal="clerk")
        assert "clerk withdrew the request." in await text_of(web, withdrawn)

        its_request = tables.approvals.c.id == expired["approval_id"]
        for change in (tables.approvals.update().values(expires=now()), tables.approvals.delete()):
            await web.runtime.store.write(lambda t, c=change: t.conn.execute(c.where(its_request)))
            assert "expired before anyone decided" in await text_of(web, expired)

        await host.approve(asked["approval_id"], duration=timedelta(hours=1), principal="manager")
        assert "It has not been sent yet." in await text_of(web, asked)
        ran, covered = await wipe("c"), await wipe("d")
        assert f'{ran["id"]}">See the call that ran' in (await web.get(f"calls/{asked['id']}")).text
        assert re.search("manager approved it.*clerk made.*succeeded", await text_of(web, ran))
        await host.withdraw(asked["approval_id"], principal="manager")
        told = "standing approval by manager covered it.*succeeded.*manager ended the standing"
        assert re.search(told, await text_of(web, covered))
        assert "Needs approval</span>" not in (await web.get("calls")).text


async def test_an_approver_finds_an_unknown_write_by_part_of_a_name(space):
    space.configure(principals=PRINCIPALS | {"boss": {"token": "boss", "scopes": ["approve"]}})
    async with open_console(space) as web:
        await web.sign_in("boss")
        sent = {"status": "OUTCOME_UNKNOWN", "lease": START}
        await add(web, sent | {"person": "clerk"}, sent, {"person": "clerk", "lease": None})
        assert numbers(await web.get("calls?status=OUTCOME_UNKNOWN&by=cle")) == [0]
        assert (await web.get("calls?by=cle")).status_code == 403


async def test_a_declined_request_is_not_listed_as_failed(space):
    async with console(space) as web:
        assert (await Host(web.runtime).ask("yes", principal="ada")).declined
        assert re.findall(r'<td class="state"><.*?>(\w+)', (await web.get("runs")).text) == [
            "Declined"
        ]
