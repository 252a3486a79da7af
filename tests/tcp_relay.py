"""A relay on loopback in front of a database, with which a test makes an outage."""

import asyncio
from contextlib import asynccontextmanager
from urllib.parse import urlsplit


class Relay:
    def __init__(self, target):
        self.url = None
        self._target, self._writers = target, []
        self._refuses, self._flows = False, asyncio.Event()
        self._flows.set()

    def stop(self, *, hang):
        if hang:
            self._flows.clear()
        else:
            self._refuses = True
            self.drop_connections()

    def resume(self):
        self._refuses = False
        self._flows.set()

    def drop_connections(self):
        for writer in self._writers:
            writer.close()

    async def serve(self, reader, writer):
        if self._refuses:
            writer.close()
            return
        target = self._target
        target_reader, target_writer = await asyncio.open_connection(target.hostname, target.port)
        self._writers += [writer, target_writer]
        both = self._copy(reader, target_writer), self._copy(target_reader, writer)
        await asyncio.gather(*both, return_exceptions=True)

    async def _copy(self, reader, writer):
        while data := await reader.read(1 << 16):
            await self._flows.wait()
            writer.write(data)
        writer.close()


@asynccontextmanager
async def relay_to(url):
    relay = Relay(target := urlsplit(url))
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        relay.url = url.replace(f"{target.hostname}:{target.port}", f"127.0.0.1:{port}")
        try:
            yield relay
        finally:
            relay.drop_connections()
