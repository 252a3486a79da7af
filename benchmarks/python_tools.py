"""The time of a guarded call of a Python function, through `Host.call`.

    python benchmarks/python_tools.py [--calls 20000]

Each call is made by a principal with scopes and a deny list, has its arguments checked, meets a
CEL rule, and is stored in the record on SQLite. Calls run one after another. The mean includes
storing the record, which happens in batches.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import trunkline


@trunkline.tool(effect="read")
def read_sync(number: int) -> dict[str, object]:
    return {"number": number, "state": "packed"}


@trunkline.tool(effect="read")
async def read_async(number: int) -> dict[str, object]:
    return {"number": number, "state": "packed"}


@trunkline.tool(effect="write")
def write_sync(number: int) -> str:
    return "done"


class AsyncHooks:
    async def before_call(self, call: trunkline.HookCall) -> None:
        pass

    async def after_call(self, call: trunkline.HookCall, result: trunkline.Result) -> None:
        pass


class SyncHooks:
    def before_call(self, call: trunkline.HookCall) -> None:
        pass

    def after_call(self, call: trunkline.HookCall, result: trunkline.Result) -> None:
        pass


async def measure(label: str, tool: str, calls: int, hooks: list[object]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        registry = {
            "store": Path(folder) / "host.db",
            "principals": {"clerk": {"scopes": ["shop:*"], "deny": ["shop__delete_*"]}},
            "rules": [{"tools": "shop__*", "require": "args.number >= 0"}],
        }
        functions = {"shop": [read_sync, read_async, write_sync]}
        async with trunkline.Host.open(registry, tools=functions, hooks=hooks) as host:

            async def time_calls(numbers: range) -> list[float]:
                times: list[float] = []
                for number in numbers:
                    start = time.perf_counter()
                    result = await host.call(tool, {"number": number}, principal="clerk")
                    times.append((time.perf_counter() - start) * 1000)
                    assert result.error is None, result.text
                await host.calls(limit=1)  # waits until the last batch is stored
                return times

            await time_calls(range(200))
            start = time.perf_counter()
            times = await time_calls(range(200, 200 + calls))
            mean = (time.perf_counter() - start) * 1000 / calls
            recorded = len(await host.calls(limit=calls + 1000)) - 200
    p95 = statistics.quantiles(times, n=20)[-1]
    print(
        f"{label:34} median {statistics.median(times):.3f} ms  mean {mean:.3f} ms  "
        f"p95 {p95:.3f} ms  on record {recorded}/{calls}"
    )


async def main(calls: int) -> None:
    await measure("read, sync", "shop__read_sync", calls, [])
    await measure("read, async", "shop__read_async", calls, [])
    await measure("read, async, two async hooks", "shop__read_async", calls, [AsyncHooks()])
    await measure("read, sync, two sync hooks", "shop__read_sync", calls, [SyncHooks()])
    await measure("write, sync", "shop__write_sync", calls // 10, [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20_000)
    asyncio.run(main(parser.parse_args().calls))
