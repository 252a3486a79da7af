"""Run the server scenarios that each revision requires, through the gateway.

    python tests/conformance/run_server.py NODE_MODULES [REVISION:old|new ...]

The word after the colon selects the server behind the gateway: `old` has sessions (revision
2025-11-25), and `new` is stateless (2026-07-28).
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAIRS = ("2025-11-25:old", "2025-11-25:new", "2026-07-28:new")


@contextmanager
def gateway(folder, servers):
    """Gives its URL."""
    registry, log = folder / "registry.yaml", folder / "gateway.log"
    registry.write_text(json.dumps({"servers": servers, "expose": "all"}))
    command = [sys.executable, "-m", "trunkline", "serve", "--http", "0", "--registry", registry]
    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            deadline = time.monotonic() + 60
            while not (url := re.search(r"listening at (\S+)\n", log.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The gateway did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield url[1]
        finally:
            process.terminate()


def run(modules, revision, server_kind, folder):
    suite = modules / "@modelcontextprotocol" / "conformance" / "dist" / "index.js"
    fixture = {"command": sys.executable, "args": [str(HERE / "fixture.py"), server_kind]}
    fixture |= {"prefix": "", "roots": "client"}
    with gateway(folder, {"fixture": fixture}) as url:
        # For a server, `--requirements` runs the scenarios one after another.
        command = ["node", suite, "server", "--url", url, "--requirements", revision]
        command += ["--expected-failures", HERE / "server-exceptions.yaml"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    scored = done.stdout.partition("=== SUMMARY ===")[2]
    if done.returncode or not scored:
        log = (folder / "gateway.log").read_text()
        print(f"FAILED   {revision} over the {server_kind} server\n{done.stdout}{done.stderr}{log}")
        return False
    print(f"passed   {revision} server scenarios, over the {server_kind} server", flush=True)
    return True


def main(modules, *pairs):
    passed = []
    for pair in pairs or PAIRS:
        with tempfile.TemporaryDirectory() as scratch:
            passed.append(run(Path(modules).resolve(), *pair.split(":"), Path(scratch)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
