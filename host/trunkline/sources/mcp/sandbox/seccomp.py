"""The filter of system calls that both mechanisms apply, as a classic BPF program."""

import errno
import platform
import socket
import struct
import sys
from collections.abc import Sequence

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NUMBERS = {  # on x86_64, and on aarch64
    "socket": (41, 198),
    "socketpair": (53, 199),
    "setpgid": (109, 154),
    "setsid": (112, 157),
    "prlimit64": (302, 261),
    "io_uring_setup": (425, 425),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "semctl": (66, 191),
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
}
# io_uring can open sockets with no system call, and the user's keyring holds secrets.
_ALWAYS_ABSENT = ("io_uring_setup", "add_key", "request_key", "keyctl")
_SHARED_MEMORY_AND_QUEUES = [
    name for name in _NUMBERS if name.startswith(("mq", "msg", "sem", "shm"))
]
_FIRST_X32_NUMBER = 0x40000000

_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENT_OFFSETS = 0, 4, (16, 24)
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_SOCKET_TYPE_MASK = 0xF

_Code = list[bytes]


def is_supported() -> bool:
    return platform.machine() in _ARCHITECTURES and sys.maxsize > 2**32


def build_filter(*, network: bool, has_namespaces: bool) -> bytes:
    """`has_namespaces` says that the process has PID and IPC namespaces of its own."""
    assert sys.platform == "linux"
    # Never AF_UNIX, which can lead to a service that runs commands, such as Docker.
    families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if network else []
    # One end of a pair of datagram sockets could send to any address.
    pair_types = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    rules = {name: [_fail(errno.ENOSYS)] for name in _ALWAYS_ABSENT}
    rules["socket"] = _allow_only(0, families)
    rules["socketpair"] = _allow_only(1, pair_types, _SOCKET_TYPE_MASK)
    if not has_namespaces:
        rules |= {name: [_fail(errno.ENOSYS)] for name in _SHARED_MEMORY_AND_QUEUES}
        # With a limit on its CPU time, a process could end the host.
        rules["prlimit64"] = _allow_only(0, [0])
        # These succeed and do nothing, so no process leaves the group that the host ends.
        rules["setsid"] = rules["setpgid"] = [_fail(0)]
    column = list(_ARCHITECTURES).index(platform.machine())
    code = [
        _instruction(_LOAD, _ARCHITECTURE_OFFSET),
        _instruction(_JUMP_IF_EQUAL, _ARCHITECTURES[platform.machine()], skip_if_true=1),
        _fail(errno.ENOSYS),
        _instruction(_LOAD, _NUMBER_OFFSET),
        _instruction(_JUMP_IF_AT_LEAST, _FIRST_X32_NUMBER, skip_if_false=1),
        _fail(errno.ENOSYS),
    ]
    for name, rule in rules.items():
        code += _if_equal(_NUMBERS[name][column], rule)
    return b"".join([*code, _instruction(_RETURN, _ALLOW)])


def _allow_only(argument: int, values: Sequence[int], mask: int = 0xFFFFFFFF) -> _Code:
    code = [_instruction(_LOAD, _ARGUMENT_OFFSETS[argument]), _instruction(_AND, mask)]
    for value in values:
        code += _if_equal(value, [_instruction(_RETURN, _ALLOW)])
    return [*code, _fail(errno.EACCES)]


def _if_equal(value: int, code: _Code) -> _Code:
    return [_instruction(_JUMP_IF_EQUAL, value, skip_if_false=len(code)), *code]


def _fail(number: int) -> bytes:
    return _instruction(_RETURN, _ERRNO | number)


def _instruction(
    operation: int, operand: int, *, skip_if_true: int = 0, skip_if_false: int = 0
) -> bytes:
    return struct.pack("=HBBI", operation, skip_if_true, skip_if_false, operand)
