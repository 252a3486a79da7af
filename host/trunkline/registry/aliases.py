"""The other names of a server that several IDEs have under different names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Alias:
    """Another name of a server. Every restriction that is written for it applies to the server."""

    name: str
    prefix: str
    is_served: bool = True
    """Whether calls, scopes and `allow` may use it too. False if its entry is off or down."""
