"""`search.examples`, through a real host."""

import json

import pytest

from trunkline import UsageError

GOOD = '{"query": "zebra", "relevant": ["u__say"]}\n'


@pytest.fixture
def examples(space):
    space.defaults |= {"embeddings": "off", "search": {"examples": "q.jsonl", "learn": False}}
    return space.folder / "q.jsonl"


async def found(host, query, **who):
    answer = await host.call("search_tools", {"query": query}, **who)
    return [tool["name"] for tool in answer.data["tools"]]


@pytest.mark.parametrize("label", ["u__say", "say", {"server": "u", "name": "say"}])
async def test_an_example_counts_for_everyone(space, examples, label):
    examples.write_text(json.dumps({"query": "斑马 zebra", "relevant": [label]}))
    async with space.open({"u": space.stdio(prefix="other")}) as host:
        answer = await host.search("斑马 zebra", person="ann")
    assert answer["confident"] and answer["tools"][0]["name"] == "other__say"


async def test_a_table_is_read_too(space, examples):
    examples.with_suffix(".csv").write_text("query,relevant\nzebra,u__say u__inspect\nemu,\n")
    async with space.open(search={"examples": "q.csv"}) as host:
        assert sorted(await found(host, "zebra")) == ["u__inspect", "u__say"]


async def test_a_tool_that_is_down_gone_or_forbidden_is_ignored(space, examples):
    labels = ["down__x", "u__gone", "u__pay", "u__say"]
    examples.write_text(json.dumps({"query": "zebra", "relevant": labels}))
    servers = {"u": space.stdio(), "down": {"command": "no-such-program"}}
    async with space.open(servers, principals={"intern": {"scopes": ["*:read"]}}) as host:
        assert await found(host, "zebra", principal="intern") == ["u__say"]


async def test_an_edit_applies_at_once_and_a_faulty_one_keeps_the_last(space, examples, caplog):
    examples.write_text(GOOD)
    async with space.open() as host:
        assert await found(host, "zebra") == ["u__say"]
        examples.write_text(GOOD.replace("say", "inspect"))
        assert await found(host, "zebra") == ["u__inspect"]
        examples.write_text(GOOD + "{oops\n")
        assert await found(host, "zebra") == await found(host, "zebra") == ["u__inspect"]
        assert caplog.text.count("q.jsonl, line 2") == 1
        examples.write_text("")
        assert (await host.search("zebra"))["tools"] == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"registry.yaml.*there is no file .*q.jsonl"),
        (GOOD + "{oops\n", "q.jsonl, line 2"),
        (GOOD + '{"query": "emu"}', "q.jsonl, line 2: there is no `relevant`"),
        (GOOD + '{"query": " ", "relevant": []}', "q.jsonl, line 2: there is no query"),
        (GOOD * 10_001, "q.jsonl, line 10001: the limit is 10,000"),
    ],
    ids=["missing", "syntax", "no tools", "no query", "too long"],
)
async def test_a_faulty_file_is_named_with_its_line(space, examples, content, message):
    if content:
        examples.write_text(content)
    async with space.open() as host:
        with pytest.raises(UsageError, match=message):
            await host.search("pay")
        assert (await found(host, "pay"))[0] == "u__pay"


def test_doctor_names_a_label_that_is_no_tool(space, examples):
    examples.write_text(GOOD + GOOD.replace("say", "sayy"))
    space.configure()
    done = space.run("doctor")
    said = " ".join((done.stdout + done.stderr).split())
    assert "line 2: u__sayy is no known tool" in said and "Did you mean `u__say`?" in said
