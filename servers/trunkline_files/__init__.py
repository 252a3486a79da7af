"""Folders as an MCP server."""
