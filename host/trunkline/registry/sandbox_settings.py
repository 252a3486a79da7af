"""The registry's keys for the sandbox of a child server."""

from pydantic import field_validator

from trunkline.registry.fields import Section, StringList


class SandboxSettings(Section):
    """What a sandboxed server may reach, besides the system's folders and its own installation."""

    read: StringList = []
    """Folders and files that it may read."""
    write: StringList = []
    """Folders and files that it may read and write."""
    network: bool = False
    """Whether it may open network connections."""

    @field_validator("read", "write")
    @classmethod
    def _check_paths(cls, paths: list[str]) -> list[str]:
        # An empty variable would otherwise grant the registry's whole folder.
        if any(not path or "\0" in path for path in paths):
            raise ValueError("has an empty or invalid path. Write `.` for the registry's folder")
        return paths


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
