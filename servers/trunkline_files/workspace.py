"""The files under the roots, addressed by the paths that callers type. No MCP in here."""

import mimetypes
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trunkline_common.errors import Code, Failure
from trunkline_files import disk, limits
from trunkline_files.output import Output
from trunkline_files.reading import read_lines
from trunkline_files.roots import Roots
from trunkline_files.turns import Turns


class Workspace:
    def __init__(self, roots: Roots) -> None:
        self.roots = roots
        self._turns = Turns()

    @contextmanager
    def at(self, path: str) -> Generator[Path]:
        """The real place of `path`, which stays inside the roots for the length of the block."""
        with self._turns.shared(), disk.explained(path):
            yield self.roots.resolve(path)

    def read_several(self, paths: Sequence[str]) -> Output:
        """The files share one result's room. One that fails does not fail the others."""
        sections: list[str] = []
        notes: list[str] = []
        room = limits.RESULT_CHARS
        for path in paths:
            try:
                with self.at(path) as file:
                    output = read_lines(file, room=room)
            except Failure as failure:
                sections.append(f"{path}: Error - {failure.message}")
                continue
            sections.append(f"{path}:\n{output.text}\n")
            room -= len(output.text)
            if output.note:
                notes.append(f"{path}: {output.note}")
        return Output("\n---\n".join(sections), " ".join(notes) or None)

    def read_media(self, path: str) -> tuple[bytes, str, str]:
        """The file's bytes, MIME type and URI."""
        with self.at(path) as file:
            data = disk.read_whole(file, limits.MEDIA_BYTES)
        mime_type, compression = mimetypes.guess_type(file)
        known = None if compression else mime_type
        return data, known or "application/octet-stream", file.as_uri()

    def move(self, source: str, destination: str) -> None:
        with self._turns.alone(), disk.explained(source):
            origin = self.roots.entry(source)
            if any(root.is_relative_to(origin) for root in self.roots.folders):
                message = f"{source} is, or holds, an allowed directory. It cannot move."
                raise Failure(Code.PERMISSION_DENIED, message)
            origin.lstat()
            with disk.explained(destination):
                disk.move(origin, self.roots.entry(destination))
