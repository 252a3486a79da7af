"""A long-lived host for the fault run, and the handle by which the run kills and restarts it.

The process reads `[number, key, message]` lines, and answers each with `[number, text]`.
"""

import asyncio
import itertools
import json
import os
import signal
import sys
from contextlib import suppress


def sigkill(process):
    """`process.kill()` would poll first, and could take the exit status away from asyncio."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


class HostProcess:
    def __init__(self, registry, log):
        self._registry, self._log = registry, log
        self._process, self._waiting = None, {}
        self._numbers = itertools.count()
        self.ready = asyncio.Event()

    async def keep_running(self):
        while True:
            pipes = {"stdin": -1, "stdout": -1, "stderr": self._log}
            process = await asyncio.create_subprocess_exec(
                sys.executable, __file__, self._registry, **pipes
            )
            try:
                await self._listen(process)
                if (status := await process.wait()) != -signal.SIGKILL:
                    raise RuntimeError(f"a host ended by itself, with status {status}")
            finally:
                sigkill(process)
                await process.wait()
            for answer in self._waiting.values():
                answer.set_result(None)
            self._waiting.clear()

    async def _listen(self, process):
        if await process.stdout.readline():
            self._process = process
            self.ready.set()
        async for line in process.stdout:
            if line.endswith(b"\n"):
                number, text = json.loads(line)
                self._waiting.pop(number).set_result(text)
        self.ready.clear()

    def kill(self):
        """False if it was down already."""
        if was_up := self.ready.is_set():
            self.ready.clear()
            sigkill(self._process)
        return was_up

    async def route(self, message, key):
        """The text that a model would get, or None if the host died first."""
        while not self.ready.is_set():
            await self.ready.wait()
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._process.stdin.write(json.dumps([number, key, message]).encode() + b"\n")
        return await asyncio.shield(answer)


async def serve(registry):
    from trunkline import Host

    async def answer(number, key, message):
        [result] = await host.route(message, key=key)
        print(json.dumps([number, result["content"]]), flush=True)

    lines = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    async with Host.open(registry) as host, asyncio.TaskGroup() as group:
        await host.tools()
        print("ready", flush=True)
        async for line in lines:
            group.create_task(answer(*json.loads(line)))


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
