"""Where tools come from. `source.py` has the interface, and `mcp/` implements it for servers."""
