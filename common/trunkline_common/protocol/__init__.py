"""The names and errors of MCP that the host and our servers use.

The SDK defines them too, but importing any part of it takes longer than the rest of a start.
`tests/host/protocol/` compares the two.
"""
