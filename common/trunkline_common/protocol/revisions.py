"""The revisions of MCP, and the keys of `_meta` that a stateless one uses in place of a session."""

SESSION_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""A client of these begins with `initialize`."""
STATELESS_REVISIONS = ("2026-07-28",)
LATEST_SESSION_REVISION = SESSION_REVISIONS[-1]
LATEST_STATELESS_REVISION = STATELESS_REVISIONS[-1]

PROTOCOL_VERSION_META_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_INFO_META_KEY = "io.modelcontextprotocol/clientInfo"
CLIENT_CAPABILITIES_META_KEY = "io.modelcontextprotocol/clientCapabilities"
LOG_LEVEL_META_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_META_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_ID_META_KEY = "io.modelcontextprotocol/subscriptionId"
