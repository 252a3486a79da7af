import json
import subprocess
import sys

from workspace import chat


def test_init_writes_a_registry_on_which_the_sample_message_runs(space):
    space.run("init")
    tickets, chinese, logs = (r["content"] for r in space.json("route", "examples/calls.json"))
    assert json.loads(tickets)["total"] > 0 and "登录" in chinese and "gateway.log" in logs
    assert "exists already" in space.run("init", status=1).stderr


def test_help_loads_nothing_heavy():
    probe = "import sys, trunkline.cli; print(*{'mcp', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == ""


def test_call_takes_pairs_and_reports_failure_in_its_exit_status(space):
    space.configure()
    assert space.run("call", "u__say", "text=12", "times=2").stdout == "1212\n"
    assert space.json("call", "u__say", status=1)["error"]["code"] == "INVALID_ARGUMENT"


def test_route_reads_stdin_and_names_bad_input(space):
    space.configure()
    [reply] = space.json("route", stdin=json.dumps(chat(("u__nope", {}))))
    assert "UNKNOWN_TOOL" in reply["content"]
    assert "stdin is not JSON" in space.run("route", stdin="{", status=2).stderr


def test_an_approval_is_listed_whole_and_a_cut_cell_ends_with_an_ellipsis(space):
    space.configure()
    space.run("call", "u__wipe", f"table={'orders ' * 40}payroll", status=3)
    assert "payroll" in space.run("approvals", "list").stdout
    assert space.run("calls", "list").stdout.rstrip().endswith("…")


def test_doctor_fails_when_a_server_is_down_and_escapes_its_stderr(space):
    shout = {"command": sys.executable, "args": ["-c", r"exit('\x1b[2Jgone')"]}
    space.configure({"u": space.stdio(), "loud": shout})
    done = space.run("doctor", status=1)
    assert "2026-07-28" in done.stdout and r"\x1b[2Jgone" in done.stderr
