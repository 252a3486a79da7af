"""Reading a file by its extension. Each format's library is imported on first use."""

from importlib import import_module
from pathlib import Path

from trunkline_common.errors import FileError, TrunklineError
from trunkline_knowledge.documents import Contents

READER_VERSION = 3
"""Increase this when a reader's output changes. Every file is then read again."""

MAX_FILE_BYTES = 250_000_000

_READERS = {
    "markdown": (".md", ".markdown", ".mdx"),
    "plain": (".txt", ".text", ".rst", ".log", ".adoc", ".wiki", ".mediawiki", ".textile"),
    "web": (".html", ".htm", ".xhtml", ".confluence"),
    "web_archive": (".mht", ".mhtml", ".doc", ".xml"),
    "pdf": (".pdf",),
    "word": (".docx", ".docm", ".dotx", ".dotm"),
    "slides": (".pptx", ".pptm", ".ppsx", ".potx"),
    "sheets": (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"),
    "records": (".jsonl", ".ndjson"),
}
_BY_EXTENSION = {extension: name for name, known in _READERS.items() for extension in known}


def reader_for(path: Path) -> str | None:
    if path.name.lower() in ("glossary.yaml", "glossary.yml"):
        return "glossary"
    return _BY_EXTENSION.get(path.suffix.lower())


def read(path: Path) -> Contents:
    """Read a file. Damage is reported in `problems`. OSError means that it cannot be opened."""
    if (name := reader_for(path)) is None:
        return Contents(problems=["this kind of file is not read; save it as PDF, DOCX or text"])
    reader = import_module(f"{__name__}.{name}")
    with path.open("rb") as stream:
        stream.read(1)
    if path.stat().st_size > MAX_FILE_BYTES:
        return Contents(problems=[f"is larger than {MAX_FILE_BYTES:,} bytes; split it"])
    try:
        return reader.read(path)
    except FileError as error:
        problem = error.problem
    except TrunklineError as error:  # from a reader in this package, which does not name the file
        problem = str(error)
    except OSError as error:
        problem = error.strerror or str(error)
    except Exception as error:
        # A damaged file can fail anywhere in a parser, and must not stop the other files.
        kind = path.suffix[1:].upper()
        problem = f"is damaged, encrypted or not {kind} ({type(error).__name__}: {error!s:.200})"
    return Contents(problems=[problem.rstrip(".")])
