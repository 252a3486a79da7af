"""A script that confines its own process with Landlock, and then becomes the server.

Usage: landlock_launcher.py DESCRIPTOR_OF_THE_PLAN PROGRAM [ARGUMENT...]

It imports only the standard library. Any failure ends it before the server runs.
"""

import ctypes
import json
import os
import signal  # pyright: ignore[reportUnusedImport] (when checked for Windows)
import stat
import struct
import sys
from pathlib import Path
from typing import TypedDict

# These system calls have the same numbers on every architecture that `seccomp` supports.
_MOUNT_SETATTR, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 442, 444, 445, 446
_ASK_VERSION, _RULE_PATH_BENEATH = 1, 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_MAKE_CHAR, _MAKE_BLOCK, _TRUNCATE, _IOCTL_DEV = 1 << 6, 1 << 11, 1 << 14, 1 << 15
_ALL_RIGHTS = (1 << 16) - 1
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_READ_RIGHTS = _EXECUTE | _READ_FILE | _READ_DIR
_WRITE_RIGHTS = _ALL_RIGHTS & ~(_MAKE_CHAR | _MAKE_BLOCK | _IOCTL_DEV)
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MOUNT_ATTR_RDONLY = 0x1000, 0x4000, 1
_AT_FDCWD, _AT_RECURSIVE = -100, 0x8000
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _PR_SET_NO_NEW_PRIVS = 22, 2, 38
_CAPABILITY_VERSION_3 = 0x20080522
_CANNOT_RUN_STATUS = 126

_libc = ctypes.CDLL(None, use_errno=True)


class Plan(TypedDict):
    """What the host tells the launcher."""

    env: dict[str, str]
    folder: str
    read: list[str]
    write: list[str]
    listed: list[str]
    devices: list[str]
    seccomp_filter: str


def landlock_version() -> int:
    """0 if the kernel has none."""
    try:
        return _call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def _call(function: str, *arguments: int | bytes) -> int:
    typed = [ctypes.c_long(one) if isinstance(one, int) else one for one in arguments]
    result: int = getattr(_libc, function)(*typed)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def _make_mounts_read_only(writable: list[str]) -> None:
    """Landlock does not cover a file's mode and times. A read-only mount does."""
    assert sys.platform == "linux"
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    paths = [os.fsencode(path) for path in writable]
    for path in paths:
        _call("mount", path, path, 0, _MS_BIND | _MS_REC, 0)
    read_only = struct.pack("=4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _AT_FDCWD, b"/", _AT_RECURSIVE, read_only, len(read_only))
    read_write = struct.pack("=4Q", 0, _MOUNT_ATTR_RDONLY, 0, 0)
    for path in paths:
        _call(
            "syscall", _MOUNT_SETATTR, _AT_FDCWD, path, _AT_RECURSIVE, read_write, len(read_write)
        )


def _can_change_mounts() -> bool:
    """It is tried in another process, since a step that fails halfway cannot be undone."""
    assert sys.platform == "linux"
    if (child := os.fork()) == 0:
        try:
            _make_mounts_read_only([])
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def _restrict_files(plan: Plan) -> None:
    handled = struct.pack("=3Q", _ALL_RIGHTS, 0, _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS)
    ruleset = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for paths, rights in (
        (plan["read"], _READ_RIGHTS),
        (plan["write"], _WRITE_RIGHTS),
        (plan["listed"], _READ_DIR),
        (plan["devices"], _READ_FILE | _WRITE_FILE),
    ):
        for path in paths:
            _allow(ruleset, path, rights)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _allow(ruleset: int, path: str, rights: int) -> None:
    assert sys.platform == "linux"
    try:
        descriptor = os.open(path, os.O_PATH)
    except (FileNotFoundError, PermissionError):
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _FILE_RIGHTS
    _call(
        "syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0
    )
    if path.startswith("/proc/"):
        # A rule is for an inode, and /proc may make a new one for a file that nobody has open.
        os.set_inheritable(descriptor, True)
    else:
        os.close(descriptor)


def _drop_capabilities() -> None:
    """With no_new_privs set, not even root gets them back when it runs a program."""
    _call("capset", struct.pack("=Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def _filter_system_calls(code: bytes) -> None:
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    _call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0)


def _confine_and_run(plan: Plan, command: list[str]) -> None:
    assert sys.platform == "linux"
    if _can_change_mounts():
        _make_mounts_read_only(plan["write"])
    os.chdir(plan["folder"])
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _restrict_files(plan)
    _drop_capabilities()
    _filter_system_calls(bytes.fromhex(plan["seccomp_filter"]))
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(command[0], command, plan["env"])


def main() -> None:
    with os.fdopen(int(sys.argv[1]), "rb") as file:
        plan: Plan = json.load(file)
    try:
        _confine_and_run(plan, sys.argv[2:])
    except (OSError, ValueError) as error:
        print(f"{sys.argv[2]} could not be started in its sandbox: {error}", file=sys.stderr)
        sys.exit(_CANNOT_RUN_STATUS)


if __name__ == "__main__":
    main()
