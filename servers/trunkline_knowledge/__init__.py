"""An MCP server that searches documents and cites their passages."""
