"""A cache on disk, so that a server need not start only to list its tools."""

import json
import logging
import tempfile
from pathlib import Path

from trunkline_common.json_values import Json, as_object, digest

log = logging.getLogger(__name__)

_FORMAT = 2


class DiskCache:
    """JSON values that can be computed again. A file that cannot be read counts as missing."""

    def __init__(self, folder: Path, namespace: object = None, prefix: str = "") -> None:
        self._folder, self._namespace, self._prefix = folder, namespace, prefix

    def namespace(self, name: object) -> "DiskCache":
        both = name if self._namespace is None else [self._namespace, name]
        return DiskCache(self._folder, digest(both), self._prefix)

    def of(self, person: str) -> "DiskCache":
        """The part for one person, which can be cleared alone."""
        return DiskCache(self._folder, self._namespace, f"{digest(person)[:32]}-")

    def clear(self) -> None:
        try:
            for path in list(self._folder.glob(f"{self._prefix}*.json")):
                path.unlink(missing_ok=True)
        except OSError as error:
            log.debug("the cache was not cleared: %s", error)

    def get(self, *key: object) -> Json:
        try:
            return as_object(json.loads(self._path(key).read_bytes()))
        except (OSError, ValueError):
            return {}

    def put(self, value: Json, *key: object) -> None:
        if value == self.get(*key):
            return
        try:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as draft:
                draft.write(json.dumps(value))
            Path(draft.name).replace(self._path(key))
        except OSError as error:
            log.debug("a value was not cached: %s", error)

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._prefix}{digest([_FORMAT, self._namespace, key])[:32]}.json"
