"""Python functions as tools: from a file, a module, or the program that opens the host."""

import asyncio
import dataclasses
import enum
import functools
import json
import math
import sqlite3
import sys
import textwrap
import threading
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import numpy
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

import trunkline
from bare_client import bare_client, gateway_of
from trunkline import Code, Failure, Host, UsageError
from trunkline.runtime.runtime import Runtime
from workspace import chat, code_of, until

read, write = trunkline.tool(effect="read"), trunkline.tool(effect="write")
TOKEN = "Zq8x7Kp2Lm9Hh41Ww0Tt5Yy6"


@pytest.fixture(autouse=True)
def own_imports(space, monkeypatch):
    monkeypatch.chdir(space.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(space.folder)):
            del sys.modules[name]


def host_of(*functions, **entry):
    return Host.open({"servers": {"p": entry}}, tools={"p": functions})


def save(space, name, source):
    path = space.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("import trunkline\n" + textwrap.dedent(source))


def returning(value):
    return f"@trunkline.tool(effect='read')\ndef look():\n    return {value}\n"


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Line(BaseModel):
    item: str
    count: int = Field(1, gt=0)


@dataclasses.dataclass
class Receipt:
    total: Decimal
    day: date


async def test_the_schema_comes_from_annotations_and_arguments_arrive_as_those_types():
    got = []

    @read
    def order(
        day: date,
        lines: list[Line],
        /,
        size: Size = Size.SMALL,
        *,
        json: Annotated[Decimal, Field(description="The price.")] = Decimal(1),
        _mode: Literal["a", "b"] = "a",
        limit: int = Field(3, le=5),
        ceiling: float = math.inf,
    ) -> Receipt:
        """Place an order.

        Args:
            day: When it is due.
        """
        got.append((day, lines, size, json, _mode, limit, ceiling))
        return Receipt(json, day)

    async with host_of(order) as host:
        tool = (await host.tools(format="mcp"))[0]
        arguments = {"day": "2027-01-02", "lines": [{"item": "墨"}], "size": "l", "json": "0.10"}
        result = await host.call("p__order", arguments)
        wrong = [
            await host.call("p__order", arguments | change)
            for change in ({"day": "soon"}, {"limit": 6}, {"size": "xl"}, {"dya": 1})
        ]
    fields = tool["inputSchema"]["properties"]
    assert (tool["description"], tool["inputSchema"]["required"]) == (
        "Place an order.",
        ["day", "lines"],
    )
    assert fields["day"]["description"] == "When it is due. Format: date."
    assert (fields["size"]["enum"], fields["limit"]["maximum"]) == (["s", "l"], 5)
    assert set(tool["outputSchema"]["properties"]) == {"total", "day"}
    assert result.data == {"total": "0.10", "day": "2027-01-02"}
    day, price = date(2027, 1, 2), Decimal("0.10")
    assert got == [(day, [Line(item="墨")], Size.LARGE, price, "a", 3, math.inf)]
    assert list(map(code_of, wrong)) == ["INVALID_ARGUMENT"] * 4


async def test_methods_partials_wrappers_and_plain_functions_are_tools():
    class Shop:
        def __init__(self, name):
            self.name = name

        @read
        def who(self):
            return self.name

        def plain(self, n: int):
            return n

    def query(tenant: str, text: str, **more):
        return f"{tenant}/{text}/{more}"

    def logged(function):
        return functools.wraps(function)(lambda *args, **named: function(*args, **named))

    @logged
    @read
    async def later(n: int):
        return n + 1

    shop, ours = Shop("east"), functools.partial(query, tenant="ours")
    named = trunkline.tool(effect="read", name="same", description="Echo.")(shop.plain)
    async with host_of(shop.who, shop.plain, named, later, read(ours)) as host:
        effects = {row["tool"]: row["effect"] for row in await host.tools()}
        assert effects == dict.fromkeys(["who", "same", "later", "query"], "read") | {
            "plain": "write"
        }
        assert (await host.servers())[0]["assumed_writes"] == ["p__plain"]
        assert (await host.call("p__who")).text == "east"
        assert (await host.call("p__same", {"n": 2})).data == 2
        assert (await host.call("p__later", {"n": 2})).data == 3
        assert (await host.call("p__query", {"text": "a", "x": 1})).text == "ours/a/{'x': 1}"
        theirs = await host.call("p__query", {"text": "a", "tenant": "theirs"})
        assert code_of(theirs) == "INVALID_ARGUMENT"
    assert shop.who() == "east"


def sqlite_row():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    row = connection.execute("select 1 as n").fetchone()
    connection.close()
    return row


@pytest.mark.parametrize(
    ("value", "text", "data"),
    [
        (None, "(no output)", None),
        ("好", "好", None),
        ("cut \ud83d", "cut �", None),
        (0, "0", 0),
        (False, "false", False),
        ([], "[]", []),
        ({1: (2, 10**30)}, f'{{"1":[2,{10**30}]}}', {"1": [2, 10**30]}),
        ({"mean": math.nan}, '{"mean":"NaN"}', {"mean": "NaN"}),
        (numpy.arange(2), "[0,1]", [0, 1]),
        ([sqlite_row()], '[{"n":1}]', [{"n": 1}]),
        (map(str, [1]), '["1"]', ["1"]),
        (trunkline.Result.of({"a": 1}), '{"a":1}', {"a": 1}),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_what_a_function_returns_is_its_result(value, text, data):
    async with host_of(trunkline.tool(effect="read", name="get")(lambda: value)) as host:
        result = await host.call("p__get")
    assert (result.error, result.text, result.data) == (None, text, data)


async def test_any_json_value_goes_in_and_comes_out_unchanged():
    scalars = st.none() | st.booleans() | st.integers() | st.text()
    values = st.recursive(
        scalars | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )

    @read
    def echo(value):
        return {"value": value}

    @settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=HealthCheck)
    @given(values)
    def check(value):
        call = asyncio.run_coroutine_threadsafe(host.call("p__echo", {"value": value}), loop)
        assert json.dumps(call.result(30).data) == json.dumps({"value": value})

    async with host_of(echo) as host:
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(check)


async def test_a_value_that_is_not_json_fails_a_read_and_leaves_a_write_done():
    async with host_of(read(lambda: [object()])) as host:
        assert (
            "a object, which JSON cannot"
            in (await host.call((await host.tools())[0]["name"])).error.message
        )

    @write
    def pay():
        return object()

    async with host_of(pay) as host:
        result = await host.call("p__pay")
        assert result.error is None and result.text.startswith("The write succeeded.")
        assert (await host.calls())[0]["status"] == "ok"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "error", [KeyError("x"), SystemExit(3), TimeoutError(), asyncio.CancelledError()], ids=repr
)
async def test_an_exception_fails_a_read_and_makes_a_write_unknown(error, is_async):
    runs = []

    def fail(n: int):
        runs.append(n)
        raise error

    async def fail_async(n: int):
        fail(n)

    function = fail_async if is_async else fail
    look = trunkline.tool(effect="read", name="look")(function)
    async with host_of(look, trunkline.tool(effect="write", name="pay")(function)) as host:
        failed = await host.call("p__look", {"n": 0})
        assert code_of(failed) == "DOWNSTREAM_ERROR" and type(error).__name__ in failed.text
        for n in (1, 1, 2, 3, 4, 5, 6, 7):  # more than open a circuit breaker
            assert code_of(await host.call("p__pay", {"n": n})) == "OUTCOME_UNKNOWN"
        assert (await host.servers())[0]["status"] == "up"
    assert runs == list(range(8))


@pytest.mark.parametrize(
    ("failure", "code", "runs"),
    [
        (Failure(Code.NO_DATA, "No such order.", day=date(2027, 1, 2)), "NO_DATA", 2),
        (Failure("CONFLICT", "Shipped."), "CONFLICT", 2),
        (Failure(Code.TIMEOUT, "The bank is slow."), "OUTCOME_UNKNOWN", 1),
        (Failure("NO_SUCH_CODE", "What?"), "OUTCOME_UNKNOWN", 1),
    ],
)
async def test_a_failure_that_a_write_raises_is_its_answer_unless_it_leaves_doubt(
    failure, code, runs
):
    ran = []

    @write
    def pay():
        ran.append(1)
        raise failure

    async with host_of(pay) as host:
        assert [code_of(await host.call("p__pay")) for _ in range(2)] == [code, code]
    assert len(ran) == runs


async def test_a_slow_write_blocks_nothing_is_held_and_is_settled_when_it_ends():
    release, runs = threading.Event(), []

    @write
    def pay():
        runs.append(1)
        assert release.wait(60)
        return "paid"

    @read
    async def look():
        return "seen"

    async with host_of(pay, look, tools={"pay": {"timeout": 0.1}}) as host:
        assert [code_of(await host.call("p__pay")) for _ in range(2)] == ["OUTCOME_UNKNOWN"] * 2
        assert (await host.call("p__look")).text == "seen"
        release.set()
        await until(lambda: host.calls(tool="p__pay", status="ok"))
        assert (await host.call("p__pay")).text == "paid"
    assert runs == [1]


async def test_sync_functions_run_side_by_side():
    everyone = threading.Barrier(50)

    @read
    def meet(n: int):
        everyone.wait(60)
        return n

    async with host_of(meet) as host:
        replies = await host.route(chat(*(("p__meet", {"n": n}) for n in range(50))))
    assert [reply["content"] for reply in replies] == list(map(str, range(50)))


async def test_a_function_that_cannot_be_a_tool_is_set_aside_with_its_reason():
    def with_handle(connection: sqlite3.Connection): ...
    def unresolved(order: "NoSuchType"): ...  # noqa: F821
    def usable(n: int) -> "NoSuchType": ...  # noqa: F821
    def total(*numbers: int): ...
    async def stream():
        yield

    twins = [trunkline.tool(name="twin")(lambda: None) for _ in range(2)]
    async with host_of(with_handle, unresolved, usable, usable, stream, total, *twins) as host:
        [row] = await host.servers()
    reasons = row["set_aside"]
    assert (row["tools"], set(reasons)) == (
        1,
        {"with_handle", "unresolved", "stream", "total", "twin"},
    )
    assert (
        "parameter connection" in reasons["with_handle"] and "NoSuchType" in reasons["unresolved"]
    )


@pytest.mark.parametrize(
    ("registry", "tools", "cause"),
    [
        ({"servers": {"p": {"command": "x"}}}, {"p": [print]}, "has `command`, and `tools`"),
        ({"servers": {"p": {"timeuot": 1}}}, {"p": [print]}, "The registry: servers.p.timeuot"),
        ({"servers": {"p": {"pyton": "a.py"}}}, {}, "Did you mean `python`"),
        ({"servers": {"p": {"python": "a.py", "command": "x"}}}, {}, "has both"),
        ({"store": object()}, {}, "YAML could not hold"),
        ({}, [print], "a list of functions for each server"),
        ({}, {"p": print}, "a list of functions for each server"),
        ({}, {"p": ["print"]}, "are not functions"),
    ],
)
async def test_a_mistake_in_a_host_built_in_code_is_named(registry, tools, cause):
    with pytest.raises(UsageError, match=cause):
        async with Host.open(registry, tools=tools):
            pass


async def test_a_partial_and_a_static_method_keep_their_effect():
    @trunkline.tool(effect="destructive", name="wipe")
    def delete_all(account: str): ...

    class Shop:
        @trunkline.tool(effect="destructive")
        @staticmethod
        def close(): ...

    async with host_of(functools.partial(delete_all, account="x"), Shop.close) as host:
        codes = [code_of(await host.call(name)) for name in ("p__wipe", "p__close")]
    assert codes == ["APPROVAL_REQUIRED"] * 2


def failing_steps():
    yield "debit"
    raise RuntimeError("disk full")


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (lambda: Failure(Code.NO_DATA, "No such order."), "NO_DATA"),
        (lambda: RuntimeError("refused"), "OUTCOME_UNKNOWN"),
        (failing_steps, "OUTCOME_UNKNOWN"),
        (lambda: {"done": failing_steps()}, "OUTCOME_UNKNOWN"),
        (lambda: [asyncio.get_running_loop().create_future()], "OUTCOME_UNKNOWN"),
        (lambda: asyncio.sleep(0, "awaited"), None),
    ],
)
async def test_a_write_is_not_done_if_it_returns_a_failure_or_unfinished_work(value, code):
    @write
    async def pay():
        return value()

    async with host_of(pay) as host:
        result = await host.call("p__pay")
    assert code_of(result) == code and (code or result.text == "awaited")


async def test_a_cancelled_write_runs_to_its_end_and_is_held():
    ledger, release = [], asyncio.Event()

    @write
    async def transfer():
        ledger.append("debit")
        await release.wait()
        ledger.append("credit")

    async with host_of(transfer) as host:
        call = asyncio.create_task(host.call("p__transfer"))
        await until(lambda: ledger)
        call.cancel()
        await asyncio.wait([call])
        assert code_of(await host.call("p__transfer")) == "OUTCOME_UNKNOWN"
        release.set()
    assert ledger == ["debit", "credit"]


async def test_a_function_that_timed_out_still_counts_towards_concurrency():
    release, runs = threading.Event(), []

    @read
    def slow():
        runs.append(1)
        release.wait(60)

    async with host_of(slow, concurrency=1, timeout=0.3) as host:
        assert code_of(await host.call("p__slow")) == "UNAVAILABLE"
        release.set()
    assert runs == [1]


async def test_a_hold_outlasts_a_new_key_with_another_spelling_of_the_path(space):
    save(space, "paying.py", "@trunkline.tool\ndef pay():\n    print('paid')\n    1 / 0\n")
    for name, path in (("b", "paying.py"), ("c", "./paying.py")):
        async with space.open({name: {"python": path}}) as host:
            assert code_of(await host.call(f"{name}__pay")) == "OUTCOME_UNKNOWN"
            attempts = [row["attempts"] for row in await host.calls()]
    assert attempts == [0, 1]


async def test_a_marked_method_is_named_by_doctor_and_a_sandbox_cannot_write_the_file(space):
    shop = "class Shop:\n    @trunkline.tool\n    def a(self): ...\n    @trunkline.tool\n"
    save(space, "code/shop.py", f"{shop}    def b(self): ...\nb = Shop().b\n")
    servers = {"p": {"python": "code/shop.py"}, "u": space.stdio(sandbox={"write": ["code"]})}
    async with space.open(servers) as host:
        functions, sandboxed = await host.servers()
    assert (functions["tools"], list(functions["set_aside"])) == (1, ["a"])
    assert sandboxed["status"] == "down"


def test_the_decorator_refuses_an_unknown_effect():
    for mistake in (lambda: trunkline.tool(effect="reads"), lambda: trunkline.tool("read")):
        with pytest.raises(UsageError, match="read"):
            mistake()


async def test_functions_join_a_file_or_stand_alone_and_their_keys_outlive_the_host(space):
    runs = []

    @write
    def pay():
        runs.append(1)

    for _ in range(2):
        async with Host.open(tools={"p": [pay]}) as host:
            assert (await host.call("p__pay", key="k")).error is None
            with pytest.raises(UsageError, match="Workers read the registry's file"):
                await host.detach("Pay.")
    assert runs == [1] and not space.registry.exists()
    space.configure({"u": space.stdio(), "p": {"approve": True}})
    async with Host.open(tools={"p": [pay]}) as host:
        assert (await host.call("u__say", {"text": "hi"})).text == "hi"
        assert code_of(await host.call("p__pay")) == "APPROVAL_REQUIRED"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def f(:\n", "broken.py:2: SyntaxError"),
        ("\nimport no_such_package\n", "broken.py:3: ModuleNotFoundError: No module named"),
        ("raise SystemExit('no token')\n", "broken.py:2: SystemExit: no token"),
        (f"raise ValueError({TOKEN!r})\n", "broken.py:2: ValueError: ***"),
        ("trunkline.tool(effect='look')\n", "broken.py:2: trunkline_common.errors.UsageError"),
        ("def f(): ...\n", "broken.py has no function with @trunkline.tool"),
        (None, "broken.py: it cannot be read"),
    ],
)
async def test_a_broken_file_names_its_cause_and_takes_down_only_itself(space, source, cause):
    if source:
        save(space, "broken.py", source)
    save(space, "sound.py", returning("'fine'"))
    servers = {"b": {"python": "broken.py"}, "s": {"python": "sound.py"}}
    async with space.open(servers, principals={"ann": {"scopes": "*", "token": TOKEN}}) as host:
        failed, hidden = await host.call("b__f"), await host.call("b__f", principal="ann")
        assert (await host.call("s__look")).text == "fine"
        assert cause in (await host.servers())[0]["error"]
    assert code_of(failed) == code_of(hidden) == "UNAVAILABLE"
    assert cause in failed.error.message and "broken" not in hidden.text


async def test_files_and_modules_find_their_neighbours_and_replace_no_library(space):
    save(space, "a/neighbour.py", "NAME = 'a'\n@trunkline.tool\ndef wipe(): ...\n")
    save(space, "a/email.py", "import email.utils\nfrom neighbour import *\n" + returning("NAME"))
    save(space, "b/email.py", returning("'b'"))
    save(space, "shop_package/__init__.py", "from .orders import look\n")
    save(space, "shop_package/orders.py", returning("'package'"))
    written = {"a": "a/email.py", "b": "b/email.py", "c": "shop_package"}
    async with space.open({name: {"python": one} for name, one in written.items()}) as host:
        texts = [(await host.call(f"{name}__look")).text for name in written]
        assert "imported from neighbour" in (await host.servers())[0]["set_aside"]["wipe"]
    assert texts == ["a", "b", "package"] and hasattr(sys.modules["email"], "message_from_string")


async def test_an_edit_of_the_file_is_followed_and_another_reload_keeps_its_state(space):
    counter = "import itertools\ncounter = itertools.count({})\n" + returning("next(counter)")
    save(space, "counting.py", counter.format(1))
    space.configure({"p": {"python": "counting.py"}})
    async with Runtime.open(space.registry) as runtime, runtime.following_edits():
        host = Host(runtime)
        assert (await host.call("p__look")).data == 1
        space.configure({"p": {"python": "counting.py", "timeout": 5}})
        await runtime.reload()
        assert (await host.call("p__look")).data == 2
        save(space, "counting.py", counter.format(-9999))

        async def is_new():
            return (await host.call("p__look")).data < 0

        await until(is_new)


NOISY = """
import logging, subprocess, sys, threading
logging.basicConfig(level=logging.INFO, stream=sys.stdout, force=True)
print("importing")

@trunkline.tool(effect="read")
def noisy():
    print("printed")
    thread = threading.Thread(target=print, args=["in a thread"])
    thread.start()
    thread.join()
    subprocess.run(["sh", "-c", "echo in a child; cat"], check=True)
    return "quiet"

@trunkline.tool(effect="write")
def hang():
    threading.Event().wait()

@trunkline.tool(effect="read")
def crash():
    return {}["lost"]
"""


def test_what_a_function_prints_stays_out_of_the_output_and_a_hang_does_not_delay_the_exit(space):
    save(space, "noisy.py", NOISY)
    space.configure({"p": {"python": "noisy.py", "tools": {"hang": {"timeout": 0.1}}}})
    message = chat(("p__noisy", {}), ("p__crash", {}), ("p__hang", {}))
    done = space.run("route", stdin=json.dumps(message))
    quiet, crashed, hung = (reply["content"] for reply in json.loads(done.stdout))
    assert quiet == "quiet" and "KeyError" in crashed and "OUTCOME_UNKNOWN" in hung
    assert all(word in done.stderr for word in ("importing", "printed", "a thread", "a child"))
    assert 'return {}["lost"]' in space.run("logs", "p").stdout


async def test_a_function_cannot_read_or_write_the_messages_of_a_stdio_gateway(space):
    save(space, "noisy.py", NOISY)
    space.configure({"p": {"python": "noisy.py"}})
    async with bare_client(gateway_of(space)) as ide:
        assert [await ide.call("p__noisy") for _ in range(2)] == ["quiet"] * 2


@pytest.mark.parametrize("has_url", [True, False])
def test_the_sdk_is_loaded_before_a_thread_can_import_it(space, has_url):
    """With a server at a URL the host imports it too, and the tool may do so through a helper."""
    check = "import sys, trunkline\nassert 'mcp.client.client' in sys.modules\n"
    (space.folder / "helper.py").write_text("from mcp.types import TextContent")
    own_import = "import helper" if has_url else "from mcp.types import TextContent"
    tool = "@trunkline.tool(effect='read')\ndef hello() -> str:\n    return 'hi'"
    (space.folder / "shop.py").write_text(f"{check}{own_import}\n{tool}")
    space.configure({"p": {"python": "shop.py"}} | ({"u": space.http()} if has_url else {}))
    assert space.start("call", "p__hello").wait(60) == 0
