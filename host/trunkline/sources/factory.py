"""Creating the source that an entry of the registry describes."""

from trunkline.registry.loader import Registry
from trunkline.sources.mcp.personal_server import PersonalServer
from trunkline.sources.mcp.server import McpServer
from trunkline.sources.request import ToolRequest
from trunkline.sources.source import SharedState, ToolSource


def create_source(name: str, registry: Registry, shared: SharedState) -> ToolSource[ToolRequest]:
    """Nothing is started yet. Today every entry is an MCP server."""
    if registry.settings.servers[name].is_personal:
        return PersonalServer(name, registry, shared)
    return McpServer(name, registry, shared)
