"""Finding lines in the text files below a folder."""

from collections.abc import Callable, Iterator
from pathlib import Path

from trunkline_common.errors import Failure
from trunkline_files.disk import open_file
from trunkline_files.encoding import SAMPLE_BYTES, detect, require_text
from trunkline_files.ignored import Ignored
from trunkline_files.names import shown
from trunkline_files.output import Output, take
from trunkline_files.patterns import Matcher, Regex
from trunkline_files.walk import Visit, Walk

_BLOCK_CHARS = 1024 * 1024
_EXCERPT_BYTES = 600


def grep(root: Path, start: Path, regex: Regex, wanted: Matcher) -> Output:
    if start.is_dir():
        ignored = Ignored(root, start)
        walk = Walk(start, lambda visit: ignored(Path(visit.entry.path), visit.is_folder))
        lines = _in_folder(walk, regex, wanted)
    else:
        with open_file(start) as file:
            require_text(start, file.read(SAMPLE_BYTES))
        walk = Walk(start.parent, skip=lambda _: True)
        lines = _in_file(start, regex, walk.out_of_time)
    found, cut = take(lines)
    return Output("\n".join(found) or "No matches found", walk.note(cut))


def _in_folder(walk: Walk, regex: Regex, wanted: Matcher) -> Iterator[str]:
    for visit in walk:
        if _is_file(visit) and wanted(visit.relative):
            try:
                yield from _in_file(Path(visit.entry.path), regex, walk.out_of_time)
            except (OSError, Failure):
                walk.unreadable += 1


def _is_file(visit: Visit) -> bool:
    return visit.entry.is_file(follow_symlinks=False)


def _in_file(path: Path, regex: Regex, out_of_time: Callable[[], bool]) -> Iterator[str]:
    with open_file(path) as file:
        encoding = detect(file.read(SAMPLE_BYTES))
        if encoding is None:
            return
        line = 1
        with encoding.reader(file, newline=None) as stream:
            # A call into RE2 for each line would cost far more than the matching.
            while (text := stream.read(_BLOCK_CHARS)) and not out_of_time():
                block = (text + stream.readline(_BLOCK_CHARS)).encode()
                for lines_before, excerpt in _in_block(block.removesuffix(b"\n"), regex):
                    yield f"{shown(path)}:{line + lines_before}:{excerpt}"
                line += block.count(b"\n")


def _in_block(block: bytes, regex: Regex) -> Iterator[tuple[int, str]]:
    position = lines_before = 0
    while position <= len(block) and (found := regex.search(block, position)):
        at = found.start()
        start, end = block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at)
        end = len(block) if end < 0 else end
        lines_before += block.count(b"\n", position, start)
        yield lines_before, _excerpt(block[start:end], at - start)
        position, lines_before = end + 1, lines_before + 1


def _excerpt(line: bytes, at: int) -> str:
    start = max(min(at - _EXCERPT_BYTES // 3, len(line) - _EXCERPT_BYTES), 0)
    end = start + _EXCERPT_BYTES
    text = line[start:end].decode(errors="ignore")
    return ("…" if start else "") + text + ("…" if end < len(line) else "")
