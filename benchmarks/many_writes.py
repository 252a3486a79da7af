"""The host's work for each write, as the number of writes in one request grows.

    python benchmarks/many_writes.py [CASE ...] [--sizes 100 1000] [--kinds identical] [--count]

It prints CPU milliseconds for each write. With --count it prints the Python calls and the steps of
SQLite's virtual machine for each write, which do not depend on the machine. A size over a case's
limit is left out.
"""

import argparse
import asyncio
import itertools
import json
import logging
import sqlite3
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from trunkline import Host

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scripted_model import ScriptedModel, calls, plans, says

MAX_IN_A_LIST = 1000
STEPS_PER_TICK = 10
EACH = {"id": "post", "tool": "s__post", "arguments": {"number": "${{ item }}"}}
WORKFLOW = {"inputs": {"numbers": {"type": "array"}}, "steps": [EACH | {"each": "inputs.numbers"}]}


def message(tool, arguments):
    functions = ({"name": tool, "arguments": json.dumps(one)} for one in arguments)
    tool_calls = [{"id": f"c{n}", "function": one} for n, one in enumerate(functions)]
    return {"role": "assistant", "tool_calls": tool_calls}


def program(numbers):
    return {"code": f"for n in {numbers}:\n    await call('s__post', {{'number': n}})\n'Posted'"}


async def route(host, _model, numbers, key):
    results = await host.route(message("s__post", ({"number": n} for n in numbers)), key=key)
    assert all(one["content"].startswith("Posted") for one in results), results[-1]


async def route_twice(host, model, numbers, key):
    await route(host, model, numbers, key)
    await route(host, model, numbers, key)


async def route_unknown(host, _model, numbers, key):
    """No write gets an answer. Then the message is sent again."""
    for _ in range(2):
        results = await host.route(message("s__lose", ({"number": n} for n in numbers)), key=key)
        assert all("OUTCOME_UNKNOWN" in one["content"] for one in results), results[-1]


async def route_workflows(host, _model, numbers, key):
    results = await host.route(
        message("skills__post", ({"numbers": [n]} for n in numbers)), key=key
    )
    assert all("Posted" in one["content"] for one in results), results[-1]


async def one_by_one(host, _model, numbers, key):
    for turn, number in enumerate(numbers):
        result = await host.call("s__post", {"number": number}, key=key and f"{key}{turn}")
        assert not result.error, result.text


async def one_by_one_unknown(host, _model, numbers, key):
    for turn, number in enumerate(numbers):
        result = await host.call("s__lose", {"number": number}, key=key and f"{key}{turn}")
        assert result.error.code == "OUTCOME_UNKNOWN", result.text


async def one_by_one_workflows(host, model, numbers, key):
    for turn, number in enumerate(numbers):
        await workflow(host, model, [number], key and f"{key}{turn}")


async def workflow(host, _model, numbers, key):
    result = await host.call("skills__post", {"numbers": numbers}, key=key)
    assert not result.error, result.text


async def code(host, _model, numbers, key):
    result = await host.call("run_code", program(numbers), key=key)
    assert not result.error, result.text


async def agent_plan(host, model, numbers, _key):
    model.play(planner=[plans(EACH | {"each": numbers})], main=[says("Done.")])
    run = await host.ask("Post them", mode="plan")
    assert run.state == "FINISHED", run.reason


async def agent_code(host, model, numbers, _key):
    model.play(main=[calls(("run_code", program(numbers))), says("Done.")])
    run = await host.ask("Post them", mode="react")
    assert run.state == "FINISHED", run.reason


WITH_LISTS = [route, route_twice, route_unknown, route_workflows, workflow, agent_plan]
CASES = {
    one.__name__: one
    for one in [*WITH_LISTS, code, agent_code, one_by_one, one_by_one_unknown, one_by_one_workflows]
}


class Work:
    """Counts that every thread adds to."""

    def __init__(self):
        self._calls, self._ticks = itertools.count(), itertools.count()

    def start_counting(self):
        def tick():
            next(self._ticks)

        def connect(*given, **options):
            connection = plain_connect(*given, **options)
            connection.set_progress_handler(tick, STEPS_PER_TICK)
            return connection

        def note(frame, event, _):
            if event in ("call", "c_call") and frame.f_code is not tick.__code__:
                next(self._calls)

        plain_connect, sqlite3.connect = sqlite3.connect, connect
        threading.setprofile(note)
        sys.setprofile(note)

    def so_far(self):
        return time.process_time() * 1000, next(self._calls), next(self._ticks) * STEPS_PER_TICK


@contextmanager
def new_registry(model):
    server = {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("many_writes_server.py"))],
        "tools": {"lose": {"idempotency_key": "request_id"}},
        "breaker": {"failures": 10**6},
    }
    settings = {
        "servers": {"s": server},
        "skills": ["skills"],
        "expose": "code",
        "embeddings": "off",
        "models": model.settings(context_window=10**6),
        "limits": {"code_calls": 100_000, "code_seconds": 600, "retries": 0, "tokens": 10**8},
    }
    with tempfile.TemporaryDirectory() as folder:
        (skill := Path(folder, "skills/post")).mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\nname: post\ndescription: Post entries.\n---\n")
        (skill / "workflow.yaml").write_text(json.dumps(WORKFLOW))
        Path(folder, "registry.yaml").write_text(json.dumps(settings))
        yield Path(folder, "registry.yaml")


async def measure(work, model, case, numbers, key):
    with new_registry(model) as registry:
        async with Host.open(registry) as host:
            await case(host, model, [-1], key and "warm")
            await host.calls(limit=1)  # this stores the rows that wait for their batch
            before = work.so_far()
            await case(host, model, numbers, key)
            await host.calls(limit=1)
            return [(b - a) / len(numbers) for a, b in zip(before, work.so_far(), strict=True)]


async def measure_all(work, model, options):
    for name in options.cases or CASES:
        case = CASES[name]
        sizes = [size for size in options.sizes if size <= MAX_IN_A_LIST or case not in WITH_LISTS]
        keys = [None] if case in (agent_plan, agent_code) else [None, "key"]
        for kind, key, size in itertools.product(options.kinds, keys, sizes):
            numbers = [7] * size if kind == "identical" else list(range(size))
            ms, python_calls, sqlite_steps = await measure(work, model, case, numbers, key)
            figures = {"ms": round(ms, 2)}
            if options.count:
                figures = {"python_calls": round(python_calls), "sqlite_steps": round(sqlite_steps)}
            line = {"case": name, "writes": kind, "key": bool(key), "size": size}
            print(json.dumps(line | figures), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--kinds", nargs="+", default=["distinct", "identical"])
    parser.add_argument("--count", action="store_true")
    options, work = parser.parse_args(), Work()
    logging.disable(logging.WARNING)  # each replay has a warning
    with ScriptedModel() as model:
        if options.count:
            work.start_counting()
        asyncio.run(measure_all(work, model, options))


if __name__ == "__main__":
    main()
