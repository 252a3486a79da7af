"""Stores as a release left them, and the made-up project in which `released/` recorded some."""

import json
import shutil
from contextlib import closing, contextmanager
from importlib.resources import files

from trunkline_common.database import Database

STORES = ("host", "tickets", "knowledge", "suppliers")
FOLDER = "{project}"
"""Stands for the project's folder in a recording."""
NEW_TICKET = {"project": "HELP", "title": "A new laptop for the front office"}
PAYMENT = {"supplier_id": "S-1", "invoice": "R-2", "amount": 80, "currency": "EUR"}

_TICKETS = [
    {
        "key": "HELP-1",
        "title": "The VPN certificate expired",
        "status": "closed",
        "resolution": "Fixed",
        "created": "2025-03-03T08:00:00Z",
        "comments": [{"body": "Renewed it.", "created": "2025-03-03T09:00:00Z"}],
    },
    {
        "key": "HELP-2",
        "title": "三楼打印机卡纸",
        "status": "open",
        "created": "2025-03-04T08:00:00Z",
    },
]
_FILES = {
    "tickets.jsonl": "\n".join(map(json.dumps, _TICKETS)),
    "guides/badges.md": "# Badges\n\nA lost badge is replaced at reception.\n",
    "hr/bonus.md": "# 奖金\n\n奖金在三月发放。\n",
    "suppliers.csv": "Supplier ID,Supplier Name,Other Name\nS-1,Orrin Valves,奥林阀门\n",
    "invoices.csv": """\
Invoice Number,Supplier ID,Invoice Date,Due Date,Paid Date,Amount,Currency
R-1,S-1,2025-03-14,2025-04-14,2025-04-10,1200.50,EUR
R-2,S-1,2025-05-02,2025-06-02,,80,EUR
""",
    "watchlist.csv": "name,kind\nVantorre Trading LLC,company\n",
    "skills/clear/SKILL.md": "---\nname: clear\ndescription: Clears a table.\n---\n",
    "skills/clear/workflow.yaml": """\
inputs: {table: {type: string}}
examples: ["Clear the table {table}"]
steps:
  - {id: pay, tool: u__pay, arguments: {amount: 3}}
  - {id: wipe, tool: u__wipe, needs: [pay], arguments: {table: "${{ inputs.table }}"}}
report: "${{ inputs.table }} is cleared."
""",
}


def write_project(space):
    for name, text in _FILES.items():
        (space.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (space.folder / name).write_text(text)
    once = {"idempotency_key": "request_id"}
    by_keywords = ["serve", "--embeddings", "off"]
    servers = {
        "u": space.stdio(),
        "tickets": {
            "command": "trunkline-tickets",
            "args": by_keywords,
            "tools": {"create_ticket": once, "add_comment": once},
        },
        "knowledge": {"command": "trunkline-knowledge", "args": by_keywords},
        "suppliers": {
            "command": "trunkline-suppliers",
            "args": ["serve"],
            "tools": {"approve_payment": once},
        },
    }
    principals = {"intern": {"scopes": ["knowledge:read"]}}
    space.configure(servers, skills=["skills"], embeddings="off", principals=principals)


@contextmanager
def writing_at_0002(db, server, folder):
    """A transaction on a new store of this server that has had only its first two migrations."""
    (earlier := folder / "migrations").mkdir()
    for script in (files(f"trunkline_{server}") / "migrations").glob("000[12]_*.py"):
        shutil.copy(script, earlier)
    with closing(Database.open(db, name=server, migrations=earlier)) as old, old.write() as conn:
        yield conn
