"""The sandbox of a child server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trunkline.registry.loader import Registry
from trunkline.registry.schema import ServerSettings


@dataclass(frozen=True)
class Sandbox:
    """A server's `sandbox` setting, with its paths resolved."""

    read: tuple[Path, ...]
    write: tuple[Path, ...]
    network: bool

    @classmethod
    def of(cls, settings: ServerSettings, registry: Registry) -> Self | None:
        if (given := settings.sandbox) is None:
            return None
        read, write = (tuple(map(registry.locate, paths)) for paths in (given.read, given.write))
        return cls(read, write, given.network)
