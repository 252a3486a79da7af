"""The name of a tracker, from an address in one of its records."""

import re

_ADDRESS = re.compile(
    r"(?:https?://)?(?:[^/@]*@)?(?:www\.)?([^/?#]*?)(?::443|:80)?(/[^?#]*)?([?#].*)?"
)
_BARE_ADDRESS = re.compile(r"[\w.:-]+(/[^\s?#]*)?")


def origin_from_name(name: str) -> str:
    """Read `--origin`: an address, or any name, such as "Support #2" or a mailbox."""
    name = name.strip()
    return (
        origin_from_url(name) if "://" in name or _BARE_ADDRESS.fullmatch(name) else name.casefold()
    )


def origin_from_url(address: str, before: str = "") -> str:
    """The host and path, with no password, up to where the pattern `before` matches."""
    if not (found := _ADDRESS.fullmatch(address.strip().casefold())):
        return ""
    path = found[2] or ""
    return found[1] + (re.split(before, path)[0] if before else path).rstrip("/")
