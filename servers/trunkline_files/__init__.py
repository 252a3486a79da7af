"""An MCP server for the files in a set of folders."""
