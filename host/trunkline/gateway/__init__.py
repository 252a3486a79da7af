"""All servers as one MCP server."""
