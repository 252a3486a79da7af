import json

import pytest

from embeddings_service import serve_embeddings
from trunkline import UsageError
from trunkline.evaluation.search import evaluate, read_cases
from trunkline.runtime.runtime import Runtime
from workspace import chat, code_of

OURS = ["search_tools", "describe_tools", "call_tool", "call_read_tool", "read_result"]
INTERN = {"intern": {"scopes": ["*:read"], "deny": ["u__inspect"]}}


def many(count, description="Does little."):
    return {"tools": [{"name": f"t{n}", "description": description} for n in range(count)]}


async def shown(host, **options):
    return [tool["name"] for tool in await host.tools(format="anthropic", **options)]


@pytest.mark.parametrize(
    ("script", "searches"), [(many(40), False), (many(41), True), (many(3, "long " * 3000), True)]
)
async def test_auto_turns_to_search_past_40_tools_or_10000_tokens(space, script, searches):
    async with space.open({"u": space.stdio(script)}) as host:
        assert (await shown(host) == OURS) == searches
        assert len(await host.tools()) == len(script["tools"])


async def test_a_tool_marked_always_is_shown_to_those_who_may_use_it(space):
    server = space.stdio(tools={"pay": {"always": True}})
    async with space.open({"u": server}, expose="search", principals=INTERN) as host:
        assert await shown(host) == [*OURS, "u__pay"]
        assert await shown(host, principal="intern") == OURS


async def test_search_and_describe_keep_to_what_is_permitted(space):
    server = space.stdio(tools={"pay": {"keywords": ["斑马"]}, "inspect": {"keywords": ["斑马"]}})
    async with space.open({"u": server}, embeddings="off", principals=INTERN) as host:
        found = (await host.call("search_tools", {"query": "斑马"})).data
        assert {tool["name"] for tool in found["tools"][:2]} == {"u__pay", "u__inspect"}
        found = await host.search("斑马", principal="intern")
        assert not found["confident"] and "u__pay" not in json.dumps(found)
        asked = {"names": ["u__say", "u__pay"]}
        described = (await host.call("describe_tools", asked, principal="intern")).data
        assert described["unknown"] == ["u__pay"]
        assert described["tools"][0]["inputSchema"]["required"] == ["text"]


async def test_tools_get_their_vectors_once_a_failed_endpoint_is_back(space, monkeypatch):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(space.folder / "cache"))
    monkeypatch.setattr("trunkline_common.search.embedder._BACKOFF_SECONDS", 0)
    server = space.stdio(many(3, "Gives the weather."))
    with serve_embeddings() as service:
        service.refusal = lambda texts: (401,) if "weather" in " ".join(texts) else None
        setting = {"base_url": service.endpoint.base_url, "model": "synonyms"}
        async with space.open({"u": server}, embeddings=setting) as host:
            await host.search("umbrella")
            assert not any("Gives the weather" in text for text in service.texts)
            service.refusal = lambda texts: None
            await host.search("umbrella")
            assert any("Gives the weather" in text for text in service.texts)


async def test_a_call_through_call_tool_is_guarded_and_recorded_as_the_tool_it_names(space):
    rules = [{"tools": "u__pay", "require": "args.amount < 10"}]
    async with space.open(rules=rules) as host:
        results = [
            await host.call("call_tool", {"name": "u__pay", "arguments": {"amount": 50}}),
            await host.call("call_tool", {"name": "u__wipe", "arguments": '{"table": "t"}'}),
            await host.call("call_read_tool", {"name": "u__pay", "arguments": {"amount": 1}}),
            await host.call("call_tool", {"name": "u__pay", "amount": 1}),
            await host.call(
                "call_read_tool", {"name": "call_tool", "arguments": {"name": "u__tally"}}
            ),
        ]
        assert list(map(code_of, results)) == [
            *("PERMISSION_DENIED", "APPROVAL_REQUIRED", "PERMISSION_DENIED"),
            *("INVALID_ARGUMENT", "PERMISSION_DENIED"),
        ]
        assert not space.noted("call")
        await host.route(chat(("u__pay", {"amount": 1})), key="k")
        await host.route(
            chat(("call_tool", {"name": "u__pay", "arguments": {"amount": 1}})), key="k"
        )
        assert len(space.noted("effect")) == 1 and (await host.calls())[0]["tool"] == "u__pay"
        long = {"name": "u__say", "arguments": {"text": "x", "times": 50_000}}
        assert "res_" in (await host.call("call_read_tool", long)).text


async def test_a_tool_that_a_server_adds_is_found(space):
    async with space.open({"u": space.stdio({"era": "old"})}, embeddings="off") as host:
        assert not (await host.search("grown"))["confident"]
        await host.call("u__say", {"text": "x", "acts": ["grow"]})
        assert (await host.search("grown"))["tools"][0]["name"] == "u__grown"


@pytest.mark.parametrize(
    "content",
    [
        '{"query": "wipe", "relevant": ["u__wipe"]}\n{"query": "zzz", "relevant": []}\n'
        '{"query": "tally", "relevant": [{"server": "u", "name": "tally"}, "say"]}',
        "My cases\n\nQuery;Tools\nwipe;u__wipe\nzzz;\ntally;tally, say\n",
        "query,relevant\nwipe,['u__wipe']\nzzz,[]\ntally,\"['tally', 'say']\"\n",
    ],
)
async def test_eval_scores_labelled_queries_and_lists_the_misses(space, content):
    (cases := space.folder / "cases.txt").write_text(content)
    async with space.open(embeddings="off") as host:
        scores = await evaluate(host, cases, "local")
        assert (scores["recall_at_1"], scores["mrr"], scores["all_found"]) == (0.75, 1, 0.5)
        assert scores["unsure_when_none_fits"] == 1
        assert [miss["missing"] for miss in scores["misses"]] == [["u__say"]]
        cases.write_text(content.replace("u__wipe", "u__wype"))
        with pytest.raises(UsageError, match=r"u__wype is no permitted tool. Try: u__wipe"):
            await evaluate(host, cases, "local")


@pytest.mark.parametrize(
    ("content", "message"),
    [("query,tools\n```\n", "line 2: there is no query"), ("tools\nsay\n", "query. Its columns")],
)
def test_eval_names_what_a_file_lacks(tmp_path, content, message):
    (tmp_path / "cases.csv").write_text(content)
    with pytest.raises(UsageError, match=message):
        read_cases(tmp_path / "cases.csv", [])


async def test_a_page_gets_the_tools_so_far_and_the_servers_that_are_missing(space, ledger):
    gone = {"command": "no-such-program"}
    space.configure(
        {"u": ledger.entry(), "slow": space.stdio({"delay": 600}), "gone": gone, "other": gone},
        principals={"clerk": {"scopes": ["u:read", "slow:read", "gone:read"]}},
    )
    async with Runtime.open(space.registry) as runtime:
        known = await runtime.exposure.permitted_now(runtime.actor("clerk"))
    assert [tool.name for tool in known.tools] == ["u__look"]
    assert (known.starting, known.down) == (["slow"], ["gone"])
