"""What a server said of itself, and a copy on disk so that it need not start to say it again."""

import json
import logging
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from trunkline_common.json_values import Json, as_object, digest

log = logging.getLogger(__name__)

_FORMAT = 2


@dataclass(frozen=True)
class Listing:
    protocol: str
    capabilities: Json
    instructions: str | None
    tools: list[object]
    private: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    """For a tool that it offers in some sessions only, the principals of those sessions."""
    unaccepted: dict[str, Json | None] = field(default_factory=dict[str, Json | None])
    """The pinned definition of each tool that differs from it. None for one that is new."""


class Notes:
    """Values that can be worked out again, so a file that cannot be used counts as absent."""

    def __init__(self, folder: Path, subject: object = None) -> None:
        self._folder, self._subject = folder, subject

    def about(self, subject: object) -> "Notes":
        return Notes(self._folder, digest(subject))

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
            log.debug("a note was not kept: %s", error)

    def _path(self, key: object) -> Path:
        return self._folder / f"{digest([_FORMAT, self._subject, key])[:32]}.json"
