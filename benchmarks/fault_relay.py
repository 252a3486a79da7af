"""A server for the fault run, behind a loopback relay that can lose a request or its answer."""

import asyncio
import re
import signal
import socket
from contextlib import closing, suppress

from fault_host import sigkill

LOOPBACK = "127.0.0.1"
BAD_GATEWAY = b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class RelayedServer:
    """`fate(body)` is asked about each request, and names the fault to apply to it, if any."""

    def __init__(self, command, fate, log):
        self._command, self._fate, self._log = command, fate, log
        self._process = self._listener = self._port = None
        # Bound but not listening: while the server is down, the port is ours and refuses callers.
        self._door = socket.socket()
        self._door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._door.bind((LOOPBACK, 0))
        self._address = self._door.getsockname()
        self.url = f"http://{LOOPBACK}:{self._address[1]}/mcp"
        self.ready = asyncio.Event()

    async def keep_running(self):
        with self._door:
            while True:
                await self._run_once()

    async def _run_once(self):
        with socket.create_server((LOOPBACK, 0)) as spare:
            self._port = spare.getsockname()[1]
        self._process = await asyncio.create_subprocess_exec(
            *self._command, "--http", str(self._port), stdout=self._log, stderr=self._log
        )
        try:
            while self._process.returncode is None and not await self._answers():
                await asyncio.sleep(0.05)
            self._listener = await asyncio.start_server(self._pass, *self._address, reuse_port=True)
            self.ready.set()
            if (status := await self._process.wait()) != -signal.SIGKILL:
                raise RuntimeError(f"{self._command[0]} ended by itself, with status {status}")
        finally:
            self.kill()
            sigkill(self._process)
            await self._process.wait()

    async def _answers(self):
        with suppress(ConnectionError):
            _, writer = await asyncio.open_connection(LOOPBACK, self._port)
            writer.close()
            return True
        return False

    def kill(self):
        """False if it was down already."""
        if was_up := self.ready.is_set():
            self.ready.clear()
            self._listener.close()
            sigkill(self._process)
        return was_up

    async def _pass(self, from_host, to_host):
        fault = None

        async def requests():
            nonlocal fault
            while True:
                head = await from_host.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: *(\d+)", head)
                body = await from_host.readexactly(int(length[1]) if length else 0)
                if (fault := self._fate(body)) == "request dropped":
                    return
                to_server.write(head + body)

        async def answers():
            while chunk := await from_server.read(65536):
                if fault == "answer dropped" and b'"jsonrpc"' in chunk:
                    return
                if fault == "answer turned into 502" and b'"jsonrpc"' in chunk:
                    to_host.write(BAD_GATEWAY)
                    return
                if fault not in ("answer withheld", "answer turned into 502"):
                    to_host.write(chunk)

        with closing(to_host), suppress(ConnectionError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection(LOOPBACK, self._port)
            ways = [asyncio.create_task(way()) for way in (requests, answers)]
            try:
                await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            finally:
                to_server.close()
                for way in ways:
                    way.cancel()
                await asyncio.gather(*ways, return_exceptions=True)
