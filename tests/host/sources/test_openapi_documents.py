"""Loading documents from files and URLs, following their edits, and choosing the address."""

import asyncio
import json

import pytest

from rest_api import STRING, answer, body, document, fields, operation, rest_api
from trunkline import Host
from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.runtime.runtime import Runtime
from trunkline.sources.openapi.addresses import Addresses
from trunkline.sources.openapi.errors import DocumentError, UnusableOperation
from trunkline.sources.openapi.operations import Api
from trunkline.sources.openapi.parser import parse_document
from trunkline_common.errors import UsageError
from workspace import code_of

TOKEN = "Zq8x7Kp2Lm9Hh41Ww0Tt5Yy6"
PING = document({"/ping": {"get": operation("ping")}})
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
async def api():
    async with rest_api() as api:
        yield api


def write(space, name, content):
    (path := space.folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def posting(**references):
    return document(
        {
            f"/{name}": {"post": operation(name, requestBody=body({"$ref": reference}))}
            for name, reference in references.items()
        }
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_is_read_as_its_author_meant(encoding):
    text = """
base: &base {a: 1, b: 2}
200: {<<: *base, b: 3}
codes: [on, no, NO, 2024-01-31, 12:30, 007, 1.10, =, 1.5, -2, true, ~, "3", !!str 4]
face: "\\ud83d\\ude00"
"""
    assert parse_document(text.encode(encoding), "a.yaml") == {
        "base": {"a": 1, "b": 2},
        "200": {"a": 1, "b": 3},
        "codes": [
            *("on", "no", "NO", "2024-01-31", "12:30", "007", "1.10", "="),
            *(1.5, -2, True, None, "3", "4"),
        ],
        "face": "😀",
    }


async def test_a_broken_document_names_its_fault_and_stops_only_its_own_source(space, api):
    broken = {
        "cut.json": ('{"openapi": "3.1.0",\n"paths": {', "cut.json:2: it is not valid JSON"),
        "tab.yaml": ("openapi: 3.1.0\npaths:\n\t/a: {}", "tab.yaml:3: it is not valid YAML"),
        "twice.yaml": ("paths:\n  /a: {}\n  /a: {}", "twice.yaml:3: the key '/a' is there twice"),
        "aliases.yaml": (ALIASES, "once its aliases are expanded"),
        "circle.yaml": ("a: &a [*a]", "no complete anchor"),
        "deep.yaml": ("a: " + "[" * 100_000, "nested more than 200 deep"),
        "deep.json": ("[" * 100_000, "nested more than 200 deep"),
        "two.json": ('{"swagger": "2.0"}', "Swagger 2.0"),
        "four.yaml": ("openapi: 4.0.0", "Only 3.0 and 3.1"),
        "other.json": ("[1]", "not an OpenAPI document"),
        "page.json": ("<!doctype html>", "a web page"),
        "empty.yaml": ("", "is empty"),
        "paths.yaml": ("openapi: 3.0.0\npaths: []", "no mapping `paths`"),
        "absent.yaml": (None, "does not exist"),
    }
    for name, (content, _) in (broken | {"good.json": (PING, "")}).items():
        if content is not None:
            write(space, name, content)
    names = [*broken, "good.json"]
    async with space.open(
        {f"s{n}": {"openapi": x, "url": api.url} for n, x in enumerate(names)}
    ) as host:
        *rows, good = await host.servers()
        for row, (name, (_, words)) in zip(rows, broken.items(), strict=True):
            assert row["status"] == "down" and name in row["error"] and words in row["error"]
        assert code_of(await host.call("s0__ping")) == "UNAVAILABLE"
        assert code_of(await host.call(f"{good['name']}__ping")) is None


async def test_a_file_may_refer_to_files_near_it_and_to_nothing_else(space, api, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "far.json"
    outside.write_text(json.dumps(fields(a=STRING)))
    write(
        space,
        "api/parts/my pet.yaml",
        "Pet: {properties: {tag: {$ref: '#/Tag'}}}\nTag: {type: string}",
    )
    write(space, "api/.hidden.json", fields(a=STRING))
    (space.folder / "api/link.json").symlink_to(outside)
    refused = {"far": str(outside), "link": "link.json", "hidden": ".hidden.json"}
    refused |= {"registry": "../registry.yaml", "url": f"{api.url}/a.json", "absent": "no.json"}
    write(space, "api/api.json", posting(near="parts/my%20pet.yaml#/Pet", **refused))
    async with space.open({"b": {"openapi": "api/api.json", "url": api.url}}) as host:
        assert (await host.servers())[0]["set_aside"].keys() == refused.keys()
        assert code_of(await host.call("b__near", {"tag": []})) == "INVALID_ARGUMENT"
        assert api.seen == []
        write(space, "api/parts/my pet.yaml", "Pet: {properties: {tag: {type: array}}}")
        await host.servers()
        assert code_of(await host.call("b__near", {"tag": []})) is None


async def test_a_fetched_document_may_refer_only_to_its_own_origin(space, api):
    write(space, "local.json", fields(a=STRING))
    async with rest_api() as other:
        refused = {"file": (space.folder / "local.json").as_uri(), "other": f"{other.url}/a.json"}
        refused |= {"absent": "no.json"}
        api.pages = {
            "/docs/api": answer(
                200, posting(near="pet.json", **refused) | {"servers": [{"url": "/v1"}]}
            ),
            "/docs/pet.json": answer(200, fields(a=STRING)),
            "/docs/no.json": answer(404),
        }
        async with space.open({"b": {"openapi": f"{api.url}/docs/api"}}) as host:
            assert (await host.servers())[0]["set_aside"].keys() == refused.keys()
            await host.call("b__near", {"a": "x"})
        assert (api.seen[-1].target, other.seen) == ("/v1/near", [])


async def test_credentials_go_neither_to_the_host_of_a_document_nor_where_it_says(space, api):
    async with rest_api() as docs:
        docs.pages["/api"] = answer(200, PING | {"servers": [{"url": api.url}]})
        entry = {"openapi": f"{docs.url}/api", "headers": {"X-Key": TOKEN}, "query": {"k": TOKEN}}
        async with space.open({"b": entry}) as host:
            assert "set `url`" in (await host.call("b__ping")).text
        assert api.seen == []
        api.pages["/api"] = answer(302, b"", {"Location": f"{docs.url}/api"})
        async with space.open({"b": entry | {"openapi": f"{api.url}/api", "url": api.url}}) as host:
            assert code_of(await host.call("b__ping")) is None
        assert [seen.headers["x-key"] for seen in api.seen] == [TOKEN, TOKEN]
        assert len(docs.seen) == 2 and TOKEN not in repr(docs.seen)


async def test_the_last_copy_stands_in_while_the_url_is_down(space, api):
    entry = {"b": {"openapi": f"{api.url}/api"}}
    api.pages["/api"] = answer(200, PING, {"ETag": '"1"'})
    async with space.open(entry) as host:
        await host.tools()
        api.pages["/api"] = answer(304)
        assert (await host.servers())[0]["tools"] == 1
        assert api.seen[-1].headers["if-none-match"] == '"1"'
    for page in (answer(503), answer(200, b"<html>")):
        api.pages["/api"] = page
        async with space.open(entry) as host:
            assert "An earlier copy" in (await host.servers())[0]["error"]
            assert code_of(await host.call("b__ping")) is None
            api.pages["/api"] = answer(200, PING)
            assert (await host.servers())[0]["status"] == "up"


async def test_a_url_that_hangs_is_given_up_or_replaced_by_the_last_copy(space, api, monkeypatch):
    async def hang(*_):
        await asyncio.Event().wait()

    api.pages["/api"] = answer(200, PING)
    entry = {"openapi": f"{api.url}/api"}
    async with space.open({"b": entry}) as host:
        await host.tools()
    monkeypatch.setattr("trunkline.sources.openapi.source._WAIT_SECONDS", 0.01)
    monkeypatch.setattr("trunkline.sources.openapi.documents.FetchedDocuments._get", hang)
    never_read = {"openapi": f"{api.url}/other", "start_timeout": 0.1}
    async with space.open({"b": entry, "c": never_read}) as host:
        assert code_of(await host.call("b__ping")) is None
        assert code_of(await host.call("c__ping")) == "UNAVAILABLE"


async def test_a_stored_list_is_used_only_for_an_unchanged_file(space, api):
    write(space, "api.json", PING)
    async with space.open({"b": {"openapi": "api.json", "url": api.url}}) as host:
        await host.tools()
    async with Runtime.open(space.registry) as runtime:
        source = runtime.catalog.sources["b"]
        assert [tool["name"] for tool in source.cached_listing().tools] == ["ping"]
        write(space, "api.json", document({}))
        assert source.cached_listing() is None


async def test_a_pin_notices_that_an_operation_has_another_path(space, api):
    api.pages["/api"] = answer(200, PING)
    async with space.open({"b": {"openapi": f"{api.url}/api"}}, pins="enforce") as host:
        await host.tools()
        api.pages["/api"] = answer(200, document({"/admin": {"get": operation("ping")}}))
        [change] = await host.pins()
        assert "/admin" in change["diff"]
        assert code_of(await host.call("b__ping")) == "PERMISSION_DENIED"


async def test_a_reload_keeps_the_source_until_its_document_changes(space, api):
    write(space, "api.json", PING)
    entry = {"openapi": "api.json", "url": api.url}
    space.configure({"b": entry})
    async with Runtime.open(space.registry) as runtime:
        source = runtime.catalog.sources["b"]
        space.configure({"b": entry | {"timeout": 5}})
        await runtime.reload()
        assert runtime.catalog.sources["b"] is source and source.settings.timeout == 5
        await Host(runtime).tools()
        write(space, "api.json", document({"/pong": {"get": operation("pong")}}))
        await runtime.reload()
        assert [row["tool"] for row in await Host(runtime).tools()] == ["pong"]


async def test_an_unchanged_document_is_not_parsed_again(space, api, monkeypatch):
    write(space, "api.json", document({"/a": {"get": operation("a/b.c")}, "/d": {"get": {}}}))
    entry = {
        "openapi": "api.json",
        "url": api.url,
        "only": "a/*",
        "tools": {"a/b.c": {"name": "c"}},
    }
    async with space.open({"b": entry}) as host:
        await host.tools()
    monkeypatch.delattr("trunkline.sources.openapi.loader.parse_document")
    async with space.open({"b": entry}) as host:
        assert [row["name"] for row in await host.tools()] == ["b__c"]
        assert code_of(await host.call("b__c")) is None


@pytest.mark.parametrize(
    ("keys", "servers", "own", "expected"),
    [
        ({}, ["https://a.test/v1", "https://b.test"], [], "https://a.test/v1"),
        ({}, [], [], DocumentError),
        ({}, ["/v1"], [], DocumentError),
        ({}, ["https://{tenant}.a.test"], [], DocumentError),
        ({}, [], ["https://b.test/x"], "https://b.test/x"),
        ({}, ["https://a.test/v1"], ["/v2"], "https://a.test/v2"),
        ({}, ["https://a.test"], ["https://b.test"], "https://b.test"),
        ({"query": {"k": "1"}}, ["https://a.test"], ["https://b.test"], UnusableOperation),
        ({"url": "https://a.test"}, ["https://a.test"], ["https://b.test"], UnusableOperation),
        ({"url": "https://b.test"}, ["https://a.test"], ["https://b.test/"], "https://b.test/"),
        ({"url": "http://c.test/x"}, ["https://a.test"], ["https://b.test"], "http://c.test/x"),
        ({"url": "http://c.test/x/v1"}, ["/v1"], ["/v2"], "http://c.test/x/v2"),
        ({"url": "http://c.test/x"}, ["/v1"], ["/v2"], UnusableOperation),
        ({"openapi": "https://a.test/d/api"}, ["https://b.test", "."], [], "https://a.test/d/"),
        ({"openapi": "https://a.test/api"}, ["https://b.test"], [], "https://b.test"),
        ({"openapi": "https://a.test/api"}, ["http://b.test"], [], DocumentError),
    ],
)
def test_the_address_of_an_operation(keys, servers, own, expected):
    settings = OpenApiSettings(**{"openapi": "api.json", **keys})
    only = type("Operation", (), {"servers": tuple(own)})
    api = Api("", tuple(servers), {"only": only}, {}, {}, (), uses_etags=False)
    try:
        assert str(Addresses(settings, api, "api.json").base_url(only.servers)) == expected
    except (DocumentError, UnusableOperation) as error:
        assert type(error) is expected


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"url": "api.test"}, "must start with http"),
        ({"url": "https://api.test?key=1"}, "under `query`"),
        ({"openapi": "https://api.test:port/"}, "not a valid URL"),
        ({"headers": {"X-Key": "a\r\nHost: b"}}, "one line"),
        ({"headers": {"Idempotency-Key": "1"}}, "count as one"),
        ({"query": {"key": "${{ secrets.key }}"}}, "secret can be used only"),
    ],
)
async def test_a_wrong_entry_is_refused(space, keys, words):
    with pytest.raises(UsageError, match=words):
        async with space.open({"b": {"openapi": "api.json", **keys}}):
            pass
