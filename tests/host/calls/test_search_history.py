"""Search learns from use, through real hosts. No tool has a word of the queries that are taught."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

import trunkline
from embeddings_service import serve_embeddings
from ide import connect
from scripted_model import ScriptedModel, calls, says
from trunkline import Host
from trunkline.evaluation.search import evaluate
from trunkline.runtime.runtime import Runtime
from workspace import chat, until

SAY = ("u__say", {"text": "hello"})
INTERN = {"intern": {"scopes": ["*:read"]}}


@pytest.fixture(autouse=True)
def keywords_only(space):
    space.defaults["embeddings"] = "off"


async def use(host, query, tool="u__say", arguments=SAY[1], **who):
    await host.call("search_tools", {"query": query}, **who)
    return await host.call(tool, arguments, **who)


async def found(host, query, **who):
    return [tool["name"] for tool in (await host.search(query, learn=False, **who))["tools"]]


def stored(space, columns="query"):
    with closing(sqlite3.connect(space.folder / ".trunkline/host.db")) as conn:
        return conn.execute(f"SELECT {columns} FROM host_searches ORDER BY searched").fetchall()


def plain_tools(*names):
    def define(name):
        def function() -> str:
            return "done"

        function.__name__, function.__doc__ = name, name.replace("_", " ")
        return trunkline.tool(effect="read")(function)

    return {"p": list(map(define, names))}


@pytest.mark.usefixtures("both_stores")
@pytest.mark.parametrize("query", ["zebra stripes", "斑马的条纹"])
async def test_a_search_and_a_call_teach_at_once_and_after_a_restart(space, query):
    async with space.open() as host:
        assert await found(host, query) == []
        await use(host, query)
        assert await found(host, query) == ["u__say"]
        assert await found(host, f"{query} today") == ["u__say"]
        assert await found(host, "giraffe") == []
    async with space.open() as host:
        assert await found(host, query) == ["u__say"]


@pytest.mark.usefixtures("both_stores")
async def test_the_search_the_call_and_the_next_search_may_reach_three_hosts(space):
    async with space.open() as first, space.open() as second, space.open() as third:
        await first.call("search_tools", {"query": "zebra"})
        await first.calls()
        await second.call(*SAY)
        assert await until(lambda: found(third, "zebra")) == ["u__say"]


@pytest.mark.parametrize(
    "call",
    [
        ("call_tool", {"name": "u__say", "arguments": SAY[1]}),
        ("call_read_tool", {"name": "u__say", "arguments": SAY[1]}),
        ("run_code", {"code": "await call('u__say', {'text': 'hello'})"}),
    ],
)
async def test_each_way_to_call_teaches(space, call):
    async with space.open(expose="code") as host:
        await host.route(chat(("search_tools", {"query": "zebra"})))
        await host.route(chat(("describe_tools", {"names": ["u__say"]})))
        await host.route(chat(call))
        assert await found(host, "zebra") == ["u__say"]


async def test_a_program_teaches_with_its_own_search(space):
    async with space.open() as host:
        await host.search("zebra")
        await host.call("u__pay", {"amount": 1})
        assert await found(host, "zebra") == ["u__pay"]


async def test_a_gateway_teaches_the_search_command_and_eval_teaches_nothing(space):
    space.configure(expose="search")
    async with connect(space.registry, "new", "local") as ide:
        await ide.call("search_tools", query="zebra")
        await ide.call("call_read_tool", name="u__say", arguments=SAY[1])
    assert space.json("search", "zebra", "--json")[0]["name"] == "u__say"
    cases = space.folder / "cases.jsonl"
    cases.write_text(
        "\n".join(json.dumps({"query": q, "relevant": ["say"]}) for q in ("zebra", "emu"))
    )
    async with space.open() as host:
        assert (await evaluate(host, cases, "local"))["recall_at_1"] == 0.5
        await host.call(*SAY)
        assert await found(host, "emu") == []
    assert stored(space) == [("zebra",)]


async def test_the_agent_teaches_with_its_goal_and_not_with_calls_outside_its_run(space):
    with ScriptedModel(main=[says("No."), calls(SAY), says("Done.")]) as model:
        async with space.open(expose="search", models=model.settings()) as host:
            await host.ask("emu feathers", mode="react")
            await host.call("u__inspect")
            await host.ask("zebra stripes", mode="react")
            assert await found(host, "zebra stripes") == ["u__say"]
            assert await found(host, "emu feathers") == []


async def test_a_workflow_is_learned_and_its_steps_are_not(space):
    skill = space.folder / "skills/job"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\n")
    steps = [{"id": "a", "tool": "u__say", "arguments": SAY[1]}]
    (skill / "workflow.yaml").write_text(json.dumps({"steps": steps}))
    async with space.open(skills=["skills"]) as host:
        assert not (await use(host, "zebra", "skills__job", {})).error
        assert await found(host, "zebra") == ["skills__job"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("u__say", {"text": "x", "acts": ["fail"]}),
        ("u__say", {}),
        ("u__wipe", {"table": "t"}),
        ("u__nothing", {}),
    ],
)
async def test_a_failed_or_refused_call_teaches_nothing_and_the_next_still_can(
    space, tool, arguments
):
    async with space.open() as host:
        assert (await use(host, "zebra", tool, arguments)).error
        assert await found(host, "zebra") == []
        await host.call("u__inspect")
        assert await found(host, "zebra") == ["u__inspect"]


async def test_a_call_of_another_person_or_client_or_a_late_one_teaches_nothing(space, advance):
    space.configure()
    async with Runtime.open(space.registry) as runtime:
        host, other_client = Host(runtime), Host(runtime, "other")
        await host.search("zebra", person="ann")
        await host.call(*SAY, person="bob")
        await other_client.call(*SAY, person="ann")
        advance(301)
        await host.call(*SAY, person="ann")
        assert await found(host, "zebra", person="ann") == []
        advance(601)
        await host.call(*SAY)
        await found(host, "zebra")
        assert stored(space) == []


async def test_searches_and_calls_are_matched_and_later_work_is_left_out(space):
    names = ["brew_tea", "brew_coffee", "bake_bread", *(f"chore_{n}" for n in range(9))]
    space.configure({})
    async with Host.open(space.registry, tools=plain_tools(*names)) as host:
        await host.search("brew breakfast")
        await host.search("bake supper")
        for name in ("brew_tea", "bake_bread", "brew_tea", *names[3:], "brew_coffee"):
            await host.call(f"p__{name}")
        await found(host, "anything")
    assert stored(space, "query, tools") == [
        ("brew breakfast", '["p__brew_tea"]'),
        ("bake supper", '["p__bake_bread"]'),
    ]


async def test_a_later_choice_replaces_an_earlier_one(space):
    async with space.open() as host:
        await use(host, "zebra")
        await use(host, "zebra", "u__inspect", {})
        assert await found(host, "zebra") == ["u__inspect"]


async def test_a_tool_that_the_search_had_not_found_gives_confidence_only_when_used_again(space):
    async with space.open() as host:
        await use(host, "zebra")
        assert not (await host.search("zebra"))["confident"]
        await host.call(*SAY)
        assert (await host.search("zebra"))["confident"]


async def test_others_gain_only_when_two_persons_agree_and_never_see_the_words(space, caplog):
    caplog.set_level("DEBUG", "trunkline")
    async with space.open(principals=INTERN) as host:
        for query in ["zebra merger"] * 3 + ["zebra merger plan", "zebra"]:
            await use(host, query, person="ann")
        assert await found(host, "zebra", person="cy") == []
        await use(host, "zebra merger", person="bob")
        result = await host.call("search_tools", {"query": "zebra"}, person="cy")
        assert [tool["name"] for tool in result.data["tools"]] == ["u__say"]
        seen = [
            result.raw,
            await host.calls(principal="intern", person="cy"),
            await host.tools(person="cy", format="mcp"),
        ]
        assert "merger" not in json.dumps(seen) + caplog.text


async def test_a_lesson_lifts_no_tool_past_permissions(space):
    async with space.open(principals=INTERN) as host:
        for _ in range(2):
            await use(host, "zebra", "u__pay", {"amount": 1}, person="ann")
        answer = await host.search("zebra", principal="intern", person="ann")
        assert answer == {"tools": [], "confident": False}


async def test_a_query_is_stored_masked_and_cut(space):
    async with space.open(record={"mask": [r"\d{16}"]}) as host:
        await use(host, "zebra 4111111111111111 \0 " + "long " * 1000)
    [(query,)] = stored(space)
    assert query.startswith("zebra *** ") and len(query) == 1000


@pytest.mark.usefixtures("both_stores")
async def test_a_running_host_forgets_with_the_record(space, advance):
    async with space.open(record={"days": 2}) as host:
        await use(host, "zebra")
        advance(86_400)
        await use(host, "emu")
        assert await found(host, "zebra") == ["u__say"]
        advance(86_401)
        assert await found(host, "zebra") == []
        assert await found(host, "emu") == ["u__say"]
    async with space.open() as host:  # it is gone from the store too
        assert await found(host, "zebra") == []


async def test_the_record_purges_lessons_although_nobody_searches(space, advance):
    async with space.open() as host:
        await use(host, "zebra")
    advance(2 * 86_400)
    async with space.open(record={"days": 1}, search={"learn": False}) as host:
        await host.call(*SAY)
    assert stored(space) == []


async def test_learn_false_stops_learning_and_its_use_from_a_reload_on(space):
    space.configure()
    async with Runtime.open(space.registry) as runtime:
        host = Host(runtime)
        await use(host, "zebra")
        assert await found(host, "zebra") == ["u__say"]
        space.configure(search={"learn": False})
        await runtime.reload()
        await use(host, "emu", "u__inspect", {})
        assert await found(host, "zebra") == []
        space.configure()
        await runtime.reload()
        assert (await found(host, "zebra"), await found(host, "emu")) == (["u__say"], [])


async def test_a_lesson_follows_a_renamed_tool_and_a_removed_one_is_ignored(space):
    async with space.open() as host:
        await use(host, "zebra")
    async with space.open({"u": space.stdio(tools={"say": {"name": "speak"}})}) as host:
        assert await found(host, "zebra") == ["u__speak"]
    async with space.open({"u": space.stdio(tools={"say": {"enabled": False}})}) as host:
        assert await found(host, "zebra") == []


@pytest.mark.usefixtures("both_stores")
async def test_past_the_limits_the_oldest_lessons_go(space, monkeypatch):
    monkeypatch.setattr("trunkline.store.searches.MAX_LESSONS_PER_PERSON", 2)
    monkeypatch.setattr("trunkline.store.searches.MAX_LESSONS", 4)
    taught = [("bob", "yak"), ("bob", "gnu"), *(("ann", q) for q in ("emu", "owl", "fox", "elk"))]
    async with space.open() as host:

        async def kept():
            return [query for person, query in taught if await found(host, query, person=person)]

        for person, query in taught:
            await use(host, query, person=person)
        assert await kept() == ["yak", "gnu", "fox", "elk"]
        await use(host, "ant", person="cy")
        assert await kept() == ["gnu", "fox", "elk"]


async def test_searches_that_no_call_follows_do_not_pile_up(space):
    async with space.open() as host:
        await asyncio.gather(*(host.search(f"zebra {n}") for n in range(50)))
    assert len(stored(space)) == 20


@pytest.mark.usefixtures("both_stores")
async def test_a_lesson_counts_by_meaning_and_its_vector_is_kept_only_with_it(space, monkeypatch):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(space.folder / "cache"))

    def cached():
        [file] = (space.folder / "cache").glob("vectors-*.db")
        with closing(sqlite3.connect(file)) as conn:
            return conn.execute("SELECT count(*) FROM vectors").fetchone()

    with serve_embeddings() as service:
        setting = {"base_url": service.endpoint.base_url, "model": "synonyms"}
        async with space.open(embeddings=setting) as host:
            assert (await found(host, "automobile"))[0] != "u__say"
            before = cached()
            await use(host, "car")
            assert (await found(host, "automobile"))[0] == "u__say"
        service.texts.clear()
        async with space.open(embeddings=setting) as host:
            assert (await found(host, "automobile"))[0] == "u__say"
        assert service.texts == ["automobile"] and cached() == before


async def test_search_works_while_the_store_does_not(space, caplog):
    (space.folder / "broken.db").write_text("not a database, but long enough to be read as one")
    async with space.open(store="broken.db", pins="off") as host:
        assert (await found(host, "pay"))[0] == "u__pay"
    assert "search does not learn" in caplog.text
