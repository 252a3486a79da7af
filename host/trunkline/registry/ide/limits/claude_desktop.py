"""Claude Desktop's limits outside a server's entry: the tools that are switched off in the app."""

from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.settings import ServerContext


def read(server: ServerContext, limits: ServerLimits) -> None:
    prefix = f"local:{server.name}:"
    file = server.files.read(server.path.with_name("mcp-user-tool-toggles.json"))
    for switched_off in file["owners"].members().values():  # one list for each account
        for name in switched_off.names():
            if name.startswith(prefix):
                limits.deny(name.removeprefix(prefix), file)
