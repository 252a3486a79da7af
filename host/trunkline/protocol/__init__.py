"""The names and errors of MCP that the host uses towards servers and towards clients.

The SDK defines them too, but importing any part of it takes longer than the rest of a start.
`tests/host/protocol/` compares the two.
"""
