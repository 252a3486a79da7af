"""JSON Lines of `id`, `title` and `text`: one document to a line."""

from pathlib import Path
from typing import Any

from trunkline_common.tables import read_records
from trunkline_knowledge.cleanup import clean_label
from trunkline_knowledge.documents import Contents, Document, Section

_MAX_ID_CHARS = 1000


def read(path: Path) -> Contents:
    documents: dict[str, Document] = {}
    skipped: dict[str, list[str]] = {}
    for line, record in read_records(path):
        fields = {key.strip().lower(): value for key, value in record.items()}
        id = clean_label(_first_text(fields, "id", "_id"), _MAX_ID_CHARS) or f"{path.name}:{line}"
        title, text = _first_text(fields, "title"), _first_text(fields, "text", "content", "body")
        if not (text or title):
            skipped.setdefault("no title or text", []).append(str(line))
        elif id in documents:
            skipped.setdefault("an id that an earlier line has", []).append(str(line))
        else:
            documents[id] = Document(title, [Section("", text or title)], id)
    problems = [
        f"skipped for {reason}: line {', '.join(lines)}" for reason, lines in skipped.items()
    ]
    return Contents(list(documents.values()), problems=problems)


def _first_text(fields: dict[str, Any], *names: str) -> str:
    values = (fields.get(name) for name in names)
    texts = (str(value).strip() for value in values if isinstance(value, str | int | float))
    return next(filter(None, texts), "")
