"""Documents, searched and cited, as an MCP server."""
