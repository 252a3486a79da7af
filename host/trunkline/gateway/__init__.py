"""The gateway: all servers as one MCP server.

It serves two kinds of client. Up to revision 2025-11-25, a client begins a session with
`initialize`. From 2026-07-28 a client is stateless, and each request carries its capabilities.
"""
