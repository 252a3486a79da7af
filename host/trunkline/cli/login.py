"""`login`: signing in to a server that uses OAuth."""

from typing import Annotated

import typer

from trunkline.cli.options import As, Registry
from trunkline.cli.output import say
from trunkline_common.errors import UsageError


def login(
    server: Annotated[str, typer.Argument(metavar="SERVER", help="Its name in the registry.")],
    forget: Annotated[bool, typer.Option("--forget", help="Sign out: delete its tokens.")] = False,
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Sign in to a server that has `oauth: true`, in your browser."""
    import asyncio
    import logging

    from trunkline.registry.loading import load_registry
    from trunkline.upstream.signin import sign_in, sign_out

    loaded = load_registry(registry)
    servers = loaded.settings.servers
    if reason := loaded.disabled.get(("servers", server)):
        raise UsageError(reason)
    if server not in servers:
        names = ", ".join(name for name, settings in servers.items() if settings.oauth) or "none"
        raise UsageError(f"There is no server {server!r}. Those with `oauth`: {names}.")
    settings = servers[server]
    if forget and settings.url:
        removed = asyncio.run(sign_out(settings))
        say(f"Signed out of {server}." if removed else f"You were not signed in to {server}.")
        return
    if not settings.oauth:
        raise UsageError(f"To sign in to {server}, give it a `url` and `oauth: true`.")
    logging.getLogger("mcp").addHandler(logging.NullHandler())  # its tracebacks repeat our error
    if asyncio.run(sign_in(settings, _show)):
        say(f"Signed in to {server}.")
    else:
        say(f"{server} did not ask for a sign-in.")


def _show(url: str) -> None:
    import threading
    import webbrowser

    say(f"Sign in at this address, if your browser has not opened it:\n\n{url}\n")
    # Some browsers return only when they are closed.
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
