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
from typing import BinaryIO, NamedTuple

from trunkline_common.errors import Code, Failure
from trunkline_files.names import display_name

_ERRORS_BY_ERRNO = {
    errno.ENOENT: (Code.NO_DATA, "does not exist. Look for it with list_directory or search_files"),
    errno.ENOTDIR: (Code.INVALID_ARGUMENT, "names a file where a folder is needed"),
    errno.EEXIST: (Code.CONFLICT, "already exists, and is not a folder"),
    errno.ELOOP: (Code.INVALID_ARGUMENT, "leads into a loop of links"),
    errno.ENAMETOOLONG: (Code.INVALID_ARGUMENT, "is too long a name for this disk"),
    errno.EACCES: (
        Code.PERMISSION_DENIED,
        "is not accessible to the account that runs this server",
    ),
    errno.EPERM: (Code.PERMISSION_DENIED, "is not accessible to the account that runs this server"),
    errno.EROFS: (Code.PERMISSION_DENIED, "is on a read-only disk"),
}
_change_lock = threading.Lock()


class FileVersion(NamedTuple):
    """The parts of a file's status that change when its content does."""

    inode: int
    size: int
    modified_ns: int


@contextmanager
def translate_errors(path: str) -> Generator[None]:
    """Turn an OSError about `path` into a failure that a model can act on."""
    try:
        yield
    except OSError as error:
        fallback = (Code.DOWNSTREAM_ERROR, f"could not be used: {error.strerror or error}")
        code, reason = _ERRORS_BY_ERRNO.get(error.errno or 0, fallback)
        raise Failure(code, f"{path} {reason}.") from None


def open_file(path: Path) -> BinaryIO:
    """Open a regular file only: a pipe would block for ever, and a device may never end."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        kind = "a folder: use list_directory" if stat.S_ISDIR(mode) else "a pipe, socket or device"
        raise Failure(Code.INVALID_ARGUMENT, f"{display_name(path)} is not a file. It is {kind}.")
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def read_whole(path: Path, limit: int) -> bytes:
    with open_file(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        message = f"{display_name(path)} is over this tool's limit of {limit:,} bytes."
        raise Failure(Code.INVALID_ARGUMENT, message)
    return data


def version(path: Path) -> FileVersion | None:
    """Return the file's current version, or None if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return FileVersion(status.st_ino, status.st_size, status.st_mtime_ns)


@contextmanager
def lock_for_change(path: Path) -> Generator[None]:
    """Allow one change at a time, among our threads and other servers on the same folder."""
    _require_parent(path)
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        # Some network disks cannot lock. `replace` still notices a change there.
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        with _change_lock:
            yield
    finally:
        os.close(folder)


def replace(path: Path, data: bytes, expected_version: FileVersion | None) -> None:
    """Write `data` to `path` atomically, if the file still has `expected_version`."""
    if expected_version and not os.access(path, os.W_OK):
        raise Failure(Code.PERMISSION_DENIED, f"{display_name(path)} is read-only.")
    temporary = path.with_name(f".trunkline-{secrets.token_hex(8)}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with os.fdopen(
            os.open(temporary, flags, 0o600 if expected_version else 0o666), "wb"
        ) as file:
            file.write(data)
            file.flush()
            if expected_version:
                _copy_permissions(path, temporary)
            os.fsync(file.fileno())
        if version(path) != expected_version:
            message = f"Another program changed {display_name(path)} just now. Read it again."
            raise Failure(Code.CONFLICT, message)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def move(source: Path, destination: Path) -> None:
    with lock_for_change(destination):
        if os.path.lexists(destination):
            message = f"{display_name(destination)} already exists. Give a new full path."
            raise Failure(Code.CONFLICT, message)
        if destination.is_relative_to(source):
            raise Failure(Code.INVALID_ARGUMENT, "destination: a folder cannot move into itself.")
        try:
            source.rename(destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.move(source, destination)


def _require_parent(path: Path) -> None:
    if not path.parent.exists():
        message = (
            f"The folder {display_name(path.parent)} does not exist. Use create_directory first."
        )
        raise Failure(Code.NO_DATA, message)


def _copy_permissions(original: Path, temporary: Path) -> None:
    status = original.stat()
    # Any user may set a group that they belong to, but only root may set another owner.
    with suppress(PermissionError):
        os.chown(temporary, -1, status.st_gid)
        os.chown(temporary, status.st_uid, -1)
    shutil.copystat(original, temporary)
    os.utime(temporary)
