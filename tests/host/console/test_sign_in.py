"""Sessions, guessing, and forms that are sent after a session has ended, with no browser."""

import json
import re

import pytest

from console_client import open_console, text_of
from trunkline.guard.permissions import Identity
from trunkline.host import Host
from trunkline.store import tables
from trunkline_common.errors import Code, Failure

PRINCIPALS = {name: {"token": f"{name}-token", "scopes": ["*"]} for name in ("ada", "bob")}
FIELDS = {
    "text": {"type": "string"},
    "key": {"type": "string"},
    "api_token": {"type": "string"},
    "level": {"enum": ["low", "high"]},
    "kinds": {"type": "array", "items": {"enum": ["a", "b"]}},
    "lines": {"type": "array", "items": {"type": "string"}},
}
FORM = "tools/u__say?form=first"


@pytest.fixture
async def web(space):
    tools = [{"name": "say", "inputSchema": {"type": "object", "properties": FIELDS}}]
    space.configure({"u": space.stdio({"tools": tools})}, principals=PRINCIPALS)
    async with open_console(space) as web:
        await web.sign_in("ada-token")
        yield web


async def stored(web):
    rows = await web.runtime.store.read(lambda t: t.conn.execute(tables.sessions.select()).all())
    return json.dumps([list(row) for row in rows], default=str)


async def sign_out(web):
    """Gives the CSRF value that the forms of open tabs still have."""
    csrf = await web.csrf()
    await web.post("sign-out", data={"csrf": csrf})
    return csrf


async def test_a_sign_out_holds_on_another_replica_and_after_a_restart(space, db):
    space.configure({}, principals=PRINCIPALS, store=str(db))
    async with open_console(space) as web, open_console(space) as replica:
        kept = web.other_browser()
        for browser in (web, kept):
            await browser.sign_in("ada-token")
        replica.cookies = copied = dict(web.cookies)
        assert await replica.is_signed_in()
        old = {"csrf": await sign_out(web), "text": "A long question"}
        assert not await replica.is_signed_in()
    async with open_console(space) as restarted:
        restarted.cookies = copied
        assert "session has ended" in text_of(await restarted.get("calls", follow_redirects=True))
        restarted.cookies = kept.cookies
        back = await restarted.post("chat/one", data=old, follow_redirects=True)
        assert "A long question</textarea>" in back.text


async def test_the_store_has_nothing_that_signs_in(web):
    rows = await stored(web)
    assert not [
        one for one in [*web.cookies.values(), await web.csrf(), "ada-token"] if one in rows
    ]


async def test_a_session_ends_with_time_with_a_new_sign_in_and_when_its_person_is_forgotten(
    web, advance
):
    earlier = web.other_browser()
    earlier.cookies = dict(web.cookies)
    await web.sign_in("ada-token")
    assert [await earlier.is_signed_in(), await web.is_signed_in()] == [False, True]
    advance(12 * 3600)
    assert not await web.is_signed_in()
    await web.sign_in("ada-token")
    await Host(web.runtime).forget_credentials(person="ada")
    assert not await web.is_signed_in()


async def test_signing_out_everywhere_ends_only_ones_own_sessions(web):
    phone, colleague = web.other_browser(), web.other_browser()
    await phone.sign_in("ada-token")
    await colleague.sign_in("bob-token")
    assert "every browser" in text_of(await web.send_form("sign-out/everywhere"))
    assert [await one.is_signed_in() for one in (web, phone, colleague)] == [False, False, True]


async def test_a_store_that_is_down_admits_nobody_and_signs_nobody_out(web, monkeypatch):
    async def fail(job):
        raise Failure(Code.UNAVAILABLE, "db.internal is down")

    with monkeypatch.context() as patch:
        patch.setattr(web.runtime.store, "read", fail)
        patch.setattr(web.runtime.store, "write", fail)
        for response in (await web.get("calls"), await web.sign_in("bob-token")):
            assert response.status_code == 503 and "db.internal" not in response.text
    assert await web.is_signed_in()


async def test_the_form_the_link_and_the_api_share_one_limit(web):
    guesser = web.other_browser()
    ways = [
        lambda guess: guesser.sign_in(guess),
        lambda guess: guesser.get("enter", params={"code": guess}),
        lambda guess: guesser.get("api/v1/runs", headers={"Authorization": f"Bearer {guess}"}),
    ]
    first = [(await ways[n % 3](f"guess-{n}")).status_code for n in range(10)]
    assert set(first) == {401, 403}
    for way in ways:
        slowed = await way("bob-token")
        assert slowed.status_code == 429 and 0 < int(slowed.headers["retry-after"]) <= 6
        assert "Too many wrong" in slowed.text
    assert await web.is_signed_in()
    await guesser.get("enter", params={"code": web.pages.create_link_code(Identity("bob", "bob"))})
    assert await guesser.is_signed_in()


async def test_a_form_comes_back_unsent_and_without_its_secrets(space, web):
    await Host(web.runtime).set_secret("api", "Xk29-Lm3q-Vb8W", person="ada")
    typed = {
        "failed": "earlier 1",
        "arg.text": '"><b>登录 Xk29-Lm3q-Vb8W\0',
        "arg.key": "OPS-1",
        "arg.api_token": "hunter2",
        "arg.level": "high",
        "arg.kinds": ["b"],
        "arg.lines": "\r\none\r\n</textarea>",
    }
    asked = await web.post(FORM, data={"csrf": await sign_out(web), **typed})
    assert "get back to what you typed" in text_of(await web.get(asked.next_request.url))
    assert "OPS-1" not in await stored(web)
    assert (await web.sign_in("ada-token")).headers["location"] == f"/console/{FORM}"
    assert "OPS-1" not in (await web.get("inbox")).text
    assert "OPS-1" not in (await web.get(FORM, headers={"X-Requested-With": "fetch"})).text
    page = await web.get(FORM)
    for part in (
        'value="earlier 1"',
        "OPS-1",
        "登录",
        "\n\none\n&lt;/textarea&gt;",
        "enter it again",
    ):
        assert part in page.text
    assert re.findall(r'value="(\w+)"[^>]* (?:selected|checked)', page.text) == ["high", "b"]
    assert not [part for part in ("hunter2", "Xk29", '"><b>') if part in page.text]
    assert "OPS-1" not in (await web.get(FORM)).text
    assert not space.noted("call")


async def test_a_form_of_an_earlier_sign_in_comes_back_only_to_its_person(space, web):
    old = {"csrf": await sign_out(web), "arg.text": "private words"}
    await web.post(FORM, data=old)
    await web.sign_in("bob-token")
    refused = await web.post(FORM, data=old)
    assert refused.status_code == 403
    assert "private words" not in refused.text + (await web.get(FORM)).text
    elsewhere = web.other_browser()
    await elsewhere.sign_in("ada-token")
    assert "private words" not in (await elsewhere.get(FORM)).text
    assert "private words" in (await elsewhere.post(FORM, data=old, follow_redirects=True)).text
    assert not space.noted("call")


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
async def test_another_site_cannot_plant_a_form(web, site):
    known = await sign_out(web)
    for csrf, headers in ((known, {"Sec-Fetch-Site": site}), ("made up", {}), ("", {})):
        await web.post(FORM, data={"csrf": csrf, "arg.text": "planted"}, headers=headers)
    assert "draft" not in await stored(web)


async def test_text_whose_form_is_gone_is_shown_and_drafts_are_limited(web, advance):
    csrf = await sign_out(web)
    for n in range(12):
        sent = {"csrf": csrf, "next": "/console/inbox", "choice": "reject", "reason": f"No {n}"}
        await web.post("approvals/apr_gone", data=sent)
    assert (await stored(web)).count("draft_") == 10
    await web.sign_in("ada-token")
    assert "Copy it if you need it. No 11" in text_of(await web.get("inbox"))
    advance(3600)
    assert "Not sent" not in text_of(await web.get("inbox"))


async def test_a_script_gets_401_and_a_late_sign_out_leaves_no_draft(web):
    old, script = {"csrf": await sign_out(web)}, {"X-Requested-With": "fetch"}
    assert (await web.get("inbox", headers=script)).status_code == 401
    assert (await web.post("chat/one", data=old, headers=script)).status_code == 401
    assert (await web.post("sign-out", data=old)).headers["location"] == "/console/sign-in"
    await web.sign_in("ada-token")
    assert (await web.post("chat/one", data=old, headers=script)).status_code == 401
    assert "draft" not in await stored(web)


async def test_a_new_link_after_a_restart_leads_back_to_the_text(space):
    space.configure({})
    local = Identity("local", "local")
    async with open_console(space) as web:
        await web.get("enter", params={"code": web.pages.create_link_code(local)})
        typed = {"csrf": await web.csrf(), "text": "A long question"}
    async with open_console(space) as again:
        again.cookies = web.cookies
        asked = await again.post("chat/one", data=typed, follow_redirects=True)
        assert "sign-in link" in text_of(asked) and "Your token" not in text_of(asked)
        code = again.pages.create_link_code(local)
        back = await again.get("enter", params={"code": code}, follow_redirects=True)
        assert "A long question</textarea>" in back.text
        assert await Host(again.runtime).runs() == []
