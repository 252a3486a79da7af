"""What the registry forbids or fixes stays so, whatever the document and the arguments are."""

import json

import httpx2
import pytest

from rest_api import HANG_UP, STRING, body, document, fields, operation, parameter, rest_api
from trunkline.sources.openapi.operations import Route
from trunkline.sources.openapi.routes import RouteTable
from workspace import code_of

OWNER = parameter("owner")
ONE_WIPE = {"/a": {"post": operation("wipe", OWNER)}}
TWO_WIPES = ONE_WIPE | {"/b": {"post": operation("wipe", OWNER)}}


@pytest.fixture
async def api():
    async with rest_api() as api:
        yield api


@pytest.fixture
def open_host(space, api):
    def open_host(paths, tools=None, **keys):
        (space.folder / "api.json").write_text(json.dumps(document(paths)))
        entry = {"openapi": "api.json", "url": api.url, "tools": tools or {}}
        return space.open({"b": entry}, **keys)

    return open_host


async def names_of(host):
    return [row["name"] for row in await host.tools()]


def principal(**keys):
    return {"principals": {"p": {"scopes": ["*"], **keys}}}


def rule(glob, require):
    return {"rules": [{"tools": [glob], "require": require}]} | principal()


@pytest.mark.parametrize(
    ("tools", "keys", "code"),
    [
        ({}, principal(), None),
        ({}, principal(deny=["b__wipe"]), "PERMISSION_DENIED"),
        ({"wipe": {"name": "erase"}}, principal(deny=["b__erase"]), "PERMISSION_DENIED"),
        ({}, principal(allow=["b__wipe"]), "PERMISSION_DENIED"),
        ({}, rule("b__wipe", "args.owner == 'me'"), "PERMISSION_DENIED"),
        ({}, rule("b__*", "tool.name != 'b__wipe'"), "PERMISSION_DENIED"),
        ({}, principal() | {"approve": ["b__wipe"]}, "APPROVAL_REQUIRED"),
        ({"wipe": {"approve": True}}, principal(), "APPROVAL_REQUIRED"),
        ({"wipe": {"effect": "destructive"}}, principal(), "APPROVAL_REQUIRED"),
        ({"wipe": {"fixed": {"owner": "me"}}}, principal(), "INVALID_ARGUMENT"),
        ({"wipe": {"enabled": False}}, principal(), "UNKNOWN_TOOL"),
    ],
)
async def test_a_restriction_on_a_shared_name_covers_each_tool(open_host, api, tools, keys, code):
    async with open_host(TWO_WIPES) as host:
        names = await names_of(host)
    async with open_host(TWO_WIPES, tools, **keys) as host:
        results = [await host.call(name, {"owner": "you"}, principal="p") for name in names]
    assert list(map(code_of, results)) == [code, code]
    assert len(api.seen) == (0 if code else 2)


async def test_a_shared_name_takes_no_safeguard_away_and_a_tools_own_settings_win(open_host, api):
    paths = {"/a": {"post": operation("wipe", OWNER), "delete": operation("wipe", OWNER)}}
    tools = {"wipe": {"effect": "read", "approve": False, "fixed": {"owner": "me"}}}
    async with open_host(paths, tools) as host:
        delete, post = sorted(await names_of(host))
        assert {row["effect"] for row in await host.tools()} == {"write", "destructive"}
        assert code_of(await host.call(delete)) == "APPROVAL_REQUIRED"
    async with open_host(paths, tools | {post.removeprefix("b__"): {"effect": "read"}}) as host:
        assert {row["effect"] for row in await host.tools()} == {"read", "destructive"}
        await host.call(post)
    assert [seen.target for seen in api.seen] == ["/a?owner=me"]


async def test_a_held_write_stays_held_when_its_name_becomes_shared(open_host, api):
    api.answers.insert(0, HANG_UP)
    async with open_host(ONE_WIPE) as host:
        await host.call("b__wipe", {"owner": "held"})
        await host.call("b__wipe", {"owner": "done"}, key="k")
    async with open_host(TWO_WIPES) as host:
        for name in await names_of(host):
            assert code_of(await host.call(name, {"owner": "held"})) == "OUTCOME_UNKNOWN"
            assert code_of(await host.call(name, {"owner": "done"}, key="k")) == "CONFLICT"
        assert len(api.seen) == 2
        assert code_of(await host.call(name, {"owner": "new"})) is None


@pytest.mark.parametrize(
    ("own", "sent", "other", "is_refused"),
    [
        ("/t/{id}", "/t/all", "/t/all", True),
        ("/t/{id}", "/t/ALL", "/t/all/", True),
        ("/t/{id}", "/t/all%2F", "/t/all", True),
        ("/t/{id}", "/t/%2F", "/t", True),
        ("/t/{id}", "/t/7%2Fban", "/t/{n}/ban", True),
        ("/t/{id}", "/t/a%2Fb%2Fban", "/t/{id}/ban", True),
        ("/t/{id}", "/t/7%2F8", "/t/{id}/{part}", True),
        ("/t/{id}", "/t/7%3Apurge", "/t/{id}:purge", True),
        ("/t/{id}", "/t/..%2Fadmin", "/admin", True),
        ("/t/{id}/notes", "/t/7%2Fkeys/notes", "/t/{id}/{kind}/{key}", True),
        ("/t/{a}/c", "/t/b/c", "/t/b/{c}", True),
        ("/t/b/{c}", "/t/b/c", "/t/{a}/c", False),
        ("/t/{id}", "/t/7", "/t/{name}?kind=x", False),
        ("/t/{id}", "/t/ball", "/t/all", False),
        ("/t/{id}", "/t/%3Apurge", "/t/{id}:purge", False),
        ("/t/{id}", "/t/a%2Fb%3Fc", "/t/{id}/ban", False),
        ("/t/{id}", "/t/a%2F..%2Fb", "/t/all", False),
        ("/t/{id}/touch", "/t/a%2Fb/touch", "/t/{id}/{action}", False),
        ("/{repo}/contents/{path}", "/r/contents/a%2Fb", "/{repo}/{kind}/{a}/{b}", False),
    ],
)
def test_a_path_that_a_more_specific_operation_fits(own, sent, other, is_refused):
    base = httpx2.URL("http://api.test/v1")
    routes = [Route("POST", own, ()), Route("POST", other, ()), Route("GET", sent, ())]
    routes += [Route("POST", f"/other{n}/{{id}}", ()) for n in range(100)]
    table = RouteTable((base, route) for route in routes)
    assert table.leads_elsewhere(httpx2.Request("POST", f"{base}{sent}"), base, own) is is_refused


async def test_a_path_argument_reaches_no_other_operation_even_if_that_is_no_tool(open_host, api):
    as_xml = body(fields(a=STRING), "application/xml")
    paths = {
        "/things/{id}": {"post": operation("touch")},
        "/things/all": {"post": operation("touchAll")},
        "/things/{id}/ban": {"post": operation("ban", requestBody=as_xml)},
    }
    async with open_host(paths, {"touchAll": {"enabled": False}}) as host:
        for id_ in ("all", "7/ban"):
            assert code_of(await host.call("b__touch", {"id": id_})) == "INVALID_ARGUMENT"
        await host.call("b__touch", {"id": "a/b?c"})
    assert [seen.target for seen in api.seen] == ["/things/a%2Fb%3Fc"]


FILTER = parameter("filter", schema={"type": "object"})
FREE_FORM = {"type": "object"}
EXPLODED_FORM = body(
    fields(meta=FREE_FORM),
    "application/x-www-form-urlencoded",
    encoding={"meta": {"explode": True}},
)


@pytest.mark.parametrize(
    ("declared", "request_body", "fixed", "overriding", "harmless"),
    [
        ([], body(fields(id=STRING)), {}, {"body_id": "you"}, {"body_id": "me"}),
        ([], body(fields(Id=STRING)), {}, {"Id": "you"}, {}),
        ([], body(FREE_FORM), {}, {"body_id": None}, {"friend": {"id": "you"}}),
        ([], body({}), {}, {"body": {"id": "you"}}, {"body": {"name": "you"}}),
        ([], EXPLODED_FORM, {}, {"meta": {"ID": "you"}}, {"meta": {"name": "you"}}),
        ([parameter("id")], None, {}, {"query_id": "you"}, {}),
        ([FILTER], None, {}, {"filter": {"id": "you"}}, {"filter": {"idea": "you"}}),
        ([OWNER, FILTER], None, {"owner": "me"}, {"filter": {"Owner": "you"}}, {}),
        ([OWNER, FILTER], None, {"owner": "me"}, {"filter": {"owner[]": "you"}}, {}),
        ([FILTER], body(FREE_FORM), {"filter": {"team": "a"}}, {"team": "b"}, {"team": "a"}),
    ],
)
async def test_no_other_argument_is_sent_under_a_fixed_name(
    open_host, api, declared, request_body, fixed, overriding, harmless
):
    paths = {"/users/{id}": {"put": operation("put", *declared, requestBody=request_body)}}
    async with open_host(paths, {"put": {"fixed": {"id": "me"} | fixed}}) as host:
        assert code_of(await host.call("b__put", overriding)) == "INVALID_ARGUMENT"
        assert api.seen == []
        assert code_of(await host.call("b__put", harmless)) is None


async def test_a_field_with_the_name_of_a_parameter_can_be_fixed_by_itself(open_host, api):
    paths = {"/users/{id}": {"put": operation("put", requestBody=body(fields("id", id=STRING)))}}
    for fixed, given in (({"id": "a", "body_id": "b"}, {}), ({"body_id": "b"}, {"id": "a"})):
        async with open_host(paths, {"put": {"fixed": fixed}}) as host:
            await host.call("b__put", given)
    assert [(seen.target, seen.body) for seen in api.seen] == [("/users/a", b'{"id":"b"}')] * 2
