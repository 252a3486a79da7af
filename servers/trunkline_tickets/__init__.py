"""A ticket system as an MCP server."""
