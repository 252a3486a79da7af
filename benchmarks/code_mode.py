"""Compare `run_code` with single calls: the bytes before a model, and the time that it adds.

    python benchmarks/code_mode.py TICKETS.csv

The file is a tracker's export, such as the Hadoop tickets of the GitBugs data set. The task is:
of the 50 newest resolved tickets, which have a stack trace or a log in their text or comments?
No model runs. Each way makes the calls that a model would need, and the bytes of all that it would
write and read are counted once, with the definitions of the tools that it is shown.
"""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trunkline import Host

TICKETS, ROUNDS = 50, 300
SEARCH = {"stage": "resolved", "limit": TICKETS}
TRACE = r"Exception|ERROR|\bat org\."
CODE = f"""
import asyncio, json, re
found = await tickets__search_tickets(stage="resolved", limit={TICKETS})
tickets = await asyncio.gather(*[tickets__get_ticket(key=t["key"]) for t in found["tickets"]])
[t["key"] for t in tickets if re.search(r"{TRACE}", json.dumps(t))]
"""


class Conversation:
    """It counts the bytes of a model's calls and of their results."""

    def __init__(self, host, tools):
        self._host, self.bytes = host, size_of(tools)

    async def turn(self, *calls):
        functions = [{"name": name, "arguments": json.dumps(given)} for name, given in calls]
        tool_calls = [{"id": f"c{n}", "function": one} for n, one in enumerate(functions)]
        message = {"role": "assistant", "tool_calls": tool_calls}
        results = await self._host.route(message)
        self.bytes += size_of(message) + size_of(results)
        return [result["content"] for result in results]

    async def read_whole(self, *calls):
        """Where a long result is cut, the model reads on."""
        texts = []
        for text in await self.turn(*calls):
            if cut := re.search(r'\n\[Cut after .*handle="(\w+)".*\]$', text):
                text, more = text[: cut.start()], True
                while more:
                    wanted = {"handle": cut[1], "offset": len(text)}
                    [page] = await self.turn(("read_result", wanted))
                    page, more = re.subn(r"\n\[Goes on at .*\]$", "", page)
                    text += page
            texts.append(text)
        return texts


def size_of(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def open_host(folder, expose):
    command = str(Path(sys.executable).with_name("trunkline-tickets"))
    server = {"command": command, "args": ["serve", "--db", str(folder / "tickets.db")]}
    settings = {"servers": {"tickets": server}, "expose": expose, "embeddings": "off"}
    (folder / "registry.yaml").write_text(json.dumps(settings))
    return Host.open(folder / "registry.yaml")


async def begin(host):
    """Both ways first find and describe the two tools."""
    talk = Conversation(host, await host.tools(format="openai"))
    await talk.turn(("search_tools", {"query": "list resolved tickets, and read each"}))
    names = ["tickets__search_tickets", "tickets__get_ticket"]
    await talk.turn(("describe_tools", {"names": names}))
    return talk


async def with_single_calls(host):
    def read(tool, arguments):
        return "call_read_tool", {"name": f"tickets__{tool}", "arguments": arguments}

    talk = await begin(host)
    [found] = await talk.read_whole(read("search_tickets", SEARCH))
    keys = [ticket["key"] for ticket in json.loads(found)["tickets"]]
    assert len(keys) == TICKETS
    tickets = await talk.read_whole(*(read("get_ticket", {"key": key}) for key in keys))
    tickets = map(json.loads, tickets)
    return talk.bytes, [one["key"] for one in tickets if re.search(TRACE, json.dumps(one))]


async def with_code(host):
    talk = await begin(host)
    before = talk.bytes
    [answer] = await talk.turn(("run_code", {"code": CODE}))
    return talk.bytes, talk.bytes - before, json.loads(answer)


async def added_ms(host, tool, make_arguments):
    """The median and 95th percentile of what a call takes more when code makes it."""
    added = []
    for number in range(ROUNDS + 10):
        source = f"await call({tool!r}, {make_arguments(f'code {number}')})"
        direct = await milliseconds(host.call(tool, make_arguments(f"direct {number}")))
        added.append(await milliseconds(host.call("run_code", {"code": source})) - direct)
    return statistics.median(added[10:]), statistics.quantiles(added[10:], n=20)[-1]


async def milliseconds(call):
    started = time.perf_counter()
    result = await call
    assert result.error is None, result.text
    return (time.perf_counter() - started) * 1000


async def measure(folder):
    async with open_host(folder, "search") as host:
        single_bytes, expected = await with_single_calls(host)
    async with open_host(folder, "code") as host:
        await host.calls(limit=1)
        print(
            f"the first run_code: {await milliseconds(host.call('run_code', {'code': '1'})):.0f} ms"
        )
        code_bytes, own_bytes, keys = await with_code(host)
        assert keys == expected and keys
        print(f"tickets with a trace: {len(keys)} of {TICKETS}, the same in both ways")
        print(f"single calls: {single_bytes:,} bytes")
        print(f"code: {code_bytes:,} bytes, of which the call and its result are {own_bytes:,}")
        print(f"code against single calls: {code_bytes / single_bytes:.3f}")
        cases = {
            "a read": ("tickets__get_ticket", lambda _: {"key": keys[0]}),
            "a write": ("tickets__create_ticket", lambda t: {"project": "HADOOP", "title": t}),
        }
        for name, case in cases.items():
            median, p95 = await added_ms(host, *case)
            print(f"run_code adds to {name}: {median:.1f} ms, and {p95:.1f} ms at p95")
        await measure_beside_endless_code(host, keys[0])


async def measure_beside_endless_code(host, key):
    async def median_read():
        calls = (host.call("tickets__get_ticket", {"key": key}) for _ in range(ROUNDS))
        return statistics.median([await milliseconds(call) for call in calls])

    print(f"a read: {await median_read():.1f} ms")
    for name, source in {"compute": "pass", "ask the time": "time.time()"}.items():
        code = {"code": f"import time\nwhile True: {source}"}
        endless = [asyncio.create_task(host.call("run_code", code)) for _ in range(8)]
        await asyncio.sleep(1)
        print(f"a read beside 8 endless programs that {name}: {await median_read():.1f} ms")
        for task in endless:
            task.cancel()
        await asyncio.wait(endless)


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        command = [Path(sys.executable).with_name("trunkline-tickets"), "import", sys.argv[1]]
        options = ["--db", Path(name, "tickets.db"), "--project", "HADOOP"]
        subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
        asyncio.run(measure(Path(name)))


if __name__ == "__main__":
    main()
