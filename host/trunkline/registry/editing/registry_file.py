"""Editing registry.yaml. An edit is saved only if the file then loads and means what it should."""

import os
import stat
import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml
from filelock import FileLock, Timeout

from trunkline.registry.document import Document
from trunkline.registry.editing import yaml_edits
from trunkline.registry.ide.files import OWNER_ONLY, read_bytes, write_atomically
from trunkline.registry.loader import Registry, read_registry
from trunkline.registry.locations import edits_folder
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.json_values import Json, as_object, is_object

_SERVERS = "servers"
_NEW_REGISTRY = b"version: 1\n\nservers: {}\n"
_UTF16_CODECS = {BOM_UTF16_LE: "utf-16-le", BOM_UTF16_BE: "utf-16-be"}
_BOM = "\ufeff"
_LOCK_SECONDS = 30


@dataclass(frozen=True)
class RegistryEdit:
    """The content of the file after an edit, and the registry that it loads as."""

    content: bytes
    registry: Registry


class RegistryFile:
    """The registry's file as it was at one time. It need not exist, and it need not be valid."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._original = _read_if_present(path)
        self._content = _NEW_REGISTRY if self._original is None else self._original

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Generator[Self]:
        """The file as it is now. No other command edits it until the block ends."""
        target = path.resolve()
        try:
            lock_file = _create_edits_folder(target) / f"{target.name}.lock"
            with FileLock(lock_file, timeout=_LOCK_SECONDS):
                yield cls(path)
        except Timeout:
            raise TrunklineError(f"Another command is editing {path}. Try again.") from None
        except OSError as error:
            name = error.filename or path
            raise TrunklineError(f"Cannot write {name}: {error.strerror}.") from None

    @property
    def exists(self) -> bool:
        return self._original is not None

    def written_servers(self) -> Json:
        """The entries under `servers`, not validated."""
        return as_object(as_object(self._choose_parser()(self._content)).get(_SERVERS))

    def load(self) -> Registry:
        """Raises `UsageError`."""
        return read_registry(Document(self.path, content=self._content))

    def check_writable(self) -> None:
        if self.exists and not os.access(self.path, os.W_OK):
            raise TrunklineError(f"{self.path} is read-only.")

    def with_server(self, name: str, entry: Json) -> RegistryEdit:
        data = self._parse(self._content)
        if not is_object(data) and data is not None:
            raise UsageError(f"{self.path} must be a mapping of keys to values.")
        expected = as_object(data) | {_SERVERS: self.written_servers() | {name: entry}}
        content = self._edit(lambda text: yaml_edits.add_entry(text, _SERVERS, name, entry))
        return self._check(content, expected, self._parse)

    def without_server(self, name: str) -> RegistryEdit:
        parse = self._choose_parser()
        others = {key: entry for key, entry in self.written_servers().items() if key != name}
        expected = as_object(parse(self._content)) | {_SERVERS: others}
        content = self._edit(lambda text: yaml_edits.remove_entry(text, _SERVERS, name))
        return self._check(content, expected, parse)

    def back_up(self, label: str) -> Path:
        """Keep a copy that only the user can read. It replaces the last one with this label."""
        backup = _create_edits_folder(self.path) / f"{label}-{self.path.name}"
        write_atomically(backup, self._content, OWNER_ONLY)
        return backup

    def save(self, edit: RegistryEdit) -> None:
        """Call it within `locked`. An editor takes no lock, so the file is compared once more."""
        self.check_writable()
        if _read_if_present(self.path) != self._original:
            raise TrunklineError(f"{self.path} changed just now. Run the command again.")
        replace_file(self.path, edit.content)

    def _edit(self, change: Callable[[str], str]) -> bytes:
        codec = _UTF16_CODECS.get(self._content[:2], "utf-8")
        text = self._content.decode(codec)
        bom = _BOM if text.startswith(_BOM) else ""
        try:
            return (bom + change(text.removeprefix(bom))).encode(codec)
        except yaml_edits.CannotEdit:
            raise self._refusal() from None

    def _check(
        self, content: bytes, expected: Json, parse: Callable[[bytes], object]
    ) -> RegistryEdit:
        try:
            is_as_expected = parse(content) == expected
        except (UsageError, yaml.YAMLError):
            is_as_expected = False
        if not is_as_expected:
            raise self._refusal()
        return RegistryEdit(content, read_registry(Document(self.path, content=content)))

    def _refusal(self) -> TrunklineError:
        return TrunklineError(
            f"{self.path}: `{_SERVERS}` is written in a form that cannot be edited safely. "
            "Edit the file yourself. Nothing was changed."
        )

    def _parse(self, content: bytes) -> object:
        return Document(self.path, content=content).data

    def _choose_parser(self) -> Callable[[bytes], object]:
        """The registry's parser refuses more than YAML does, such as a key that is set twice."""
        try:
            self._parse(self._content)
        except UsageError as error:
            try:
                _parse_as_text(self._content)
            except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
                raise error from None
            return _parse_as_text
        return self._parse


def replace_file(path: Path, content: bytes, mode: int | None = None) -> None:
    """Write atomically, through a symbolic link. The owner stays, and the mode unless it is given.

    Only its owner can read a new file.
    """
    target = path.resolve()
    if not target.exists():
        write_atomically(target, content, OWNER_ONLY)
        return
    old = target.stat()
    write_atomically(target, content, stat.S_IMODE(old.st_mode) if mode is None else mode)
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(target, owner, group)


def _parse_as_text(content: bytes) -> object:
    return yaml.load(content, yaml.BaseLoader)


def _read_if_present(path: Path) -> bytes | None:
    try:
        return read_bytes(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _create_edits_folder(registry: Path) -> Path:
    folder = edits_folder(registry)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")  # a backup may hold secrets
    return folder
