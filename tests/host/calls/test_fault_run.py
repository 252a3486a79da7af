"""The short form of benchmarks/faults.py."""

import subprocess
import sys

from workspace import ROOT


def test_no_write_runs_twice_or_is_lost_while_hosts_and_servers_are_killed():
    command = [sys.executable, ROOT / "benchmarks/faults.py", "--writes", "500", "--seed", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=170)
    assert done.stdout, done.stderr
    lines = (line.split(": ") for line in done.stdout.splitlines())
    figures = {name: float(figure) for name, figure in lines}
    for fault in ("host killed", "server killed", "answer dropped", "answers, OUTCOME_UNKNOWN"):
        assert figures[fault] > 0, done.stdout
    for harm in ("duplicates", "acknowledged but lost", "tickets missing"):
        assert figures[harm] == 0, done.stdout
    assert done.returncode == 0, done.stdout
