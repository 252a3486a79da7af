"""Checking that a server's store exists, before a command opens it."""

import os

from trunkline_common.errors import UsageError


def require_store(db: str, what: str) -> None:
    """Refuse a mistyped `--db` in a command that would otherwise report an empty store."""
    # Path's own methods raise for a folder without permission, and for an unknown ~user.
    if db and "://" not in db and not os.path.exists(os.path.expanduser(db)):  # noqa: PTH110, PTH111
        raise UsageError(f"There is no {what} at {db}. Name it with --db.")
