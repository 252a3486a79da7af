"""An MCP host."""
