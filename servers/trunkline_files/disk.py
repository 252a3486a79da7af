"""Opening, replacing and moving files safely. Paths here are already resolved."""

import errno
import fcntl
import os
import secrets
import shutil
import stat
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from trunkline_common.errors import Code, Failure
from trunkline_files.names import shown

_REASONS = {
    errno.ENOENT: (Code.NO_DATA, "does not exist. Look for it with list_directory or search_files"),
    errno.ENOTDIR: (Code.INVALID_ARGUMENT, "names a file where a folder is needed"),
    errno.EEXIST: (Code.CONFLICT, "already exists, and is not a folder"),
    errno.ELOOP: (Code.INVALID_ARGUMENT, "leads into a loop of links"),
    errno.ENAMETOOLONG: (Code.INVALID_ARGUMENT, "is too long a name for this disk"),
    errno.EACCES: (Code.PERMISSION_DENIED, "is closed to the account that runs this server"),
    errno.EPERM: (Code.PERMISSION_DENIED, "is closed to the account that runs this server"),
    errno.EROFS: (Code.PERMISSION_DENIED, "is on a read-only disk"),
}
_changing = threading.Lock()


@contextmanager
def explained(path: str) -> Generator[None]:
    """Turns the system's errors about `path` into failures that a model can act on."""
    try:
        yield
    except OSError as error:
        other = (Code.DOWNSTREAM_ERROR, f"could not be used: {error.strerror or error}")
        code, reason = _REASONS.get(error.errno or 0, other)
        raise Failure(code, f"{path} {reason}.") from None


def open_file(path: Path) -> BinaryIO:
    """Only a regular file opens: a pipe would block for ever, and a device may never end."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        kind = "a folder: use list_directory" if stat.S_ISDIR(mode) else "a pipe, socket or device"
        raise Failure(Code.INVALID_ARGUMENT, f"{shown(path)} is not a file. It is {kind}.")
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def read_whole(path: Path, limit: int) -> bytes:
    with open_file(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        message = f"{shown(path)} is over this tool's limit of {limit:,} bytes."
        raise Failure(Code.INVALID_ARGUMENT, message)
    return data


def version(path: Path) -> tuple[int, int, int] | None:
    """A value that changes when the file does. None if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def changing(path: Path) -> Generator[None]:
    """Changes take turns: among our threads, and with other servers of ours on the same folder."""
    _require_folder_of(path)
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        # Some network disks cannot lock. `replace` still notices a change there.
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        with _changing:
            yield
    finally:
        os.close(folder)


def replace(path: Path, data: bytes, seen: tuple[int, int, int] | None) -> None:
    """Put `data` at `path` whole or not at all, unless its `version` is no longer `seen`."""
    if seen and not os.access(path, os.W_OK):
        raise Failure(Code.PERMISSION_DENIED, f"{shown(path)} is read-only.")
    draft = path.with_name(f".trunkline-{secrets.token_hex(8)}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with os.fdopen(os.open(draft, flags, 0o600 if seen else 0o666), "wb") as file:
            file.write(data)
            file.flush()
            if seen:
                _copy_permissions(path, draft)
            os.fsync(file.fileno())
        if version(path) != seen:
            message = f"Another program changed {shown(path)} just now. Read it again."
            raise Failure(Code.CONFLICT, message)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def move(source: Path, destination: Path) -> None:
    with changing(destination):
        if os.path.lexists(destination):
            message = f"{shown(destination)} already exists. Give a full path that is free."
            raise Failure(Code.CONFLICT, message)
        if destination.is_relative_to(source):
            raise Failure(Code.INVALID_ARGUMENT, "destination: a folder cannot move into itself.")
        try:
            source.rename(destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.move(source, destination)


def _require_folder_of(path: Path) -> None:
    if not path.parent.exists():
        message = f"The folder {shown(path.parent)} does not exist. Use create_directory first."
        raise Failure(Code.NO_DATA, message)


def _copy_permissions(original: Path, draft: Path) -> None:
    status = original.stat()
    # Anyone may keep a group that they are in, but only root may keep another's ownership.
    with suppress(PermissionError):
        os.chown(draft, -1, status.st_gid)
        os.chown(draft, status.st_uid, -1)
    shutil.copystat(original, draft)
    os.utime(draft)
