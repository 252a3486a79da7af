"""Forms that wait for an approval: they are sent once, by any console, or say why they were not."""

import asyncio
import re
from html import unescape

import pytest
import yaml

from browser import PRINCIPALS
from console_client import open_console, text_of
from trunkline.host import Host
from trunkline.runtime.waiting_forms import WaitingForms
from workspace import until

CARD = "4111-1111-1111-1111"


@pytest.fixture
def space(space):
    space.configure(principals=PRINCIPALS)
    return space


async def signed_in(web, principal):
    browser = web.other_browser()
    await browser.sign_in(f"{principal}-token")
    return browser


async def ask(browser, tool="u__wipe", form="f", **values):
    sent = {f"arg.{name}": value for name, value in (values or {"table": "a"}).items()}
    return await browser.send_form(f"tools/{tool}?form={form}", **sent)


async def waiting_id(web):
    [request] = await Host(web.runtime).approvals()
    return request["id"]


async def shows(browser, address, text):
    async def has_text():
        return text in text_of(await browser.get(address))

    await until(has_text)


def link(response, text):
    return unescape(re.search(rf'href="([^"]*)"[^>]*>{text}', response.text)[1]).removeprefix(
        "/console/"
    )


async def test_a_form_that_is_approved_while_no_console_runs_is_sent_once_by_two(
    space, both_stores
):
    space.configure(principals=PRINCIPALS)
    async with open_console(space) as web:
        clerk = await signed_in(web, "clerk")
        page = await ask(clerk)
        await ask(clerk, form="another tab")
    async with Host.open(space.registry) as host:
        [request] = await host.approvals()
        await host.approve(request["id"], principal="manager")
    async with open_console(space) as one, open_console(space):
        clerk = await signed_in(one, "clerk")
        await shows(clerk, page.url, "Approved and done")
        for form in ("f", "another tab"):
            again = text_of(await ask(clerk, form=form))
            assert "Approved and done" in again and "so it was not sent again" in again
        assert await Host(one.runtime).approvals() == []
    assert len(space.noted("effect")) == 1


async def test_an_expired_request_says_so_and_keeps_what_was_typed(space, advance):
    space.configure(principals=PRINCIPALS, limits={"approval_seconds": 60})
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        page, id_ = await ask(clerk, table="草稿"), await waiting_id(web)
        advance(61)
        late = await manager.send_form(f"approvals/{id_}", choice="reject", reason="Too big")
        assert "has expired. Your choice was not applied. Your reason was: Too big" in text_of(late)
        assert "It expired on" in text_of(await clerk.get(page.url))
        await web.runtime.store.write(lambda t: t.approvals.purge(None))
        assert "Your requests that expired Wipe" in text_of(await clerk.get("inbox"))
        expired = await clerk.get(page.url)
        assert "so it expired. It was not run. Table 草稿" in text_of(expired)
        assert 'value="草稿"' in (await clerk.get(link(expired, "Ask again"))).text
        assert "Someone else must approve" in text_of(await ask(clerk, table="草稿"))
        assert (await manager.get(page.url)).status_code == 404
    assert not space.noted("effect")


async def test_a_form_whose_server_is_down_waits_in_sight_and_can_be_sent_again(space):
    up = {"u": space.stdio()}
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        await ask(clerk)
        id_ = await waiting_id(web)
        space.configure({"u": up["u"] | {"command": "no-such-program"}}, principals=PRINCIPALS)
        await web.runtime.reload()
        await manager.send_form(f"approvals/{id_}", choice="approve")
        await shows(manager, "inbox", "Approved, but failed")
        inbox = text_of(await clerk.get("inbox"))
        assert "Unavailable" in inbox and "Send it now" in inbox and "no-such" not in inbox
        space.configure(up, principals=PRINCIPALS)
        await web.runtime.reload()
        await manager.send_form(f"approvals/{id_}/send")
        assert not space.noted("effect")
        await asyncio.gather(*(clerk.send_form(f"approvals/{id_}/send") for _ in range(2)))
        await shows(clerk, f"approvals/{id_}", "Approved and done")
    assert len(space.noted("effect")) == 1


async def test_a_requests_page_stays_live_until_its_result_is_stored(space, monkeypatch):
    async def keep_late(*given):
        await may_keep.wait()
        await keep(*given)

    keep, may_keep = WaitingForms._keep_result, asyncio.Event()
    monkeypatch.setattr(WaitingForms, "_keep_result", keep_late)
    async with open_console(space) as web:
        clerk = await signed_in(web, "clerk")
        page = await ask(clerk)
        await Host(web.runtime).approve(await waiting_id(web), principal="manager")
        await shows(clerk, page.url, "Approved and done")
        assert "data-live" in (await clerk.get(page.url)).text
        may_keep.set()
        await shows(clerk, page.url, "Done")
        assert "data-live" not in (await clerk.get(page.url)).text


def add_skill(space, **settings):
    steps = [
        {"id": "a", "tool": "u__wipe", "arguments": {"table": "a"}},
        {"id": "b", "tool": "u__wipe", "arguments": {"table": "b"}, "needs": "a"},
    ]
    (folder := space.folder / "skills/tidy").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: tidy\ndescription: Wipes two tables.\n---\nGo.")
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps}))
    space.configure(principals=PRINCIPALS, skills=["skills"], **settings)


async def test_a_skill_goes_from_one_approval_to_the_next_and_repeats_no_step(space):
    add_skill(space)
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        page = await clerk.send_form("tools/skills__tidy?form=f")
        await manager.send_form(f"approvals/{await waiting_id(web)}", choice="approve")
        await shows(clerk, page.url, "Table b")
        await clerk.send_form(f"approvals/{await waiting_id(web)}", choice="withdraw")
        assert "Its earlier steps may have run" in text_of(await clerk.get(page.url))
        await clerk.send_form(link(await clerk.get(page.url), "Ask again"))
        await manager.send_form(f"approvals/{await waiting_id(web)}", choice="approve")
        await shows(clerk, page.url, "Done")
    assert [one["arguments"]["table"] for one in space.noted("effect")] == ["a", "b"]


async def test_masked_values_are_sent_whole_and_are_not_left_in_the_store(space):
    space.configure(principals=PRINCIPALS, record={"mask": [r"\d{4}(-\d{4}){3}"]})
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        page, id_ = await ask(clerk, table=CARD), await waiting_id(web)
        await manager.send_form(f"approvals/{id_}", choice="reject")
        forms = await web.runtime.store.read(lambda t: t.forms.of_approvals([id_]))
        assert CARD not in repr(forms)
        undone = await manager.send_form(f"approvals/{id_}", choice="undo")
        assert "manager undid the rejection" in text_of(undone)
        assert await Host(web.runtime).approvals() == []  # nobody could see what they approve
        await ask(clerk, table=CARD)
        await manager.send_form(f"approvals/{await waiting_id(web)}", choice="approve")
        await shows(clerk, page.url, "Approved and done")
    assert [one["arguments"] for one in space.noted("effect")] == [{"table": CARD}]


async def test_a_form_is_not_sent_for_someone_who_has_lost_the_permission(space):
    async with open_console(space) as web:
        await ask(await signed_in(web, "clerk"))
        manager, id_ = await signed_in(web, "manager"), await waiting_id(web)
        space.configure(principals=PRINCIPALS | {"clerk": {"scopes": ["*:read"]}})
        await web.runtime.reload()
        await manager.send_form(f"approvals/{id_}", choice="approve")
        await shows(manager, f"approvals/{id_}", "Approved, but failed")
    assert not space.noted("effect")


async def test_only_the_person_who_rejected_can_undo_it(space):
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        page, id_ = await ask(clerk), await waiting_id(web)
        await manager.send_form(f"approvals/{id_}", choice="reject")
        assert "Undo" not in text_of(await clerk.get(page.url))
        assert (await clerk.send_form(f"approvals/{id_}", choice="undo")).status_code == 403
        assert "These values were rejected. Change them" in text_of(await ask(clerk))


async def test_a_failed_write_is_tried_again_only_from_the_page_that_showed_its_failure(space):
    values = {"arg.amount": "5", "arg.acts": '["fail"]'}
    async with open_console(space) as web:
        ada = await signed_in(web, "ada")
        for _ in range(2):
            failed = await ada.send_form("tools/u__pay?form=f", **values)
            assert "the tape is jammed" in failed.text
        assert len(space.noted("call")) == 1
        values["failed"] = re.search(r'name="failed" value="([^"]*)"', failed.text)[1]
        for _ in range(2):
            assert "Done" in (await ada.send_form("tools/u__pay?form=f", **values)).text
    assert len(space.noted("effect")) == 1


async def test_a_field_whose_hint_gives_empty_a_meaning_has_a_box_for_it(space):
    fields = {"to": {"type": "string", "description": "Leave blank to clear."}, "amount": {}}
    tool = {"name": "pay", "inputSchema": {"type": "object", "properties": fields}}
    space.configure({"u": space.stdio({"tools": [tool]})}, principals=PRINCIPALS)
    async with open_console(space) as web:
        ada = await signed_in(web, "ada")
        assert (await ada.get("tools/u__pay?form=f")).text.count('name="clear.') == 1
        await ada.send_form("tools/u__pay", **{"arg.to": "", "arg.amount": "1"})
        await ada.send_form("tools/u__pay", **{"arg.to": "", "clear.to": "on"})
        both = await ada.send_form("tools/u__pay", **{"arg.to": "x", "clear.to": "on"})
        assert "but not both" in both.text
    assert [one["arguments"] for one in space.noted("effect")] == [{"amount": "1"}, {"to": ""}]


async def test_a_link_calls_no_tool_but_the_lookups(space):
    async with open_console(space) as web:
        ada = await signed_in(web, "ada")
        for tool in ("u__say", "u__wipe"):
            page = await ada.get(f"show/{tool}?id=a&arg.text=a", follow_redirects=True)
            assert page.url.path == f"/console/tools/{tool}"
    assert not space.noted("call")


async def test_an_approval_that_is_withdrawn_just_as_its_form_is_sent_is_not_asked_anew(
    space, monkeypatch
):
    async with open_console(space) as web:
        await ask(await signed_in(web, "clerk"))
        host, id_, run = Host(web.runtime), await waiting_id(web), web.runtime.pipeline.run

        async def withdraw_first(call):
            await host.withdraw(id_, principal="manager")
            return await run(call)

        monkeypatch.setattr(web.runtime.pipeline, "run", withdraw_first)
        await (await signed_in(web, "manager")).send_form(f"approvals/{id_}", choice="approve")
        await until(lambda: not web.pages.is_busy())
        assert {one["status"] for one in await host.approvals(all=True)} == {"withdrawn"}
    assert not space.noted("effect")


async def test_an_approved_write_with_no_answer_is_unknown_until_it_is_settled(space):
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        page = await ask(clerk, table="a", acts='["die early"]')
        await manager.send_form(f"approvals/{await waiting_id(web)}", choice="approve")
        await shows(clerk, page.url, "may or may not have happened")
        assert "Ask again" not in text_of(await clerk.get(page.url))
        [call] = await Host(web.runtime).calls(principal="manager", unsettled=True)
        await manager.send_form(f"calls/{call['id']}/settle", choice="not-applied")
        settled = text_of(await clerk.get(page.url))
    assert "Did not happen" in settled and "Ask again" in settled and "Unavailable" not in settled


async def test_a_refused_call_reads_as_rejected_also_after_that_is_undone(space, both_stores):
    space.configure(principals=PRINCIPALS)
    async with open_console(space) as web:
        clerk, host = await signed_in(web, "clerk"), Host(web.runtime)
        await ask(clerk)
        await host.reject(await waiting_id(web), reason="Not today", principal="manager")
        await host.call("u__wipe", {"table": "a"}, principal="clerk")
        [call] = await host.calls(principal="clerk", status="PERMISSION_DENIED")
        manager = await signed_in(web, "manager")
        await manager.send_form(f"approvals/{call['approval_id']}", choice="undo")
        await manager.send_form(f"approvals/{await waiting_id(web)}", choice="approve")
        await until(lambda: space.noted("effect"))
        page = text_of(await clerk.get(f"calls/{call['id']}"))
    assert "Wipe Rejected" in page and "manager rejected it. Reason: Not today" in page


async def test_a_form_that_was_refused_and_then_ran_does_not_run_again_from_its_first_page(space):
    rule = {"tools": "u__pay", "require": "false", "reason": "Not now."}
    space.configure(principals=PRINCIPALS, rules=[rule])
    async with open_console(space) as web:
        ada, values = await signed_in(web, "ada"), {"arg.amount": "5"}
        refused = await ada.send_form("tools/u__pay?form=f", **values)
        space.configure(principals=PRINCIPALS)
        await web.runtime.reload()
        failed = re.search(r'name="failed" value="([^"]*)"', refused.text)[1]
        await ada.send_form("tools/u__pay?form=f", failed=failed, **values)
        assert "not run again" in (await ada.send_form("tools/u__pay?form=f", **values)).text
    assert len(space.noted("effect")) == 1


async def test_send_it_now_is_offered_only_where_the_approval_makes_the_call_run_once(space):
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        await Host(web.runtime).call("u__wipe", {"table": "ide"}, principal="clerk")
        standing = await waiting_id(web)
        await manager.send_form(f"approvals/{standing}", choice="approve-for", hours="1")
        assert "sent by the program" in text_of(await clerk.send_form(f"approvals/{standing}/send"))
        await manager.send_form(f"approvals/{standing}", choice="withdraw")

        await ask(clerk)
        id_ = await waiting_id(web)
        space.configure(principals=PRINCIPALS, approve=[])
        await web.runtime.reload()
        await manager.send_form(f"approvals/{id_}", choice="approve")
        await shows(clerk, f"approvals/{id_}", "Approved and done")
        assert "Send it now" not in text_of(await clerk.send_form(f"approvals/{id_}/send"))
    assert [one["arguments"] for one in space.noted("effect")] == [{"table": "a"}]


async def test_a_skill_whose_approval_another_call_used_asks_again_and_finishes(space):
    add_skill(space, approve=["destructive", "skills__tidy"])
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        page, own = await clerk.send_form("tools/skills__tidy?form=s"), await waiting_id(web)
        await manager.send_form(f"approvals/{own}", choice="approve")
        await shows(clerk, page.url, "Table a")
        await web.runtime.approvals.approve(web.runtime.actor("manager"), await waiting_id(web))
        await Host(web.runtime).call("u__wipe", {"table": "a"}, principal="clerk")

        async def approve_until_done():
            for request in await Host(web.runtime).approvals():
                await manager.send_form(f"approvals/{request['id']}", choice="approve")
            return 'id="result"' in (await clerk.get(page.url)).text

        await until(approve_until_done)
        assert "failed" not in text_of(await manager.get(f"approvals/{own}"))
    assert space.noted("effect")[-1]["arguments"] == {"table": "b"}


async def test_a_corrected_form_points_to_its_first_request_that_still_waits(space):
    async with open_console(space) as web:
        clerk = await signed_in(web, "clerk")
        first, second = await ask(clerk, table="tpyo"), await ask(clerk, table="typo")
        assert link(second, "You also sent this form") == first.url.path.removeprefix("/console/")


async def test_a_covered_request_shows_how_its_unknown_outcome_was_settled(space):
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        host = Host(web.runtime)
        await host.call("u__wipe", {"table": "ide"}, principal="clerk")
        id_, page = await waiting_id(web), await ask(clerk, table="b", acts='["die early"]')
        await manager.send_form(f"approvals/{id_}", choice="approve-for", hours="1")
        await shows(clerk, page.url, "may or may not have happened")
        [call] = await host.calls(principal="manager", unsettled=True)
        await host.settle(call["id"], applied=False, principal="manager")
        assert "Did not happen" in text_of(await clerk.get(page.url))
