"""Windsurf's limits outside a server's entry: hooks."""

from trunkline.registry.ide.limits.model import Limits
from trunkline.registry.ide.limits.patterns import note_general_hook
from trunkline.registry.ide.limits.settings import ClientServer


def read(server: ClientServer, limits: Limits) -> None:
    paths = [server.path.with_name("hooks.json"), *server.in_projects(".windsurf/hooks.json")]
    for file in server.read(*paths):
        if (hooks := file["hooks"]["pre_mcp_tool_use"]).elements():
            note_general_hook(hooks, limits)
