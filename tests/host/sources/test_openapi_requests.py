"""From an operation to a tool's schema, and from its arguments to the bytes of a request."""

import json
from urllib.parse import parse_qsl, unquote

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rest_api import STRING, body, document, fields, operation, parameter, ref
from trunkline.catalog.portable import make_portable
from trunkline.catalog.validation import SchemaValidator
from trunkline.sources.openapi.arguments import SuppliedNames
from trunkline.sources.openapi.errors import DocumentError, UnsendableValue
from trunkline.sources.openapi.reader import DocumentReader
from trunkline.sources.openapi.request_builder import RequestBuilder

FORM = "application/x-www-form-urlencoded"
INTEGER = {"type": "integer"}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from("/?#%.&=+;, \r\n@\\"), max_size=6)


def read(spec):
    def no_other(uri):
        raise DocumentError("there is no other document")

    return DocumentReader(spec, "api.json", "file:///api.json", no_other).read(SuppliedNames())


class Tool:
    def __init__(self, *parameters, path="/x", schemas=None, version="3.1.0", **more):
        paths = {path: {"post": operation("t", *parameters, **more)}}
        api = read(document(paths, schemas, version))
        assert not api.set_aside
        self.operation, self.schema = api.operations["t"], api.tools["t"]["inputSchema"]
        make_portable(self.schema)

    def accepts(self, /, **arguments):
        return SchemaValidator(self.schema).problem(arguments) is None

    def send(self, /, **arguments):
        assert self.accepts(**arguments)
        builder = RequestBuilder(self.operation, arguments, is_write=True)
        return builder.build(httpx2.URL("http://api.test/v1/"), {}, {})

    def json(self, /, **arguments):
        return json.loads(self.send(**arguments).content)


@pytest.mark.parametrize(
    ("style", "explode", "expected"),
    [
        ("simple", False, ["/a", "/a,b", "/x,1,y,2"]),
        ("simple", True, ["/a", "/a,b", "/x=1,y=2"]),
        ("label", False, ["/.a", "/.a,b", "/.x,1,y,2"]),
        ("label", True, ["/.a", "/.a.b", "/.x=1.y=2"]),
        ("matrix", False, ["/;p=a", "/;p=a,b", "/;p=x,1,y,2"]),
        ("matrix", True, ["/;p=a", "/;p=a;p=b", "/;x=1;y=2"]),
        ("form", False, ["/?p=a", "/?p=a,b", "/?p=x,1,y,2"]),
        ("form", True, ["/?p=a", "/?p=a&p=b", "/?x=1&y=2"]),
        ("spaceDelimited", False, ["/?p=a", "/?p=a%20b", "/?p=x%201%20y%202"]),
        ("pipeDelimited", False, ["/?p=a", "/?p=a%7Cb", "/?p=x%7C1%7Cy%7C2"]),
        ("deepObject", True, ["/?p=a", "/?p%5B%5D=a&p%5B%5D=b", "/?p%5Bx%5D=1&p%5By%5D=2"]),
    ],
)
def test_each_style(style, explode, expected):
    place, path = ("query", "/") if "?" in expected[0] else ("path", "/{p}")
    tool = Tool(parameter("p", place, {}, style=style, explode=explode), path=path)
    sent = [
        tool.send(p=value).url.raw_path.decode() for value in ("a", ["a", "b"], {"x": 1, "y": 2})
    ]
    assert sent == [f"/v1{one}" for one in expected]


def test_headers_cookies_content_and_scalars():
    as_json = {"content": {"application/json": {"schema": {"type": "object"}}}}
    tool = Tool(
        parameter("h", "header", {}),
        parameter("c", "cookie", {}),
        parameter("n", schema={}),
        parameter("r", allowReserved=True),
        {"name": "q", "in": "query", **as_json},
        {"name": "j", "in": "header", **as_json},
        parameter("Host", "header"),
        parameter("Authorization", "header"),
    )
    assert set(tool.schema["properties"]) == set("hcnrqj")
    sent = tool.send(
        h=["a", 1], c=["x=", "y"], n=[True, 2.0, 1e-7], r="a/b&c#", q={"a": 1}, j={"a": "é"}
    )
    assert sent.url.query == b"n=true&n=2&n=0.0000001&r=a/b%26c%23&q=%7B%22a%22%3A1%7D"
    assert [sent.headers[name] for name in ("h", "cookie", "j")] == [
        "a,1",
        "c=x=; c=y",
        '{"a":"\\u00e9"}',
    ]
    assert tool.send(n=None, r="").url.query == b"r="


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        *((parameter("p", "path", {}), value) for value in ("", ".", "..", None, [], [""])),
        (parameter("p", "path", style="label"), "."),
        *((parameter("p", "header", {}), value) for value in ("a\r\nB: c", "é", " a", ["a,b"])),
        *((parameter("p", "cookie", {}), value) for value in (["a,b"], {"a=b": 1}, {"a": "b;"})),
        (parameter("p", "cookie", {}, explode=False), ["a,b"]),
        (parameter("p", schema={}, style="pipeDelimited"), ["a|b"]),
        (parameter("p", schema={}, style="deepObject"), {"a][b": 1}),
        (parameter("p", schema={}), []),
        (parameter("p", schema={}), {"other": 1}),
        (parameter("p"), "a" * 100_000),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_value_that_would_change_its_meaning_is_refused(declared, value):
    tool = Tool(declared, parameter("other"), path="/x/{p}" if declared["in"] == "path" else "/x")
    with pytest.raises(UnsendableValue):
        tool.send(p=value)


EVERYWHERE = Tool(
    parameter("p", "path"),
    parameter("q", schema={}),
    parameter("r", allowReserved=True),
    parameter("joined", schema={}, explode=False),
    parameter("c", "cookie"),
    path="/x/{p}/end",
    requestBody=body(fields(f=STRING, deep={}), FORM, encoding={"deep": {"style": "deepObject"}}),
)


@seeded
@given(
    TEXT.filter(lambda text: text not in ("", ".", "..")), st.lists(TEXT, min_size=1, max_size=3)
)
def test_any_text_stays_text(text, items):
    sent = EVERYWHERE.send(p=text, q=items, r=text, f=text, deep={"a": [{"b": text}]})
    path, _, query = sent.url.raw_path.decode().partition("?")
    assert (sent.url.host, sent.url.fragment) == ("api.test", "")
    assert list(map(unquote, path.split("/"))) == ["", "v1", "x", text, "end"]
    assert parse_qsl(query, keep_blank_values=True) == [*(("q", one) for one in items), ("r", text)]
    assert parse_qsl(sent.content.decode()) == [("f", text), ("deep[a][0][b]", text)]
    joined = EVERYWHERE.send(p="p", joined=items).url.query.decode().removeprefix("joined=")
    assert list(map(unquote, joined.split(","))) == items


@seeded
@given(TEXT)
def test_a_cookie_is_sent_as_it_is_or_refused(text):
    if all("!" <= one <= "~" and one not in '",;\\' for one in text):
        assert EVERYWHERE.send(p="p", c=text).headers["cookie"] == f"c={text}"
    else:
        with pytest.raises(UnsendableValue):
            EVERYWHERE.send(p="p", c=text)


def test_a_cookie_keeps_the_punctuation_that_the_document_asks_for():
    as_json = {"name": "j", "in": "cookie", "content": {"application/json": {}}}
    sent = Tool(parameter("$c", "cookie", {}, explode=False), as_json).send(
        **{"$c": [1, 2], "j": {"a": 1, "b": 2}}
    )
    assert sent.headers["cookie"] == '$c=1,2; j={"a":1,"b":2}'


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers())
def test_a_number_keeps_its_value(number):
    assert type(number)(EVERYWHERE.send(p="p", q=number).url.params["q"]) == number


def test_arguments_with_one_name_are_told_apart():
    tool = Tool(
        parameter("id"),
        parameter("id", "path"),
        path="/x/{id}",
        requestBody=body(fields("id", id=INTEGER, body_id=STRING)),
    )
    sent = tool.send(id="a", query_id="b", body_body_id=1, body_id="c")
    assert (sent.url.raw_path, sent.content) == (b"/v1/x/a?id=b", b'{"id":1,"body_id":"c"}')
    assert not tool.accepts(id="a", body_body_id=1, misspelt=1)


def test_an_operation_overrides_the_parameters_of_its_path():
    item = {"parameters": [parameter("a"), parameter("b"), parameter("unused", "path")]}
    item["get"] = operation("t", parameter("a", schema=INTEGER))
    schema = read(document({"/{undeclared}": item})).tools["t"]["inputSchema"]
    assert schema["properties"] == {"undeclared": STRING, "a": INTEGER, "b": STRING}


def test_a_body_that_has_no_fields_is_one_argument():
    assert Tool(requestBody=body({"type": "array"})).json(body=[1]) == [1]
    assert Tool(parameter("body"), requestBody=body({})).json(request_body=None) is None
    sent = Tool(requestBody=body(STRING, "text/markdown")).send(body="é")
    assert (sent.content, sent.headers["content-type"]) == (
        "é".encode(),
        "text/markdown; charset=utf-8",
    )
    binary = Tool(requestBody=body({"type": "string", "format": "binary"}, "image/png"))
    assert binary.send(body={"base64": "AAE="}).content == b"\0\1"


def test_a_free_form_body_takes_any_other_argument():
    tool = Tool(path="/x/{id}", requestBody=body({"type": "object"}))
    assert tool.json(id="1", body_id=2, any={"a": None}) == {"id": 2, "any": {"a": None}}
    assert tool.json(id="1") == {}


def test_an_optional_body_needs_its_fields_only_if_it_is_sent():
    patch = "application/merge-patch+json"
    tool = Tool(requestBody=body(fields("a", a=STRING, b={}), patch, required=False))
    assert tool.send().content == b"" and not tool.accepts(b=1)
    sent = tool.send(a="x", b=None)
    assert (sent.content, sent.headers["content-type"]) == (b'{"a":"x","b":null}', patch)


def test_fields_are_gathered_from_combined_schemas():
    pet = fields("id", "name", id=INTEGER | {"readOnly": True}, name=STRING)
    schemas = {
        "Pet": pet | {"oneOf": [ref("Cat"), ref("Dog")], "additionalProperties": False},
        "Cat": {"allOf": [ref("Pet"), fields("lives", lives=INTEGER)]},
        "Dog": {"allOf": [ref("Pet"), fields("breed", breed=STRING)]},
    }
    tool = Tool(schemas=schemas, requestBody=body({"anyOf": [ref("Pet"), {"type": "null"}]}))
    assert set(tool.schema["properties"]) == {"name", "lives", "breed"}
    assert tool.json(name="a", lives=9) == {"name": "a", "lives": 9}
    assert not tool.accepts(name="a") and not tool.accepts(name="a", lives=9, id=1)


def test_schemas_of_version_30_and_common_mistakes():
    schemas = {
        "Node": fields("id", id=INTEGER | {"readOnly": True}, next=ref("Node"), n=INTEGER),
        "Closed": fields(a=STRING) | {"additionalProperties": False},
        "Unused": STRING,
    }
    properties = {
        "node": ref("Node") | {"nullable": True},
        "state": {"type": "string", "enum": ["open", 200], "nullable": True},
        "price": {"type": "number", "minimum": "0.50", "exclusiveMinimum": True},
        "either": {"oneOf": [fields(a=STRING), fields(b=STRING)]},
        "extended": {"allOf": [ref("Closed"), fields(b=STRING)]},
        "closed": ref("Closed"),
        "odd": {"type": "int", "required": True, "pattern": "/^a$/"},
    }
    tool = Tool(schemas=schemas, version="3.0.3", requestBody=body(fields(**properties)))
    assert "Unused" not in tool.schema["$defs"]
    assert tool.accepts(node=None, state=None, price=0.6, either={"a": "x"}, odd="a")
    assert tool.accepts(node={"next": {"n": 1}}, state="200", extended={"a": "x", "b": "y"})
    wrong = {"node": {"next": {"n": "x"}}, "price": 0.5, "state": "shut", "closed": {"b": "y"}}
    assert not any(tool.accepts(**{name: value}) for name, value in wrong.items())


def test_a_schema_that_leads_to_all_others_stays_small():
    schemas = {
        f"S{n}": fields(a=ref(f"S{(n + 1) % 3000}"), b=ref(f"S{n * 2 % 3000}")) for n in range(3000)
    }
    tool = Tool(schemas=schemas, requestBody=body(ref("S1")))
    assert len(json.dumps(tool.schema)) < 150_000 and not tool.accepts(a={"b": 1})


def test_a_form_follows_its_encoding():
    encoding = {"deep": {"style": "deepObject"}, "joined": {"explode": False}}
    tool = Tool(
        requestBody=body(fields(deep={}, joined={}, list={}, object={}), FORM, encoding=encoding)
    )
    sent = tool.send(deep={"a": {"b": ["c"]}}, joined=[1, 2], list=[3, 4], object={"k": 1})
    assert unquote(sent.content) == 'deep[a][b][]=c&joined=1,2&list=3&list=4&object={"k":1}'
    with pytest.raises(UnsendableValue, match=r"deep: .* empty"):
        tool.send(deep={"a": []})


def test_names_do_not_depend_on_order_and_a_shared_name_goes_to_nobody():
    paths = {
        "/a/{id}": {"get": {}, "delete": operation("same")},
        "/b": {"get": operation("same"), "put": operation("pets/add.one")},
    }
    one, other = (read(document(dict(items))) for items in (paths.items(), reversed(paths.items())))
    assert one.operations == other.operations and len(one.operations) == 4
    assert {"get_a_by_id", "pets_add_one"} < one.tools.keys()
    assert "same" not in one.tools and "2 operations" in one.set_aside["same"]


def test_an_operation_that_cannot_be_used_is_set_aside_with_its_reason():
    unusable = {
        "points to nothing": {"requestBody": body(fields(a=ref("Missing")))},
        "leads to itself": {"requestBody": body(fields(a=ref("Loop")))},
        "application/xml": {"requestBody": body(fields(a=STRING), "application/xml")},
        "in: body": {"parameters": [parameter("a", "body")]},
        "style matrix": {"parameters": [parameter("a", style="matrix")]},
        "name of a header": {"parameters": [parameter("a b", "header")]},
    }
    paths = {f"/{n}": {"post": node} for n, node in enumerate(unusable.values())}
    paths["/good"] = {"get": {"responses": {"200": ref("Missing")}}}
    api = read(document(paths, {"Loop": ref("Loop")}))
    assert list(api.tools) == ["get_good"]
    assert all(words in why for words, why in zip(unusable, api.set_aside.values(), strict=True))


KEYWORDS = st.sampled_from(
    [
        *("$ref", "name", "in", "schema", "content", "style", "required", "type", "properties"),
        *("allOf", "oneOf", "items", "enum", "encoding", "additionalProperties", "url", "format"),
        *("application/json", "multipart/form-data", "200", "default", "variables", "nullable"),
    ]
)
ANYTHING = st.recursive(
    st.sampled_from([None, True, 1, "", "query", "path", "object", "{a}", "#", "#/paths", "//["]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(ANYTHING)
def test_nonsense_in_one_operation_harms_no_other(value):
    nodes = [{key: value} for key in ("operationId", "parameters", "requestBody", "responses")]
    nodes += [value, {"servers": [value]}, {"parameters": [value, parameter("a", schema=value)]}]
    nodes += [
        {"requestBody": body(value, kind, encoding=value)}
        for kind in ("a/b+json", "multipart/form-data")
    ]
    paths = {f"/{n}": {"post": node} for n, node in enumerate(nodes)}
    assert "good" in read(document(paths | {"/good": {"get": operation("good")}})).tools
