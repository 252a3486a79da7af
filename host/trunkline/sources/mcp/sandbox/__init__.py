"""The sandbox of a child server.

- `grants` checks what the entry asks for, and `host_files` names what no entry may have.
- `installation` finds the program's own files, and `system_files` the system's.
- `access` combines them into the list of paths that a mechanism enforces.
- `bubblewrap` and `landlock` are the mechanisms. Both apply the filter of `seccomp`.
- `package_runners` and `package_cache` are for `npx` and `uvx`.
- `confinement` uses all of these for one start of a server. It can be imported only on Linux.
"""

from trunkline.sources.mcp.sandbox.grants import Sandbox

__all__ = ["Sandbox"]
