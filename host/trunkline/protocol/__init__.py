"""The messages of MCP: building them, and checking their shapes without the SDK."""
