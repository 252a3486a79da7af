"""The registry's keys for the sandbox of a child server."""

from trunkline.registry.fields import Section, StringList


class SandboxSettings(Section):
    """What a sandboxed server may reach, besides the system's folders and its own installation."""

    read: StringList = []
    """Folders and files that it may read."""
    write: StringList = []
    """Folders and files that it may read and write."""
    network: bool = False
    """Whether it may open network connections."""


def stricter_sandbox(
    old: SandboxSettings | None, new: SandboxSettings | None
) -> SandboxSettings | None:
    """A sandbox that grants only what both do."""
    if old is None or new is None:
        return old or new
    readable = [path for path in old.read + old.write if path in new.read + new.write]
    write = [path for path in old.write if path in new.write]
    read = [path for path in readable if path not in write]
    return SandboxSettings(read=read, write=write, network=old.network and new.network)
