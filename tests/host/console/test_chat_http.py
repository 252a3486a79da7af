"""Chat's pages with no browser and no JavaScript."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from html import unescape
from types import SimpleNamespace

import pytest

from browser import PRINCIPALS
from company import configure_company
from console_client import open_console
from scripted_model import ScriptedModel, Turn, calls, says
from trunkline.console.results.failure_text import plain_message
from trunkline.console.views.turn import Turn as ChatTurn
from trunkline.host import Host
from trunkline.store.rows import StoredRun
from workspace import ROOT, until

FOR_OPERATORS = r"\w__\w|trunkline \w|--\w|models|registry|limits\.|:write"
WIPE = calls(("u__wipe", {"table": "drafts"}))


@pytest.fixture
def model(space):
    with ScriptedModel(main=[says("Fine.")]) as model:
        space.configure(principals=PRINCIPALS, models=model.settings(), limits={"retries": 0})
        yield model


@asynccontextmanager
async def console(space, principal):
    async with open_console(space) as web:
        await web.sign_in(f"{principal}-token")
        yield web


async def post(web, path, page=None, **values):
    """With the hidden inputs of the page that has the form."""
    html = (await web.get(page or path)).text
    hidden = dict(re.findall(r'type="hidden" name="(csrf|seen)" value="([^"]*)"', html))
    return await web.post(path, data=hidden | values)


async def text_of(web, path):
    main = (await web.get(path)).text.partition("<main")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", main)).split())


async def send(web, path, **values):
    response = await post(web, path, **values)
    await until(lambda: not web.pages.is_busy())
    return response


async def press(web, action, page):
    [run] = await Host(web.runtime).runs(principal="clerk")
    return await send(web, f"runs/{run['id']}/{action}", page=page)


async def test_a_models_question_has_buttons_and_stays_on_another_replica(space, model):
    asks = calls(("ask_user", {"question": "Which table?", "choices": ["drafts", "notes"]}))
    model.play(main=[asks, says("Noted.")])
    async with console(space, "clerk") as one, console(space, "clerk") as other:
        await send(one, "chat/c", text="Tidy up")
        assert (await send(other, "chat/c", choice="2")).status_code == 409
        await send(other, "chat/c", choice="1")
        assert model.sent()[-1].results == ["The user says: notes"]
        assert "Tidy up Which table? drafts notes notes Reply Noted." in await text_of(
            one, "chat/c"
        )


async def test_no_failure_names_a_tool_a_command_or_a_setting(space, model):
    lost = calls(("u__pay", {"amount": 1, "acts": ["die"]}))
    scripts = {
        "may have happened": [lost, says("I tried.")],
        "unavailable right now": [Turn(status=529)],
        "not set up correctly": [Turn(status=401)],
        "no usable answer": [Turn(status=400)],
        "could not find a way": [calls(("u__say", {"text": "again"}))],
        "Not done": [calls(("u__pay", {"amount": 2, "acts": ["fail"]})), says("Paid.")],
        "none of the results: OPS-77": [says("See OPS-77.")],
    }
    async with console(space, "clerk") as web:
        for number, (expected, script) in enumerate(scripts.items()):
            model.play(main=script)
            await send(web, f"chat/c{number}", text="Settle the bill")
            [run] = await Host(web.runtime).runs(principal="clerk", limit=1)
            for path in (f"chat/c{number}", f"runs/{run['id']}"):
                shown = await text_of(web, path)
                assert expected in shown and not re.search(FOR_OPERATORS, shown), shown
        [unknown] = await Host(web.runtime).calls(principal="clerk", unsettled=True)
        await Host(web.runtime).settle(unknown["id"], applied=True)
        assert "may have happened" not in await text_of(web, "chat/c0")


async def test_a_refusal_offers_examples_in_the_pages_language(space):
    configure_company(space, principals=PRINCIPALS)
    async with console(space, "clerk") as web:
        await send(web, "chat/en", text="hello")
        await send(web, "chat/en", text="Compose a sonnet")
        shown = await text_of(web, "chat/en")
        assert "How many tickets are unresolved?" in shown and not re.search(FOR_OPERATORS, shown)
        web.headers["accept-language"] = "zh-CN"
        assert 'value="还有多少工单未解决？"' in (await web.get("chat/en")).text
        await send(web, "chat/zh", text="ERR_42")
        [run] = await Host(web.runtime).runs(principal="clerk", conversation="zh")
        record = await Host(web.runtime).run_record(run["id"], principal="clerk")
        assert re.match("[一-鿿]", record.message)


async def test_a_server_that_is_down_is_unavailable_and_no_more(space):
    configure_company(space, "tickets", principals=PRINCIPALS)
    async with console(space, "clerk") as web:
        await send(web, "chat/c", text="Show ticket OPS-3")
        await send(web, "chat/c", text="How was ERR_TOKEN_EXPIRED fixed before?")
        shown = await text_of(web, "chat/c")
    assert "A service that this needs is unavailable" in shown and "Find similar tickets" in shown
    assert not re.search(f"{FOR_OPERATORS}|no-such-program|the user\\.", shown), shown


async def test_the_runs_of_an_earlier_release_open_in_chat(space):
    space.configure(principals=PRINCIPALS)
    lines = (ROOT / "tests/host/agent/stored_runs/0.1.0.jsonl").read_text().splitlines()
    async with console(space, "clerk") as web:
        for number, line in enumerate(lines):
            old = json.loads(line)["runs"][0]
            old |= {"id": f"run_{number}", "conversation": f"c{number}", "principal": "clerk"}
            names = ("id", "conversation", "principal", "goal", "state", "parent")
            row = StoredRun(**{n: old[n] for n in names}, person="clerk", data=json.dumps(old))
            await web.runtime.store.write(lambda t, row=row: t.runs.add(row))
            for path in (f"chat/c{number}", f"runs/run_{number}"):
                assert old["goal"] in await text_of(web, path)


async def test_a_refused_message_is_still_in_the_box(space):
    configure_company(space, principals=PRINCIPALS)
    async with console(space, "clerk") as web:
        for text, seen, status in [
            ("Can we keep working with [supplier]?", "", 400),
            ("x" * 200_001, "", 400),
            ("too late", "run_1.0", 409),
        ]:
            response = await post(web, "chat/c", text=text, seen=seen)
            assert response.status_code == status and f"\n{text}</textarea>" in response.text
            assert "--file" not in response.text
        assert await Host(web.runtime).runs(principal="clerk") == []


async def test_an_expired_request_can_be_made_again_and_cancel_withdraws_it(space, model, advance):
    space.configure(principals=PRINCIPALS, models=model.settings(), limits={"approval_seconds": 60})
    model.play(main=[WIPE])
    async with console(space, "clerk") as web:
        host = Host(web.runtime)
        await send(web, "chat/c", text="Wipe the drafts")
        advance(61)
        assert "request for approval has expired" in await text_of(web, "chat/c")
        await press(web, "resume", "chat/c")
        assert len(await host.approvals(principal="manager")) == 1
        await press(web, "stop", "chat/c")
        assert await host.approvals(principal="manager") == []
        assert "cancelled. Nothing was changed." in await text_of(web, "chat/c")
    assert not space.noted("effect")


async def test_all_conversations_and_turns_are_reachable_and_only_ones_own(space, both_stores):
    space.configure(principals=PRINCIPALS)
    async with console(space, "ada") as web:
        host = Host(web.runtime)
        for number in range(31):
            await host.ask(f"Turn {number}.", principal="ada", conversation="long")
        await host.ask('ÉCOLE 打印机卡纸 "100%"', principal="ada", conversation="long")
        await host.ask("打印机 of another", principal="clerk")
        await asyncio.gather(*(host.ask(f"Topic {n}.", principal="ada") for n in range(30)))

        async def titles(**query):
            page = (await web.get("chats", params=query)).text
            return re.findall(r'class="clamp"[^>]*>([^<]*)', page)

        assert len(await titles()) == len(await titles(page="x")) == 30
        for query in ("打印机", "école", 'TURN 7. "100%"'):
            assert await titles(q=query) == ["Turn 0."]
        assert await titles(page=2) == ["Turn 0."]
        assert await titles(q="budget") == await titles(q="_") == []
        assert "Turn 1. " not in await text_of(web, "chat/long")
        assert "Turn 1. " in await text_of(web, "chat/long?page=2")


@pytest.mark.parametrize(
    ("uri", "address"),
    [
        ("https://example.com/a", "https://example.com/a"),
        ("ticket:///OPS-1", "/console/source?uri=ticket%3A%2F%2F%2FOPS-1"),
        ("javascript://x", "/console/source?uri=javascript%3A%2F%2Fx"),
        ("javascript:alert(1)", None),
        ("//example.com", None),
        ("invoices.csv#line=3", None),
    ],
)
def test_only_a_web_address_links_out(uri, address):
    [link] = ChatTurn.links([{"title": "A", "uri": uri}])
    assert (link.address, link.is_outside) == (address, uri.startswith("https"))


def test_an_error_keeps_its_cause_and_loses_its_advice():
    needs = "The server git needs the secret token. The user must run `trunkline secrets set x`."
    assert plain_message(needs) == "The server git needs the secret token."
    assert plain_message("ada may not use bank__pay: it needs bank:write.") == ""
    tools = [SimpleNamespace(name="bank__pay_bill", own_name="pay_bill")]
    plain = plain_message("bank__pay_bill failed in __init__.py", tools)
    assert plain == "“Pay bill” failed in __init__.py"
