import pytest

from trunkline import UsageError


def test_one_server_is_started_and_shown_with_its_tools_and_warnings(space):
    broken = {"command": "no-such-program", "tools": {"x": {"cache": 1}}}
    servers = {"up": space.stdio(tools={"sya": {}}), "other": space.stdio(), "broken": broken}
    space.configure(servers, approve=["up__nothing", "other__nothing", "nobody__x"])
    done = space.run("doctor", "up")
    assert len(space.noted("start")) == 1
    assert ["up__wipe", "destructive", "wipe"] in map(str.split, done.stdout.splitlines())
    assert "Did you mean `say`?" in done.stderr and "up__nothing matches no tool" in done.stderr
    assert done.stderr.count("Warning") == 2
    assert space.json("doctor", "up", "--json") == space.json("doctor", "--json", status=1)[:1]
    assert "broken is down" in space.run("doctor", "broken", status=1).stderr
    assert "Did you mean `other`?" in space.run("doctor", "othre", status=2).stderr


def test_a_server_that_is_switched_off_is_no_failure(space):
    space.configure({"off": {"command": "no-such-program", "enabled": False}})
    for words in (["doctor"], ["doctor", "off", "--json"]):
        done = space.run(*words)
        assert "off is switched off" in done.stderr and "names no servers" not in done.stderr
    assert done.stdout == "[]\n"


def test_hundreds_of_tools_that_are_set_aside_take_a_few_lines(space):
    tools = [{"name": f"t{number}", "inputSchema": 1} for number in range(300)]
    space.configure({"u": space.stdio({"tools": tools, "page": 100})})
    said = space.run("doctor", "u").stderr
    assert "300 tools are not offered" in said and "--json" in said and len(said) < 400


def test_a_hook_that_cannot_load_is_a_failure(space):
    (space.folder / "guards.py").write_text("def before_call(call:\n")
    space.configure(hooks=["guards.py"])
    assert "guards.py" in space.run("doctor", "u", "--json", status=1).stderr


async def test_a_program_can_check_one_server(space):
    async with space.open({"a": space.stdio(), "b": space.stdio()}) as host:
        assert [row["name"] for row in await host.servers("b")] == ["b"]
        assert await host.warnings("b") == [] and len(space.noted("start")) == 1
        with pytest.raises(UsageError):
            await host.servers("c")
