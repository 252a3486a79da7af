"""The choice of a language, and that the Chinese catalogues are complete."""

import re
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.frontend import parse_mapping_cfg
from babel.messages.pofile import read_po

from browser import PRINCIPALS, company_servers
from console_client import open_console, text_of
from trunkline.console import forms, i18n, labels
from trunkline.console.results.values import word_label
from trunkline.host import Host
from trunkline_common.han import has_han

CONSOLE = Path(i18n.__file__).parent


def test_every_marked_text_is_translated_with_the_same_placeholders():
    """If this fails, run scripts/update-messages, and translate what is new."""
    with (CONSOLE / "locales/babel.cfg").open() as file:
        marked = {found[2] for found in extract_from_dir(CONSOLE, *parse_mapping_cfg(file))}
    with (CONSOLE / "locales/zh_Hans/LC_MESSAGES/messages.po").open("rb") as file:
        messages = [one for one in read_po(file) if one.id]
    assert {one.id for one in messages} == marked
    for one in messages:
        english, chinese = (one.id[1], one.string[0]) if one.pluralizable else (one.id, one.string)
        assert chinese and not one.fuzzy, english
        assert sorted(re.findall(r"%\S{0,20}?s|%", chinese)) == sorted(
            re.findall(r"%\S{0,20}?s|%", english)
        )


async def test_every_form_of_the_shipped_tools_is_in_chinese(space):
    servers = company_servers(space, "tickets", "knowledge", "suppliers", "files")
    space.configure(servers, embeddings="off", skills=["skills"])
    async with open_console(space) as web:
        await web.runtime.catalog.discover()
        tools = [tool for tool in web.runtime.catalog.tools.values() if not tool.is_builtin]
    texts = set()
    with i18n.using_language("zh"):
        for tool in tools:
            texts |= {labels.tool_title(tool.name), labels.tool_text(tool.description)}
            for field in forms.fields_of(
                forms.form_schema(tool), is_shipped=labels.is_shipped(tool)
            ):
                texts |= {field.label, field.help, *map(field.option_label, field.options)}
        assert word_label("Won't Do") == "Won't Do"
    assert len(tools) > 50
    assert {text for text in texts if text and not has_han(text)} == {"English"}


@pytest.mark.parametrize(
    ("accepted", "language"),
    [
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh-Hans"),
        ("fr, ZH-tw ; q=0.5, en;q=0.4", "zh-Hans"),
        ("zh;q=0.3,en-GB", "en"),
        ("zh;q=0, de", "en"),
        (";q=,zh;q=nan,,", "en"),
    ],
)
async def test_the_language_follows_the_browser(space, accepted, language):
    space.configure({}, principals=PRINCIPALS)
    async with open_console(space) as web:
        page = await web.get("sign-in", headers={"Accept-Language": accepted})
    assert f'<html lang="{language}">' in page.text


async def test_the_switch_overrides_the_browser_and_stays_in_the_console(space):
    space.configure({}, principals=PRINCIPALS)
    async with open_console(space) as web:
        await web.sign_in("ada-token")
        switch = re.search(r'href="/console/(language[^"]*)"', (await web.get("calls?by=ada")).text)
        page = await web.get(switch[1].replace("&amp;", "&"), follow_redirects=True)
        assert page.url.raw_path == b"/console/calls?by=ada" and "退出登录" in text_of(page)
        outside = await web.get("language", params={"to": "xx", "next": "//elsewhere.test/"})
        assert outside.headers["location"] == "/console/" and "set-cookie" not in outside.headers


async def test_what_a_server_offers_is_in_chinese(space):
    space.configure(company_servers(space, "tickets"), embeddings="off", principals=PRINCIPALS)
    async with open_console(space) as web:
        await web.sign_in("ada-token")
        await web.runtime.catalog.discover()
        page = await web.get("servers", headers={"Accept-Language": "zh"})
    assert "提示词、资源、工具" in text_of(page)


async def test_the_record_translates_the_argument_names_of_shipped_tools_only(space):
    servers = company_servers(space, "tickets") | {"u": space.stdio()}
    space.configure(servers, embeddings="off", principals=PRINCIPALS)
    async with open_console(space) as web:
        await web.sign_in("ada-token")
        host = Host(web.runtime)
        for tool in ("u__echo", "tickets__search_tickets"):
            await host.call(tool, {"query": "vpn"}, principal="ada")
        ours, theirs = await host.calls(principal="ada")
        web.headers["Accept-Language"] = "zh"
        with i18n.using_language("zh"):
            translated = labels.field_label("query")
        assert has_han(translated)
        listed = text_of(await web.get("calls"))
        assert f"{translated}: vpn" in listed and "Query: vpn" in listed
        assert f"{translated} vpn" in text_of(await web.get(f"calls/{ours['id']}"))
        assert "Query vpn" in text_of(await web.get(f"calls/{theirs['id']}"))
