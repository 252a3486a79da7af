"""Our definitions of MCP's names and messages agree with the SDK's."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.server.streamable_http import REQUEST_CANCELLED
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp.types import version
from mcp.types.methods import CLIENT_REQUESTS, validate_client_request
from pydantic import ValidationError

from trunkline.gateway import methods, skills_extension
from trunkline.protocol import shapes
from trunkline.protocol.messages import answer_to, encode_answer
from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.mcp.programs import child_environment
from trunkline_common.protocol import errors, revisions

quick = settings(max_examples=300, derandomize=True, database=None, deadline=None)
META = {
    revisions.PROTOCOL_VERSION_META_KEY: "2026-07-28",
    revisions.CLIENT_CAPABILITIES_META_KEY: {"roots": {}, "elicitation": {"form": {}}},
    revisions.CLIENT_INFO_META_KEY: {"name": "ide", "version": "1"},
    revisions.LOG_LEVEL_META_KEY: "info",
    "progressToken": 1,
}
ANSWERS = {"q": {"action": "accept", "content": {"n": 1}}}
PARAMS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"sampling": {}},
        "clientInfo": {"name": "ide", "version": "1"},
    },
    "tools/list": {"cursor": "c"},
    "tools/call": {"name": "t", "arguments": {}, "inputResponses": ANSWERS, "requestState": "s"},
    "prompts/get": {"name": "p", "arguments": {"who": "Ann"}},
    "resources/read": {"uri": "a://b"},
    "resources/subscribe": {"uri": "a://b"},
    "logging/setLevel": {"level": "debug"},
    "completion/complete": {
        "ref": {"type": "ref/prompt", "name": "p"},
        "argument": {"name": "who", "value": "A"},
        "context": {"arguments": {"a": "b"}},
    },
    "subscriptions/listen": {"notifications": {"resourceSubscriptions": ["a://b"]}},
}
TOOL = {
    "name": "t",
    "title": "T",
    "description": "Does it.",
    "inputSchema": {},
    "outputSchema": {},
    "annotations": {"title": "T", "readOnlyHint": True},
    "icons": [{"src": "a.png", "mimeType": "image/png", "sizes": ["any"], "theme": "dark"}],
    "_meta": {},
}


def constants(module):
    return {name: value for name, value in vars(module).items() if name.isupper()}


def test_the_codes_and_keys_are_the_sdks():
    theirs = constants(types) | {
        "REQUEST_CANCELLED": REQUEST_CANCELLED,
        "SUBSCRIPTION_ID_META_KEY": SUBSCRIPTION_ID_META_KEY,
        "SESSION_REVISIONS": version.HANDSHAKE_PROTOCOL_VERSIONS,
        "STATELESS_REVISIONS": version.MODERN_PROTOCOL_VERSIONS,
        "LATEST_SESSION_REVISION": version.LATEST_HANDSHAKE_VERSION,
        "LATEST_STATELESS_REVISION": version.LATEST_MODERN_VERSION,
    }
    ours = constants(errors) | constants(revisions)
    assert ours == {name: theirs[name] for name in ours}


@pytest.mark.parametrize("revision", version.SUPPORTED_PROTOCOL_VERSIONS)
def test_a_client_may_make_the_requests_of_its_revision(revision):
    ours = methods.IN_A_SESSION if revision in revisions.SESSION_REVISIONS else methods.STATELESS
    theirs = {method for method, its_revision in CLIENT_REQUESTS if its_revision == revision}
    assert ours.keys() - set(skills_extension.METHODS) == theirs


def test_a_server_inherits_the_variables_that_it_would_from_the_sdk(monkeypatch):
    monkeypatch.setenv("TERM", "() { :; }")
    assert child_environment(ServerSettings(command="x")) == get_default_environment()


@st.composite
def damaged(draw, value):
    """A copy in which one part, at any depth, is missing or is something else."""
    if isinstance(value, dict) and value and draw(st.integers(0, 5)):
        key = draw(st.sampled_from(sorted(value)))
        rest = {name: item for name, item in value.items() if name != key}
        return rest | {key: draw(damaged(value[key]))} if draw(st.integers(0, 3)) else rest
    if isinstance(value, list) and draw(st.booleans()):
        return [draw(damaged(value[0]))]
    return draw(st.sampled_from([None, "text", 2.5, [[]], {"x": 1}]))


def is_valid(validate, *arguments):
    try:
        validate(*arguments)
    except ValidationError:
        return False
    return True


@quick
@given(st.data(), st.sampled_from(sorted(PARAMS)))
def test_a_request_that_the_sdk_takes_is_taken(data, method):
    is_stateless = method in methods.STATELESS
    shape = (methods.STATELESS if is_stateless else methods.IN_A_SESSION)[method]
    whole = PARAMS[method] | {"_meta": META}
    revision = "2026-07-28" if is_stateless else "2025-11-25"
    assert is_valid(validate_client_request, method, revision, whole)
    for params in (whole, data.draw(damaged(whole))):
        if isinstance(params, dict) and is_valid(validate_client_request, method, revision, params):
            assert shapes.find_mismatch(shape, params) is None
            assert not is_stateless or shapes.find_mismatch(shapes.StatelessParams, params) is None


@quick
@given(damaged(TOOL))
def test_a_tool_fits_exactly_if_the_sdks_client_takes_it(tool):
    fits = shapes.find_mismatch(shapes.ToolShape, tool) is None
    assert fits == is_valid(types.Tool.model_validate, tool)


def test_a_mismatch_names_the_field_and_not_its_value():
    mismatch = shapes.find_mismatch(shapes.CallParams, {"name": "t", "arguments": "secret"})
    assert mismatch == "arguments: Input should be a valid dictionary"


async def test_a_bug_or_a_result_that_is_no_json_is_answered_with_an_error():
    async def bug():
        raise KeyError("secret")

    for result in (bug(), asyncio.sleep(0, {"text": "\ud800"})):
        answer = json.loads(encode_answer(await answer_to(7, result)))
        assert answer == {
            "jsonrpc": "2.0",
            "id": 7,
            "error": {"code": errors.INTERNAL_ERROR, "message": "Internal server error"},
        }
