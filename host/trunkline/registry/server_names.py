"""The names of servers, as a user types them."""

import re
from collections.abc import Collection

from trunkline.registry.document import format_suggestion
from trunkline_common.errors import UsageError


def check_server_exists(name: str, known: Collection[str]) -> None:
    if name not in known:
        hint = format_suggestion(name, known) if known else "The registry names no servers."
        raise UsageError(f"There is no server {name!r}. {hint}")


def check_new_server_name(name: str) -> None:
    """The name goes into scopes and globs. It is not repeated here: it may be a URL with a key."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(
            "Give the server's name first. It has 1 to 64 letters, digits, `_`, `-` or `.`."
        )
