"""Uses a release on made-up data, and saves its four stores with the answers that it gave.

Usage: python tests/released/record.py VERSION BIN, where BIN holds that release's commands.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from released_stores import FOLDER, NEW_TICKET, PAYMENT, STORES, write_project
from workspace import Workspace

READS = {
    "tickets": [
        ("get_ticket", {"key": "HELP-1"}),
        ("get_ticket", {"key": "HELP-3"}),
        ("search_tickets", {"query": "打印机"}),
        ("search_tickets", {"query": "certificate"}),
    ],
    "knowledge": [
        ("list_documents", {}),
        ("search_knowledge", {"query": "lost badge"}),
        ("search_knowledge", {"query": "奖金"}),
    ],
    "suppliers": [
        ("find_supplier", {"name": "奥林阀门"}),
        ("list_payments", {"supplier_id": "S-1", "as_of": "2025-06-30"}),
        ("list_approvals", {"supplier_id": "S-1"}),
        ("screen_name", {"name": "Vantorre Trading"}),
    ],
}


def use(space, programs):
    def run(program, *words):
        path = f"{programs}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            [programs / program, *words],
            cwd=space.folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode != 2, done.stderr
        return done.stdout

    def host(*words):
        return json.loads(run("trunkline", *words, "--json"))

    def call(tool, arguments, *words):
        return host("call", tool, json.dumps(arguments), *words)

    run("trunkline-tickets", "import", "tickets.jsonl")
    run("trunkline-knowledge", "index", "guides", "--embeddings", "off")
    restricted = ("--collection", "hr", "--scope", "hr", "--embeddings", "off")
    run("trunkline-knowledge", "index", "hr", *restricted)
    for kind in ("suppliers", "invoices", "watchlist"):
        run("trunkline-suppliers", "import", kind, f"{kind}.csv")

    call("tickets__create_ticket", NEW_TICKET, "--key", "ticket")
    call("tickets__add_comment", {"key": "HELP-1", "body": "It expires again in 2027."})
    call("suppliers__approve_payment", PAYMENT, "--yes")
    call("u__pay", {"amount": 1}, "--key", "paid")
    call("u__pay", {"amount": 2, "acts": ["die"]})
    call("u__wipe", {"table": "logs"})
    run("trunkline", "memory", "add", "I prefer short answers")
    runs = {
        "waits_for_approval": host("ask", "Clear the table drafts"),
        "waits_for_input": host("ask", "Clear the table"),
    }
    answers = {"runs": runs, "approvals": host("approvals", "list", "--all")}
    for store, reads in READS.items():
        answers[store] = [
            [tool, arguments, call(f"{store}__{tool}", arguments)["structuredContent"]]
            for tool, arguments in reads
        ]
    return answers | {"calls": host("calls", "list"), "time": datetime.now(UTC).isoformat()}


def dump(file):
    """SQLite makes the tables behind a full-text index itself, so only their rows are kept."""
    with closing(sqlite3.connect(file)) as conn:
        virtual = conn.execute("SELECT name, sql FROM sqlite_master WHERE sql LIKE 'CREATE VIRT%'")
        indexes = dict(virtual)
        yield from (f"{sql};" for sql in indexes.values())
        for statement in conn.iterdump():
            table = re.match(r"(?:CREATE TABLE|INSERT INTO) ['\"]?(\w+)", statement)
            name = table[1] if table else ""
            if name in (*indexes, "sqlite_master") or "writable_schema" in statement:
                continue
            if name.rpartition("_")[0] not in indexes:
                yield statement
            elif statement.startswith("INSERT"):
                yield statement.replace("INSERT", "INSERT OR REPLACE", 1)


def main(version, programs):
    (target := Path(__file__).with_name(version)).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        write_project(space := Workspace(Path(folder)))
        saved = {"answers.json": json.dumps(use(space, programs), ensure_ascii=False, indent=1)}
        for store in STORES:
            saved[f"{store}.sql"] = "\n".join(dump(space.folder / ".trunkline" / f"{store}.db"))
    for name, text in saved.items():
        (target / name).write_text(text.replace(folder, FOLDER) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
