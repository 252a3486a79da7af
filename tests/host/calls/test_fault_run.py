"""The short form of benchmarks/faults.py."""

import subprocess
import sys

from workspace import ROOT


def fault_run(*options):
    command = [sys.executable, ROOT / "benchmarks/faults.py", *options, "--seed", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=170)
    assert done.stdout, done.stderr
    lines = (line.split(": ") for line in done.stdout.splitlines())
    return done, {name: float(figure) for name, figure in lines}


def test_code_that_is_killed_and_run_again_repeats_no_write_and_loses_none():
    done, figures = fault_run("--programs", "20")
    assert figures["programs killed"] >= 20, done.stdout
    assert (figures["duplicates"], figures["lost"], done.returncode) == (0, 0, 0), done.stdout


def test_no_write_runs_twice_or_is_lost_while_hosts_and_servers_are_killed():
    done, figures = fault_run("--writes", "500")
    for fault in ("host killed", "server killed", "answer dropped", "answers, OUTCOME_UNKNOWN"):
        assert figures[fault] > 0, done.stdout
    for harm in ("duplicates", "acknowledged but lost", "tickets missing"):
        assert figures[harm] == 0, done.stdout
    assert done.returncode == 0, done.stdout
