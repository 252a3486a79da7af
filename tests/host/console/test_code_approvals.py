"""Approvals that a call of `run_code` waits for."""

import re
from html import unescape

from console_client import open_console, text_of
from inner_calls import configure_code
from trunkline import Host
from workspace import until

TWO_WIPES = 'for table in "ab":\n    await call("u__wipe", {"table": table})\n'


async def signed_in(web, name):
    other = web.other_browser()
    await other.sign_in(f"{name}-token")
    return other


async def test_an_approver_sees_the_step_and_not_the_code_that_asked(space):
    configure_code(space)
    async with open_console(space) as web:
        result = await Host(web.runtime).call("run_code", {"code": TWO_WIPES}, principal="clerk")
        address = f"approvals/{result.error.details['approval_id']}"
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")
        assert "one step of “Run code”" in text_of(await clerk.get(address))
        page = await manager.send_form(address, choice="approve")
        assert "Run code" not in page.text and "/calls/call_" not in page.text
        own = text_of(await clerk.get(address))
        assert "Ask for that task again" in own and "Send it now" not in own


async def test_code_from_a_form_goes_on_after_each_approval_and_repeats_no_write(space):
    configure_code(space)
    async with open_console(space) as web:
        clerk, manager = await signed_in(web, "clerk"), await signed_in(web, "manager")

        async def decide(who, choice):
            (waiting,) = await until(lambda: Host(web.runtime).approvals(principal="clerk"))
            await who.send_form(f"approvals/{waiting['id']}", choice=choice)

        async def shows(words):
            return words in text_of(await clerk.get(page.url))

        form = await clerk.get("tools/run_code?form=f")
        field = re.search(r'<textarea name="([^"]*)"', form.text)[1]
        page = await clerk.send_form("tools/run_code?form=f", **{field: TWO_WIPES})
        await decide(manager, "approve")
        await until(lambda: shows("Table b"))
        await decide(clerk, "withdraw")
        again = re.search(r'href="([^"]*)">Ask again', (await clerk.get(page.url)).text)[1]
        form = await clerk.get(f"http://127.0.0.1{unescape(again)}")
        typed = unescape(re.search(r"(?s)<textarea[^>]*>\n(.*)</textarea>", form.text)[1])
        await clerk.send_form(form.url, **{field: typed.replace("\n", "\r\n")})
        await decide(manager, "approve")
        await until(lambda: shows("Done"))
    assert [one["arguments"]["table"] for one in space.noted("effect")] == ["a", "b"]
