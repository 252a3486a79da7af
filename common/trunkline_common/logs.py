"""With LOG_FORMAT=json, each log record is one line of JSON on stderr."""

import json
import logging
import os
from datetime import UTC, datetime


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def json_handler() -> logging.Handler | None:
    """Return a handler that writes JSON, or None unless LOG_FORMAT is json."""
    if os.environ.get("LOG_FORMAT", "").lower() != "json":
        return None
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    return handler
