"""The short form of benchmarks/many_writes.py: a write's work does not grow with their number."""

import json
import subprocess
import sys

import pytest

from workspace import ROOT


def work_per_write(cases, kind):
    """For each case, with and without a key: the counts with 10 writes, and those with 60."""
    options = [*cases, "--count", "--kinds", kind, "--sizes", "10", "60"]
    command = [sys.executable, ROOT / "benchmarks/many_writes.py", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stderr
    lines = list(map(json.loads, done.stdout.splitlines()))
    return list(zip(lines[::2], lines[1::2], strict=True))


@pytest.mark.parametrize(
    ("cases", "kind", "counts"),
    [
        (
            ["route_twice", "one_by_one_workflows", "agent_code"],
            "identical",
            ["python_calls", "sqlite_steps"],
        ),
        (["route_unknown", "workflow", "agent_plan"], "distinct", ["python_calls", "sqlite_steps"]),
        # The database still passes over the identical rows, but does not return them.
        (["route_unknown", "route_workflows"], "identical", ["python_calls"]),
    ],
)
def test_the_work_for_each_write_does_not_grow(cases, kind, counts):
    for few, many in work_per_write(cases, kind):
        for count in counts:
            assert many[count] < few[count] * 1.15, (few, many)
