"""Builds an MCP server from plain functions. `caller` and `options` do not import the SDK."""
