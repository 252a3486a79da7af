"""An OpenAI-compatible embeddings endpoint on loopback. Its model knows a few synonyms."""

import json
import re
import threading
import zlib
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from trunkline_common.search.settings import EmbeddingsEndpoint

SYNONYMS = {"automobile": "car", "bill": "invoice", "rain": "weather", "umbrella": "weather"}


def vector_of(text):
    vector = [0.0] * 512
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % 512] += 1
    return vector


@dataclass
class FakeEmbeddings:
    """The endpoint's settings, and a record of the requests that it received."""

    endpoint: EmbeddingsEndpoint | None = None
    texts: list = field(default_factory=list)
    keys: set = field(default_factory=set)
    status: int = 200
    body: bytes | None = None
    refusal: Callable = lambda texts: None
    """Given a request's texts: None to accept them, or a status, headers and a body."""
    asked: threading.Event = field(default_factory=threading.Event)
    answering: threading.Event = field(default_factory=threading.Event)


@contextmanager
def serve_embeddings():
    service = FakeEmbeddings()
    service.answering.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            if refusal := service.refusal(texts):
                self.refuse(*refusal)
                return
            service.texts += texts
            service.keys.add(self.headers["Authorization"])
            service.asked.set()
            service.answering.wait(30)
            data = [{"index": at, "embedding": vector_of(text)} for at, text in enumerate(texts)]
            self.send_response(service.status)
            self.end_headers()
            self.wfile.write(service.body or json.dumps({"data": data[::-1]}).encode())

        def refuse(self, status, headers=None, body=b"{}"):
            """With no status, the connection is dropped."""
            if status:
                self.send_response(status)
                for name, value in (headers or {}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/v1"
        service.endpoint = EmbeddingsEndpoint(base_url=url, model="synonyms", api_key="sesame")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            service.answering.set()
            server.shutdown()
