"""Builds an MCP server from plain functions. Only `sdk_server` imports the SDK."""
