"""FastMCP's BM25 search on a labelled set. tool_search.py runs this with FastMCP's interpreter."""

import asyncio
import json
import sys
import time
from pathlib import Path

import fastmcp
from fastmcp.server.transforms.search import BM25SearchTransform
from fastmcp.tools import Tool
from tool_search_sets import name_of, rows


async def main(folder: Path, count: int) -> None:
    tools = [
        Tool(name=name_of(t), description=t.get("description"), parameters=t["inputSchema"])
        for t in rows(folder / "tools.jsonl")
    ]
    search = BM25SearchTransform(max_results=5)
    # Its ranking alone, as ours is timed: no listing of tools, no rendering and no transport.
    await search._search(tools, "warm up")
    runs = []
    for case in rows(folder / "dev.jsonl")[:count]:
        wall, cpu = time.perf_counter(), time.process_time()
        found = await search._search(tools, case["query"])
        runs.append(
            [time.perf_counter() - wall, time.process_time() - cpu, [t.name for t in found]]
        )
    json.dump({"version": fastmcp.__version__, "runs": runs}, sys.stdout)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
