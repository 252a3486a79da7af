"""Receivers of notifications on loopback ports: one for HTTP and one for mail."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict
    body: bytes
    status: int | str

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """It answers with each of `script` once, and then with `status`. "hang" gives no answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _HttpHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hook"
        self.requests, self.script, self.status, self.headers = [], [], 200, {}
        self.stopped = threading.Event()

    def events(self, type_=None):
        """The data of the webhooks that it accepted."""
        accepted = [request.json for request in self.requests if request.status == 200]
        return [event["data"] for event in accepted if type_ in (None, event["type"])]

    def server_close(self):
        self.stopped.set()
        super().server_close()


class _HttpHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status = receiver.script.pop(0) if receiver.script else receiver.status
        headers = {name.lower(): value for name, value in self.headers.items()}
        receiver.requests.append(Request(self.path, headers, body, status))
        if status == "hang":
            receiver.stopped.wait(120)
            return
        self.send_response(status)
        for name, value in {"content-length": "2", **receiver.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"ok")

    do_GET = do_POST

    def log_message(self, *_):
        pass


class MailReceiver(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _SmtpHandler)
        self.address, self.mails = f"127.0.0.1:{self.server_address[1]}", []


class _SmtpHandler(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(
                    email.message_from_bytes(text, policy=email.policy.default)
                )
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def receiving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
