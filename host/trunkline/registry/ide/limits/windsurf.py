"""Windsurf's limits outside a server's entry: hooks."""

from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.patterns import add_general_hook
from trunkline.registry.ide.limits.settings import ServerContext


def read(server: ServerContext, limits: ServerLimits) -> None:
    paths = [server.path.with_name("hooks.json"), *server.project_paths(".windsurf/hooks.json")]
    for file in server.read(*paths):
        if (hooks := file["hooks"]["pre_mcp_tool_use"]).elements():
            add_general_hook(hooks, limits)
