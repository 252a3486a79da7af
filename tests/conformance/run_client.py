"""Run the client scenarios that a revision requires, one after another.

    python tests/conformance/run_client.py NODE_MODULES REVISION [SCENARIO...]

The suite's own `--requirements` starts them all at once, which is too much for a small machine.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from fork_server import fork_server, forked  # noqa: E402


def main(modules, revision, *chosen):
    suite = Path(modules).resolve() / "@modelcontextprotocol" / "conformance"
    required = yaml.safe_load((suite / "requirements" / f"{revision}.yaml").read_text())["client"]
    exceptions = HERE / "client-exceptions.yaml"
    excepted = {entry.split(":")[0] for entry in yaml.safe_load(exceptions.read_text())["client"]}
    if skipped := os.environ.get("SKIP_PREFIX"):
        required = [scenario for scenario in required if not scenario.startswith(skipped)]
    failed = 0
    for scenario in chosen or required:
        command = ["node", suite / "dist" / "index.js", "client", "--scenario", scenario]
        command += ["--spec-version", revision, "--expected-failures", exceptions]
        command += ["--command", shlex.join(forked(sys.executable, HERE / "client.py"))]
        with tempfile.TemporaryDirectory() as scratch:
            done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=120)
        output = done.stdout + done.stderr
        checks = re.search(r"Passed: (\d+/\d+)", output)
        # With a baseline, the suite exits with 0 if it skipped the scenario or the client crashed.
        if done.returncode or not checks or "Client exited with code" in output:
            failed += 1
            print(f"FAILED   {revision} {scenario}\n{output}", flush=True)
        else:
            outcome = "excepted" if scenario in excepted else "passed"
            print(f"{outcome:9}{revision} {scenario} ({checks[1]} checks)", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    with fork_server():
        sys.exit(main(*sys.argv[1:]))
