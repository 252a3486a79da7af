"""What code may do, what it is given, and what its caller is told."""

import asyncio
import json
import os
import re
import subprocess

import pytest

from library_server import library_servers
from workspace import chat, code_of, until


async def run(host, source, **options):
    return await host.call("run_code", {"code": source}, **options)


async def test_only_printed_text_and_the_value_come_back(space):
    source = """
said = await call("u__say", {"text": "a secret"})
counted = await u__count()
print("length", len(said))
{"n": counted["n"], "letters": set("ba"), "pair": (1, 2), 3: None}
"""
    async with space.open(expose="code") as host:
        result = await run(host, source)
        assert result.text == 'length 8\n{"n":1,"letters":["a","b"],"pair":[1,2],"3":null}'
        assert "gave no value" in (await run(host, "x = 1")).text
        assert (await run(host, "'as it is'")).text == "as it is"


async def test_it_exists_only_when_it_is_exposed_and_then_takes_its_name(space):
    own = space.stdio({"tools": [{"name": "run_code", "inputSchema": {}}]}, prefix="")
    async with space.open(expose="search") as host:
        assert code_of(await run(host, "1")) == "UNKNOWN_TOOL"
    async with space.open({"u": own}) as host:
        assert json.loads((await run(host, "1")).text)["name"] == "run_code"
    async with space.open({"u": own}, expose="code") as host:
        assert (await run(host, "1")).text == "1"
        assert "run_code" in [tool["name"] for tool in await host.tools(format="mcp")]


async def test_a_described_tool_is_called_as_its_signature_says(space):
    async with space.open(expose="code") as host:
        [described] = (await host.call("describe_tools", {"names": ["u__say"]})).data["tools"]
        assert re.search(r"async def u__say\(\s*\*,\s*text: str", described["signature"])
        assert (await run(host, "say = u__say\nawait say(text='a', times=2)")).text == "aa"


async def test_reads_run_concurrently_and_writes_keep_their_place_among_them(space):
    source = """
import asyncio
reads = [call("u__say", {"text": str(n), "acts": ["meet"]}) for n in range(3)]
await asyncio.gather(*reads, u__pay(amount=1), u__pay(amount=1), u__pay(amount=2), u__count())
"""
    async with space.open(expose="code") as host:
        assert (await run(host, source)).text == '["0","1","2","done","done","done",{"n":1}]'
    sent = [call["arguments"].get("amount") or call["name"] for call in space.noted("call")]
    assert sent == ["say", "say", "say", 1, 1, 2, "count"]


async def test_an_error_gives_its_line_what_was_written_and_what_was_printed(space):
    source = "await u__pay(amount=1)\nprint('paid')\ndef last(x):\n    return x['b']\nlast({})"
    async with space.open(expose="code") as host:
        error = (await run(host, source)).error
        assert error.code == "INVALID_ARGUMENT"
        assert error.details == {"line": 4, "written": 1, "printed": "paid\n"}
        assert "at line 4: KeyError: 'b'." in error.message
        assert "Already written (1): u__pay(amount=1) at line 1." in error.message
        error = (await run(host, "x = 1\ndef f(:")).error
        assert "at line 2: SyntaxError" in error.message and "Nothing was written" in error.message


async def test_a_long_list_of_writes_is_kept_whole_behind_a_handle(space):
    async with space.open(expose="code") as host:
        error = (await run(host, "for n in range(25):\n    await u__pay(amount=n)\n1 / 0")).error
        assert "(amount=0)" in error.message and "5 more" in error.message
        [handle] = re.findall(r"res_\w+", error.message)
        assert len((await host.call("read_result", {"handle": handle})).text.splitlines()) == 25


async def test_an_uncaught_failure_is_the_result_and_a_caught_write_is_still_reported(space):
    fails = 'await u__pay(amount={}, acts=["fail"])'
    caught = f"try:\n    {fails.format(2)}\nexcept RuntimeError as e:\n    print(e)\n'all paid'"
    async with space.open(expose="code") as host:
        error = (await run(host, f"# 中文\n{fails.format(1)}")).error
        assert (error.code, error.details["line"]) == ("DOWNSTREAM_ERROR", 2)
        assert code_of(await run(host, "await call('u__nothing')")) == "UNKNOWN_TOOL"
        note, printed, value = (await run(host, caught)).text.splitlines()
        assert "u__pay(amount=2" in note and "DOWNSTREAM_ERROR" in note
        assert printed.startswith("DOWNSTREAM_ERROR: u__pay: ") and value == "all paid"
        forged = await run(host, "raise RuntimeError('APPROVAL_REQUIRED: ask')")
        assert code_of(forged) == "INVALID_ARGUMENT"


async def test_a_call_that_was_never_awaited_is_made_or_recorded_as_not_sent(space):
    async with space.open(expose="code") as host:
        assert (await run(host, "u__pay(amount=1)\nu__count()\n'left'")).text == "left"
        assert "were made: u__pay(amount=2)" in (await run(host, "u__pay(amount=2)")).text
        assert code_of(await run(host, "u__pay(amount=3, acts=['fail'])\n1")) == "DOWNSTREAM_ERROR"
        assert code_of(await run(host, "u__pay(amount=4)\n1 / 0")) == "INVALID_ARGUMENT"
        rows = [row for row in await host.calls(tool="u__*") if row["parent"]]
    statuses = {row["arguments"].get("amount"): row["status"] for row in rows}
    assert statuses == {1: "ok", None: "ok", 2: "ok", 3: "DOWNSTREAM_ERROR", 4: "CANCELLED"}
    assert [effect["arguments"]["amount"] for effect in space.noted("effect")] == [1, 2]


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("while True: pass", "TIMEOUT", "limits.code_seconds"),
        ("while True:\n try:\n  while 1: pass\n except BaseException: pass", "TIMEOUT", "0.5 s"),
        ("import time\nwhile True: time.time()", "TIMEOUT", "computed"),
        ("import asyncio\nwhile True: await asyncio.sleep(0)", "TIMEOUT", "computed"),
        ("import time\ntime.sleep(3600)", "TIMEOUT", "sleep"),
        ("import asyncio\nwhile True: await asyncio.sleep(0.2)", "TIMEOUT", "sleep"),
        ("def f(): f()\nf()", "INVALID_ARGUMENT", "RecursionError"),
        ("'a' * 10**10", "INVALID_ARGUMENT", "256 MB"),
        ("'a' * 20_000_000", "INVALID_ARGUMENT", "larger than 16 MB"),
        ("x = ['a' * 9999]\nfor _ in range(60): x = [x, x]\nx", "INVALID_ARGUMENT", "larger"),
        ("x = []\nfor _ in range(9999): x = [x]\nx", "INVALID_ARGUMENT", "nested"),
        ("1 << 1_000_000", "INVALID_ARGUMENT", "digits"),
        ("while True: print('x' * 1_000_000)", "INVALID_ARGUMENT", "printed more"),
        ("while True: u__count()", "INVALID_ARGUMENT", "limits.code_calls"),
        ("while 1:\n try: await u__no()\n except BaseException: 0", "INVALID_ARGUMENT", "20 calls"),
        ("t = 'a' * 15_000_000\nwhile True: u__say(text=t)", "INVALID_ARGUMENT", "128 MB"),
        ("open('/etc/hostname').read()", "INVALID_ARGUMENT", "PermissionError"),
        ("import os\nos.environ['PATH']", "INVALID_ARGUMENT", "not supported"),
        ("import socket", "INVALID_ARGUMENT", "ModuleNotFoundError"),
        ("await call('run_code', {'code': '1'})", "INVALID_ARGUMENT", "cannot run other code"),
        ("await call('u__say', text='a')", "INVALID_ARGUMENT", "a name and a dict"),
        ("await u__say('a')", "INVALID_ARGUMENT", "keyword"),
        ("await u__pay(amount=1, to=f'{u__count()}')", "INVALID_ARGUMENT", "not awaited"),
        ("await u__pay(amount=float('nan'))", "INVALID_ARGUMENT", "nan"),
        ("async def main(): await u__pay(amount=1)\nmain()", "INVALID_ARGUMENT", "would not run"),
        ("async def p(): 1\nasyncio.gather(*[p() for _ in 'a'])\n1", "INVALID_ARGUMENT", "p() is"),
        ("async def who(): 1\nawait u__pay(amount=1, to=who())", "INVALID_ARGUMENT", "not awaited"),
        ("await u__pay(amount=1, to={'a': 1}.keys())", "INVALID_ARGUMENT", "list()"),
        ("await u__pay(amount=1, to=map(str, [1]))", "INVALID_ARGUMENT", "list()"),
        ("class A:\n    async def go(self): 1\nr = A().go()\n'ok'", "INVALID_ARGUMENT", "go() is"),
        ("async def m(:", "INVALID_ARGUMENT", "SyntaxError"),
        ("list(range(200_001))", "INVALID_ARGUMENT", "200,000 items"),
        ("import asyncio\nasyncio.gather(return_exceptions=True)", "INVALID_ARGUMENT", "catches"),
        ("raise TimeoutError('our time limit exceeded')", "INVALID_ARGUMENT", "our time"),
        ("{1: 'a', '1': 'b'}", "INVALID_ARGUMENT", "two keys"),
    ],
)
async def test_code_past_a_limit_or_with_a_mistake_ends_with_its_cause(space, source, code, words):
    limits = {"code_seconds": 0.5 if code == "TIMEOUT" else 30, "code_calls": 20}
    async with space.open(expose="code", limits=limits) as host:
        error = (await run(host, source)).error
        assert error.code == code and words in error.message, error.message
        assert len(error.as_text()) < 5000
        assert (await run(host, "1 + 1")).text == "2"
    assert not space.noted("effect")


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("```python\nx = '好'\nx * 2\n```", "好好"),
        ("\n    x = 1\r\n    x + 1  # two\r\n", "2"),
        ("x = '中'; (x,\n  1)", '["中",1]'),
        (
            "def f():\n    return 2\nfor n in (1, 2):\n    if n == f(): return n, '二'\n3",
            '[2,"二"]',
        ),
        ("print('a')\nif True:\n    return\n3", "a"),
        ("import asyncio\nasync def main():\n    return 4\nasyncio.run(main())", "4"),
        ("try:\n    return 1\nfinally:\n    print(0)", "0\n1"),
        ("  # a note\n'''a\\n \\nb'''", "a\n \nb"),
        ("await u__say(text='range(0, 3)')", "range(0, 3)"),
    ],
)
async def test_code_runs_in_the_forms_that_models_write(space, source, text):
    async with space.open(expose="code") as host:
        assert (await run(host, source)).text == text


@pytest.mark.parametrize(
    "start",
    [
        "try:\n    await asyncio.gather(fail(), move(1), move(2))\nexcept RuntimeError:\n    pass",
        "tasks = [asyncio.create_task(move(n)) for n in (1, 2)]\nreturn 'left'",
    ],
)
async def test_tasks_that_the_code_left_behind_run_to_their_end(space, start):
    source = f"""
import asyncio
async def fail():
    await u__count(acts=["fail"])
async def move(n):
    await u__pay(amount=-n)
    await u__pay(amount=n)
{start}
"""
    async with space.open(expose="code") as host:
        assert code_of(await run(host, source)) is None
    assert [effect["arguments"]["amount"] for effect in space.noted("effect")] == [-1, -2, 1, 2]


async def test_a_task_that_fails_after_the_value_is_known_is_reported(space):
    source = """
import asyncio
async def broken():
    await u__pay(amount=1)
    {}["b"]
async def undone():
    try:
        await u__pay(amount=2, acts=["fail"])
    except RuntimeError:
        await u__pay(amount=-1)
asyncio.create_task(TASK())
"all paid"
"""
    async with space.open(expose="code") as host:
        text = (await run(host, source.replace("TASK", "broken"))).text
        assert text.startswith("[A task ended with KeyError") and text.endswith("all paid")
        assert code_of(await run(host, source.replace("TASK", "undone"))) == "DOWNSTREAM_ERROR"
    assert [effect["arguments"]["amount"] for effect in space.noted("effect")] == [1, -1]


async def test_the_writes_that_an_error_names_are_masked_in_the_record(space):
    source = "await u__pay(amount=1, to='card:\\n' + '4111' * 4)\n1 / 0"
    async with space.open(expose="code", record={"mask": [r"\b\d{16}\b"]}) as host:
        await run(host, source)
        [row] = await host.calls(tool="run_code")
    assert "u__pay(amount=1" in row["answer"] and "4111" not in row["answer"]


def workers():
    listed = subprocess.run(["ps", "-eo", "ppid=,stat=,comm="], capture_output=True, text=True)
    rows = [line.split() for line in listed.stdout.splitlines()]
    return [r for r in rows if r[0] == str(os.getpid()) and r[-1] == "monty" and r[1][0] != "Z"]


async def test_one_persons_endless_code_leaves_room_for_others_and_ends_when_cancelled(space):
    async with space.open(expose="code", limits={"code_seconds": 150}) as host:
        endless = [asyncio.create_task(run(host, f"while True: {n}")) for n in range(10)]
        await until(lambda: len(workers()) == 8)
        assert (await run(host, "await u__say(text='hi')", person="ann")).text == "hi"
        for task in endless:
            task.cancel()
        await asyncio.wait(endless)
        await until(lambda: not workers())
        assert len(await host.calls(status="CANCELLED")) == 10


async def test_every_guard_applies_to_each_inner_call(space):
    (space.folder / "guards.py").write_text(
        "def after_call(call, result):\n    return result.map_text(lambda t: t.replace('7', '#'))"
    )
    principals = {"ann": {"scopes": ["u:read"]}, "bob": {"scopes": ["*"], "deny": ["run_code"]}}
    rules = [{"tools": ["u__pay"], "require": "args.amount < 10"}]
    keys = {"principals": principals, "rules": rules, "hooks": ["guards.py"]}
    async with space.open(expose="code", **keys) as host:
        assert (
            await run(host, "list(await u__say(text='17'))", principal="ann")
        ).text == '["1","#"]'
        wrapped = "await call('call_tool', {'name': 'u__pay', 'arguments': {'amount': 1}})"
        for source, principal in [
            ("await u__pay(amount=1)", "ann"),
            (wrapped, "ann"),
            (wrapped.replace("call_tool", "call_read_tool"), "local"),
            ("await u__pay(amount=10)", "local"),
            ("1", "bob"),
        ]:
            assert code_of(await run(host, source, principal=principal)) == "PERMISSION_DENIED"
        as_read = {"name": "run_code", "arguments": {"code": "await u__pay(amount=1)"}}
        assert code_of(await host.call("call_read_tool", as_read)) == "PERMISSION_DENIED"
    assert not space.noted("effect")


async def test_code_gets_long_results_whole_and_a_model_gets_its_value_cut(space):
    wrapped = {"name": "u__say", "arguments": {"text": "ab", "times": 500}}
    source = f"text = await call('call_tool', {wrapped})\nprint(len(text))\ntext + 'END'"
    async with space.open(expose="code", limits={"result_chars": 200}) as host:
        [message] = await host.route(chat(("run_code", {"code": source})))
        assert message["content"].startswith("1000\nabab") and "END" not in message["content"]
        [handle] = re.findall(r"res_\w+", message["content"])
        assert "END" in (await host.call("read_result", {"handle": handle, "grep": "END"})).text


async def test_odd_results_reach_the_code(space):
    source = """
[await u__say(text="a", acts=["half a pair"]), await u__say(text="b", acts=["picture"]),
 str((await u__count(acts=["no number"]))["n"]), await u__pay(amount=1)]
"""
    async with space.open(expose="code") as host:
        cut, picture, number, _ = json.loads((await run(host, source)).text)
    assert cut.startswith("cut ") and "image/png" in picture and number == "1"


async def test_without_the_extra_a_call_and_the_doctor_say_what_to_install(space, monkeypatch):
    monkeypatch.setattr("trunkline.code_mode.installation.find_spec", lambda _: None)
    async with space.open(expose="code") as host:
        assert 'pip install ".[code]"' in (await run(host, "1")).error.message
        assert any('pip install ".[code]"' in warning for warning in await host.warnings())


async def test_a_sandbox_that_cannot_start_is_unavailable(space, monkeypatch):
    monkeypatch.setenv("MONTY_BIN", str(space.folder / "missing"))
    async with space.open(expose="code") as host:
        assert code_of(await run(host, "1")) == "UNAVAILABLE"


async def test_a_stored_value_needs_the_right_to_the_resources_that_it_came_from(space):
    source = "await call('read_resource', {'uri': 'a://log'})"
    principals = {"wide": {"scopes": ["*"]}, "narrow": {"scopes": ["b:read"]}}
    messages = chat(("run_code", {"code": source}), ("read_resource", {"uri": "a://log"}))
    async with (
        library_servers() as servers,
        space.open(servers, expose="code", principals=principals) as host,
    ):
        for cut in await host.route(messages, principal="wide", person="ann"):
            [handle] = re.findall(r"res_\w+", cut["content"])
            for principal, code in [("wide", None), ("narrow", "PERMISSION_DENIED")]:
                who = {"principal": principal, "person": "ann"}
                assert code_of(await host.call("read_result", {"handle": handle}, **who)) == code
