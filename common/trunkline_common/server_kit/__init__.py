"""What turns plain functions into an MCP server. `caller` and `options` do not load the SDK."""
