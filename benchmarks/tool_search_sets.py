"""Labelled tool sets: a folder with tools.jsonl, and queries in a JSON Lines file beside it."""

import json
from pathlib import Path


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line.strip()]


def name_of(tool: dict) -> str:
    return f"{tool['server']}__{tool['name']}"


def cards(tools: list[dict]) -> list:
    from trunkline.catalog.card import ToolCard

    return [
        ToolCard(name_of(t), t["name"], t["server"], t.get("description") or "", t["inputSchema"])
        for t in tools
    ]
