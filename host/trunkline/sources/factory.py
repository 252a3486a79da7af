"""Creating the source that an entry of the registry describes."""

from trunkline.registry.loader import Registry
from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.registry.source_settings import PythonSettings
from trunkline.sources.mcp.personal_server import PersonalServer
from trunkline.sources.mcp.server import McpServer
from trunkline.sources.request import ToolRequest
from trunkline.sources.source import SharedState, ToolSource


def create_source(name: str, registry: Registry, shared: SharedState) -> ToolSource[ToolRequest]:
    """Nothing is started yet. The modules for a kind of source load only if it is used."""
    settings = registry.settings.servers[name]
    if isinstance(settings, PythonSettings):
        from trunkline.sources.python.source import PythonSource

        return PythonSource(name, registry, shared)
    if isinstance(settings, OpenApiSettings):
        from trunkline.sources.openapi.source import OpenApiSource

        return OpenApiSource(name, registry, shared)
    if settings.is_personal:
        return PersonalServer(name, registry, shared)
    return McpServer(name, registry, shared)
