"""The processes of benchmarks/cluster.py: gateways behind nginx, workers, and their servers."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOKEN = "made-up-for-the-benchmark"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{ worker_connections 2048; }}
http {{
  access_log off; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
  upstream gateways {{ {gateways} }}
  upstream tickets {{ {tickets} }}
  proxy_http_version 1.1; proxy_buffering off; proxy_set_header Host $http_host;
  server {{ listen 127.0.0.1:{front}; location / {{ proxy_pass http://gateways; }} }}
  server {{ listen 127.0.0.1:{back}; location / {{ proxy_pass http://tickets; }} }}
}}
"""
TICKET = {"project": "OPS", "title": "${{ inputs.title }}"}
WORKFLOW = {
    "inputs": {"title": {"type": "string"}},
    "examples": ["File the report {title}"],
    "steps": [
        {"id": "ticket", "tool": "tickets__create_ticket", "arguments": TICKET},
        {
            "id": "entry",
            "tool": "ledger__post",
            "arguments": {"title": "${{ inputs.title }}"},
            "needs": ["ticket"],
        },
    ],
}


def free_ports(count):
    probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


@contextmanager
def new_schema(url):
    """The URL of an empty schema in that database."""
    import psycopg

    schema = f"benchmark_{secrets.token_hex(4)}"
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute(f"CREATE SCHEMA {schema}")
        try:
            yield f"{url}?options=-csearch_path%3D{schema}"
        finally:
            conn.execute(f"DROP SCHEMA {schema} CASCADE")


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes, self.commands = folder, {}, {}
        postgres, temporal, self.front, back, ledger, *rest = free_ports(10)
        self.gateways, ticket_ports = rest[:3], rest[3:]
        self.store = f"postgresql://trunkline@127.0.0.1:{postgres}/postgres"
        self.env = os.environ | {
            "SERVICES_STATE": f"{folder}-services",
            "POSTGRES_PORT": str(postgres),
            "TEMPORAL_PORT": str(temporal),
        }
        self.ports = [self.front, ledger, *rest]
        self._configure(back, ledger, ticket_ports, temporal)
        ours = [sys.executable, "-m", "trunkline"]
        tickets = [Path(sys.executable).with_name("trunkline-tickets"), "serve", "--db", self.store]
        self.commands = {
            "ledger": [
                sys.executable,
                ROOT / "benchmarks/fault_ledger.py",
                "ledger",
                "--http",
                ledger,
            ],
            "nginx": ["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"],
            **{
                f"tickets{n}": [*tickets, "--tokens", "tokens.yaml", "--http", port]
                for n, port in enumerate(ticket_ports)
            },
            **{f"gateway{n}": [*ours, "serve", "--http", p] for n, p in enumerate(self.gateways)},
            **{f"worker{n}": [*ours, "worker"] for n in range(2)},
        }

    def __enter__(self):
        programs = self.services("start").rpartition('"$PATH":')[2].strip()
        self.env["PATH"] += os.pathsep + programs
        try:
            for name in self.commands:
                self.start(name)
            deadline = time.monotonic() + 180
            for port in self.ports:
                while not _listening(port):
                    alive = all(process.poll() is None for process in self.processes.values())
                    assert alive and time.monotonic() < deadline, (self.folder / "log").read_text()
                    time.sleep(0.2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in self.processes:
            self.kill(name)
        self.services("stop")

    def services(self, verb):
        return subprocess.check_output([ROOT / "scripts/services", verb], env=self.env, text=True)

    def start(self, name):
        with (self.folder / "log").open("a") as log:
            command = list(map(str, self.commands[name]))
            self.processes[name] = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stderr=log
            )

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def use(self, name):
        """Megabytes in memory, and CPU seconds so far."""
        fields = (
            Path(f"/proc/{self.processes[name].pid}/stat").read_text().rpartition(")")[2].split()
        )
        ticks = int(fields[11]) + int(fields[12])
        return int(fields[21]) * os.sysconf("SC_PAGE_SIZE") >> 20, ticks / os.sysconf("SC_CLK_TCK")

    def _configure(self, back, ledger, ticket_ports, temporal):
        def pool(ports):
            return " ".join(f"server 127.0.0.1:{port};" for port in ports)

        nginx = NGINX.format(
            gateways=pool(self.gateways), tickets=pool(ticket_ports), front=self.front, back=back
        )
        once = {"idempotency_key": "request_id", "status_tool": "get_request_status"}
        servers = {
            "tickets": {
                "url": f"http://127.0.0.1:{back}/mcp",
                "headers": {"Authorization": f"Bearer {TOKEN}"},
                "trusted": True,
                "tools": {"create_ticket": once},
            },
            "ledger": {
                "url": f"http://127.0.0.1:{ledger}/mcp",
                "tools": {"post": {"effect": "write"}},
            },
        }
        registry = {
            "store": self.store,
            "servers": servers,
            "principals": {"local": {"token": TOKEN, "scopes": ["*", "audit"]}},
            "skills": ["skills"],
            "embeddings": "off",
            "temporal": {"address": f"127.0.0.1:{temporal}"},
        }
        (skill := self.folder / "skills/file-report").mkdir(parents=True)
        (skill / "SKILL.md").write_text(
            "---\nname: file-report\ndescription: File a report.\n---\n"
        )
        (skill / "workflow.yaml").write_text(json.dumps(WORKFLOW))
        (self.folder / "registry.yaml").write_text(json.dumps(registry))
        (self.folder / "tokens.yaml").write_text(
            json.dumps({"host": {"token": TOKEN, "scopes": ["*"]}})
        )
        (self.folder / "nginx.conf").write_text("user root;" * (os.geteuid() == 0) + nginx)


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
