"""A scratch folder with a registry and servers of its own, for tests of the host."""

import asyncio
import inspect
import json
import subprocess
import sys
import time
from pathlib import Path

import yaml

from fork_server import ForkedProcess, forked
from trunkline import Host

UNRULY = Path(__file__).with_name("unruly.py")
ROOT = Path(__file__).parents[1]


class Workspace:
    def __init__(self, folder):
        self.folder, self.diary, self.processes = folder, folder / "diary", []
        self.registry, self.defaults = folder / "registry.yaml", {}

    def stdio(self, script=None, **settings):
        """A registry entry for the unruly server."""
        args = ["-S", str(UNRULY), str(self.diary), json.dumps(script or {})]
        return {"command": sys.executable, "args": args, **settings}

    def http(self, script=None, **settings):
        entry = self.stdio({"http": True, **(script or {})})
        process = self.spawn(entry["command"], *entry["args"], stdout=subprocess.PIPE)
        url = f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        return {"url": url, "trusted": True, **settings}

    def configure(self, servers=None, **keys):
        settings = {
            "servers": {"u": self.stdio()} if servers is None else servers,
            **self.defaults,
            **keys,
        }
        self.registry.write_text(yaml.safe_dump(settings, sort_keys=False))

    def open(self, servers=None, **keys):
        self.configure(servers, **keys)
        return Host.open(self.registry)

    def spawn(self, *command, **options):
        self.processes.append(subprocess.Popen(list(map(str, command)), cwd=self.folder, **options))
        return self.processes[-1]

    def start(self, *words, **options):
        """Start a command. A gateway or console is forked, and any other starts plainly."""
        command = (sys.executable, "-m", "trunkline", *words)
        if words[0] not in ("serve", "console"):
            return self.spawn(*command, **options)
        self.processes.append(ForkedProcess(command, cwd=self.folder, **options))
        return self.processes[-1]

    def run(self, *words, stdin="", status=0):
        command = forked(sys.executable, "-m", "trunkline", *words)
        done = subprocess.run(
            command, cwd=self.folder, input=stdin, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.run(*words, **options).stdout)

    def noted(self, event):
        lines = self.diary.read_text().split("\n")[:-1] if self.diary.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]

    def release(self):
        (self.folder / "release").touch()

    def close(self):
        for process in self.processes:
            with process:
                process.kill()


def chat(*calls):
    """An OpenAI message from (name, arguments) pairs."""
    return {
        "role": "assistant",
        "tool_calls": [
            {"id": f"id{n}", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for n, (name, arguments) in enumerate(calls)
        ],
    }


def code_of(result):
    return result.error and result.error.code


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


async def until(condition, seconds=30):
    """`eventually`, for a test whose host runs on the same loop. The condition may be async."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)


def error_in(message):
    """The error that `route` put in an OpenAI tool message."""
    return json.loads(message["content"])["error"]
