"""Calls through a host to a scripted API: outcomes, credentials and results."""

import base64
import gzip
import json

import pytest

from rest_api import (
    HANG_UP,
    STRING,
    answer,
    body,
    document,
    fields,
    operation,
    parameter,
    ref,
    rest_api,
)
from workspace import code_of

TOKEN = "Zq8x7Kp2Lm9Hh41Ww0Tt5Yy6"
MEMO = body(fields(memo=STRING))
KEY = parameter("x-idempotency-KEY", "header", required=True)
GIVES_JSON = {"200": {"content": {"application/json": {}}}}
MERGE_PATCH = "application/merge-patch+json"
PROFILE = fields(email=STRING, home=ref("Address"), tags={"additionalProperties": STRING})
BILLS = document(
    {
        "/bills": {
            "get": operation(
                "list",
                parameter("filter", schema={"type": "object"}),
                parameter("appid"),
                parameter("X-Tenant", "header"),
                parameter("theme", "cookie"),
                parameter("session", "cookie"),
            ),
            "post": operation("add", requestBody=MEMO),
        },
        "/bills/{id}": {"get": operation("get", KEY), "delete": operation("remove")},
        "/payments": {"post": operation("pay", KEY, requestBody=MEMO)},
        "/orders": {"post": operation("order", requestBody=MEMO, responses=GIVES_JSON)},
        "/profile": {"patch": operation("patch", requestBody=body(PROFILE, MERGE_PATCH))},
        "/settings": {"patch": operation("set", requestBody=body(PROFILE))},
        "/export": {"get": operation("export", responses={"302": {}})},
    },
    {"Address": fields(city=STRING)},
)
BILLS["components"]["securitySchemes"] = {"key": {"type": "apiKey", "in": "query", "name": "appid"}}


@pytest.fixture
async def api():
    async with rest_api() as api:
        yield api


@pytest.fixture
def open_host(space, api, monkeypatch):
    monkeypatch.setattr("trunkline.calls.sender._FIRST_RETRY_SECONDS", 0.001)
    (space.folder / "api.json").write_text(json.dumps(BILLS))
    entry = {"openapi": "api.json", "url": api.url, "breaker": {"failures": 100}}
    return lambda name="b", **keys: space.open({name: entry | keys})


@pytest.fixture
async def host(open_host):
    async with open_host() as host:
        yield host


async def test_the_method_gives_the_effect(host, api):
    effects = {row["tool"]: row["effect"] for row in await host.tools()}
    assert (effects["get"], effects["add"], effects["remove"]) == ("read", "write", "destructive")
    assert code_of(await host.call("b__remove", {"id": "1"})) == "APPROVAL_REQUIRED"
    assert (await host.servers())[0]["protocol"] == "OpenAPI 3.1"
    assert api.seen == []


async def test_a_refusal_has_its_code_and_the_message_of_the_api_and_holds_nothing(host, api):
    codes = {400: "INVALID_ARGUMENT", 422: "INVALID_ARGUMENT", 401: "PERMISSION_DENIED"}
    codes |= {403: "PERMISSION_DENIED", 404: "NO_DATA", 410: "NO_DATA", 409: "CONFLICT"}
    codes |= {412: "CONFLICT", 402: "DOWNSTREAM_ERROR", 429: "UNAVAILABLE"}
    for status, code in codes.items():
        api.answers = [answer(status, {"message": "没有"})]
        result = await host.call("b__add", {"memo": "same"})
        assert (code_of(result), "没有" in result.text) == (code, True), status
    assert len(api.seen) == len(codes)


async def test_a_write_with_no_proof_is_unknown_and_is_never_sent_again(host, api):
    replies = [HANG_UP, b"nonsense\r\n\r\n", answer(200, {"id": 12345})[:-3]]
    replies += [answer(status, b"") for status in (408, 499, 500, 502, 503, 504)]
    replies += [answer(s, b"", {"Location": "/login"}) for s in (301, 302, 303, 307, 308)]
    for number, reply in enumerate(replies):
        api.answers = [reply]
        for _ in range(2):
            assert code_of(await host.call("b__add", {"memo": str(number)})) == "OUTCOME_UNKNOWN"
    assert len(api.seen) == len(replies)


async def test_a_rename_and_an_edited_document_free_no_hold(open_host, space, api):
    api.answers = [HANG_UP]
    async with open_host() as host:
        await host.call("b__add", {"memo": "x"})
    (space.folder / "new.json").write_text(json.dumps(BILLS | {"info": {"version": "2"}}))
    async with open_host("billing", openapi="new.json") as host:
        assert code_of(await host.call("billing__add", {"memo": "x"})) == "OUTCOME_UNKNOWN"
    assert len(api.seen) == 1


async def test_a_write_that_found_no_connection_is_not_held(host, api):
    api.stop()
    assert [code_of(await host.call("b__add", {"memo": "x"})) for _ in "12"] == ["UNAVAILABLE"] * 2
    assert (await host.servers())[0]["status"] == "down"


async def test_a_write_is_done_whatever_the_body_of_its_success(host, api, monkeypatch):
    monkeypatch.setattr("trunkline.sources.openapi.caller.MAX_RESPONSE_BYTES", 1000)
    bomb = answer(200, gzip.compress(b" " * 100_000), {"Content-Encoding": "gzip"})
    replies = {
        "not valid JSON": answer(201, b'{"id": ', {"Content-Type": "application/json"}),
        "could not be decompressed": answer(200, b"plain", {"Content-Encoding": "gzip"}),
        "larger than": bomb,
        "Location: /bills/7": answer(303, b"", {"Location": "/bills/7"}),
        "HTTP 204": answer(204),
        "may not be finished": answer(202, {}),
    }
    for words, reply in replies.items():
        api.answers = [reply]
        result = await host.call("b__add", {"memo": words})
        assert (code_of(result), words in result.text) == (None, True)
    assert len(api.seen) == len(replies)
    api.answers = [bomb]
    assert code_of(await host.call("b__list")) == "DOWNSTREAM_ERROR"


async def test_a_read_is_retried_and_a_long_wait_is_reported(host, api):
    api.answers = [HANG_UP, answer(503, b""), answer(200, [1])]
    assert (await host.call("b__list")).data == [1]
    for status in (429, 403):
        api.answers = [answer(status, b"", {"Retry-After": "120"})]
        assert (await host.call("b__list")).error.details["retry_after"] == 120


async def test_a_declared_key_is_hidden_and_repeated_until_the_first_request_ends(
    host, api, monkeypatch
):
    monkeypatch.setattr("trunkline.sources.openapi.caller._STILL_RUNNING_SECONDS", 0.001)
    assert "idempotency" not in json.dumps(await host.tools(format="openai")).lower()
    api.answers = [HANG_UP, answer(409, {"error": "in progress"}), answer(200, {"paid": 1})]
    assert (await host.call("b__pay", {"memo": "a", "x-idempotency-KEY": "mine"})).data["paid"]
    await host.call("b__pay", {"memo": "b"})
    keys = [seen.headers["x-idempotency-key"] for seen in api.seen]
    assert keys[0] == keys[1] == keys[2] != keys[3] and "mine" not in keys
    assert json.loads(api.seen[0].body) == {"memo": "a"}
    await host.call("b__get", {"id": "1"})
    assert api.seen[-1].headers["x-idempotency-key"]


async def test_only_a_first_request_is_settled_by_a_conflict(host, api, monkeypatch):
    monkeypatch.setattr("trunkline.sources.openapi.caller._STILL_RUNNING_SECONDS", 0.001)
    api.answers = [answer(429, b""), answer(409, b"")]
    assert code_of(await host.call("b__pay", {"memo": "a"})) == "CONFLICT"
    api.answers = [HANG_UP, answer(400, {"error": "This idempotency key is in use."})]
    assert code_of(await host.call("b__pay", {"memo": "b"})) == "OUTCOME_UNKNOWN"


@pytest.mark.parametrize("status", [400, 401, 402, 404, 409, 410, 422])
async def test_no_refusal_of_a_repeat_settles_a_write(open_host, api, monkeypatch, status):
    monkeypatch.setattr("trunkline.sources.openapi.caller._STILL_RUNNING_SECONDS", 0.001)
    api.answers = [HANG_UP, answer(status, {"error": "已存在"})]
    for _ in range(2):
        async with open_host() as host:
            result = await host.call("b__pay", {"memo": "a"})
            assert code_of(result) == "OUTCOME_UNKNOWN" and "已存在" in result.text
    api.answers = [answer(409, b""), answer(200, {"paid": 1})]
    async with open_host() as host:
        assert (await host.call("b__pay", {"memo": "a"})).data == {"paid": 1}
    assert len({seen.headers["x-idempotency-key"] for seen in api.seen}) == 1


async def test_a_web_page_in_place_of_json_leaves_a_write_unknown(host, api):
    page = b"\n<!-- proxy --><!DOCTYPE html><title>Sign in</title>"
    cases = [
        ("b__order", 200, page, "OUTCOME_UNKNOWN"),
        ("b__order", 201, page, None),
        ("b__add", 200, page, None),
        *(("b__order", 200, text, None) for text in (b"", b"OK", b'"<html>"', b"<b>Notice</b>{}")),
    ]
    for number, (tool, status, content, code) in enumerate(cases):
        api.answers = [answer(status, content, {"Content-Type": "text/html; charset=utf-8"})]
        assert code_of(await host.call(tool, {"memo": str(number)})) == code, number


async def test_null_is_sent_in_a_merge_patch_at_any_depth(open_host, api):
    nulls = {"email": None, "home": {"city": None}, "tags": {"old": None}}
    async with open_host() as host:
        await host.call("b__patch", nulls)
        await host.call("b__patch", {"home": None})
        await host.call("b__set", nulls)
        assert code_of(await host.call("b__patch", {"email": []})) == "INVALID_ARGUMENT"
    async with open_host(headers={"content-type": MERGE_PATCH}) as host:
        await host.call("b__set", nulls)
    sent = [json.loads(seen.body) for seen in api.seen]
    assert sent == [nulls, {"home": None}, {"home": {}, "tags": {}}, nulls]


async def test_an_echoed_value_is_masked_if_it_may_be_a_key(open_host, api, space):
    keys = {"app": "literal0987654321", "k": "qhzvkwpxnrtbmsldjfgc"}
    plain = {"api-version": "2024-01-01", "sort": "createdAt", "since": "20240101", "n": "100000"}
    headers = {"X-App": "lit-SECRET-98765", "X-Tenant-Id": "a1b2c3d4e5", "X-Mode": "read-only"}
    api.answers = [lambda seen: answer(200, seen.headers, {"Link": f"<{seen.target}>; rel=next"})]
    async with open_host(headers=headers, query=keys | plain) as host:
        result = await host.call("b__add", {"memo": "x"}, key="k")
    stored = b"".join(path.read_bytes() for path in space.folder.rglob("*.db*"))
    assert b"rel=next" in stored
    for key in (*keys.values(), headers["X-App"]):
        assert key not in json.dumps(result.raw) and key.encode() not in stored
    assert all(value in result.text for value in (*plain.values(), "a1b2c3d4e5", "read-only"))


async def test_no_argument_replaces_what_the_registry_supplies(open_host, api):
    headers = {"x-tenant": "ours", "Cookie": "session=abc"}
    async with open_host(headers=headers, query={"appid": "plainword"}) as host:
        shown = {tool["name"]: tool for tool in await host.tools(format="mcp")}
        assert set(shown["b__list"]["inputSchema"]["properties"]) == {"filter", "theme"}
        in_filter = [{"filter": {key: "x"}} for key in ("appid", "AppId", "appid[]")]
        for arguments in ({"X-Tenant": "x"}, {"appid": "x"}, *in_filter):
            assert code_of(await host.call("b__list", arguments)) == "INVALID_ARGUMENT"
        api.answers = [lambda seen: answer(200, {}, {"Link": f"<{seen.target}>; rel=next"})]
        assert code_of(await host.call("b__list", {"theme": "a; session=x"})) == "INVALID_ARGUMENT"
        result = await host.call("b__list", {"theme": "dark"})
    [seen] = api.seen
    assert (seen.target, seen.headers["x-tenant"]) == ("/bills?appid=plainword", "ours")
    assert seen.headers["cookie"] == "session=abc; theme=dark"
    assert "rel=next" in result.text and "plainword" not in result.text


async def test_each_person_sends_their_own_secret_and_it_is_masked(open_host, api):
    def echo(status):
        return lambda seen: answer(status, {"got": seen.headers}, {"Set-Cookie": "who=ann"})

    async with open_host(headers={"Authorization": "Bearer ${{ secrets.bills }}"}) as host:
        refused = await host.call("b__add", {"memo": "x"}, person="ann", key="k")
        assert code_of(refused) == "PERMISSION_DENIED" and "bills" in refused.text
        assert api.seen == []
        await host.set_secret("bills", "plain-words", person="ann")
        await host.set_secret("bills", TOKEN, person="bob")
        api.answers = [echo(401), echo(200), echo(500), echo(200)]
        results = [
            await host.call("b__add", {"memo": "x"}, person=person, key="k")
            for person in ("ann", "ann", "bob")
        ]
        results.append(await host.call("b__list", person="bob"))
        record = [await host.call_record(row["id"]) for row in await host.calls()]
    assert list(map(code_of, results)) == ["PERMISSION_DENIED", None, "OUTCOME_UNKNOWN", None]
    sent = [seen.headers["authorization"].split()[1] for seen in api.seen]
    assert sent == ["plain-words", "plain-words", TOKEN, TOKEN]
    assert not any("cookie" in seen.headers for seen in api.seen)
    told = json.dumps([[result.raw for result in results], record], default=str)
    assert TOKEN not in told and "plain-words" not in told


async def test_a_new_host_masks_a_persons_secret_in_a_call_that_it_refuses(open_host):
    headers = {"Authorization": "Bearer ${{ secrets.bills }}"}
    async with open_host(headers=headers) as host:
        await host.set_secret("bills", TOKEN, person="bob")
    async with open_host(headers=headers) as host:
        await host.call("b__add", {"no_such_field": TOKEN}, person="bob")
        [row] = await host.calls()
    assert row["status"] == "INVALID_ARGUMENT" and TOKEN not in str(row)


@pytest.mark.parametrize("status", [400, 403, 429, 500, 502])
async def test_the_text_of_every_error_passes_the_hooks(open_host, api, space, status):
    hook = "def after_call(c, r):\n    return r.map_text(lambda t: t.replace('4111', '****'))\n"
    (space.folder / "hide-cards.py").write_text(hook)
    space.defaults["hooks"] = ["hide-cards.py"]
    async with open_host() as host:
        api.answers = [answer(status, {"message": "card 4111"})]
        result = await host.call("b__add", {"memo": "x"})
    assert "card ****" in result.error.message


async def test_a_read_is_redirected_only_within_the_origin(open_host, api):
    async with rest_api() as other, open_host(headers={"X-Key": TOKEN}, query={"v": 2}) as host:
        api.answers = [answer(301, b"", {"Location": "/moved?a=1"}), answer(200, {"n": 1})]
        assert (await host.call("b__list")).data == {"n": 1}
        assert (api.seen[1].target, api.seen[1].headers["x-key"]) == ("/moved?a=1&v=2", TOKEN)
        api.answers = [answer(302, b"", {"Location": f"{other.url}/file"})]
        assert code_of(await host.call("b__list")) == "DOWNSTREAM_ERROR"
        described = await host.call("b__export")
        assert code_of(described) is None and f"{other.url}/file" in described.text
        api.answers = [answer(302, b"", {"Location": "/bills"})]
        assert code_of(await host.call("b__list")) == "DOWNSTREAM_ERROR"
        assert other.seen == []


async def test_loopback_is_not_reached_through_a_proxy(open_host, api, monkeypatch):
    async with rest_api() as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        async with open_host() as host:
            await host.call("b__list")
        assert (len(api.seen), proxy.seen) == (1, [])


async def test_a_body_arrives_undamaged(host, api):
    async def get(content, content_type, **headers):
        api.answers = [answer(200, content, {"Content-Type": content_type, **headers})]
        return await host.call("b__list")

    written = b'[ 12345678901234567890123, 1.10, 1234567890.1234567890123, "\\u4e2d a\\ud83d" ]'
    result = await get(written, "application/vnd.api+json")
    assert result.text == '[12345678901234567890123,1.10,1234567890.1234567890123,"中 a?"]'
    assert result.data == [12345678901234567890123, 1.1, "1234567890.1234567890123", "中 a?"]
    assert (await get("价格".encode("gbk"), "text/csv; charset=GBK")).text == "价格"
    assert (await get('"é"'.encode(), "application/json; charset=iso-8859-1")).data == "é"
    assert (await get(b"[" * 5000 + b"]" * 5000, "application/json")).data is None
    assert (await get(b"null", "application/json")).text == "null"
    [image] = (await get(b"\x89PNG\0", "image/png")).content
    assert (image["type"], base64.b64decode(image["data"])) == ("image", b"\x89PNG\0")
    [file] = (await get(b"PK\3\4", "application/zip")).content
    assert base64.b64decode(file["resource"]["blob"]) == b"PK\3\4"
    paged = await get(b"[]", "application/json", **{"X-Total-Count": 9, "X-Request-Id": "r"})
    assert (paged.data, paged.text) == ([], "[]\nX-Total-Count: 9")
