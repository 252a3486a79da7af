"""Supplier risk, from purchasing records and watchlists, as an MCP server."""

DEFAULT_DB = ".trunkline/suppliers.db"
