"""A ticket desk as an MCP server."""
