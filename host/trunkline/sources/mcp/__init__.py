"""MCP servers as sources of tools: starting, negotiating, reconnecting and stopping."""
