"""Hiding the parts of notification URLs, which libraries put in their logs and errors."""

import logging
import re
from urllib.parse import quote, unquote, urlsplit

from trunkline.registry.notify_settings import NotifySettings

_LOGGERS = ("apprise", "httpx2", "urllib3.connectionpool")
_PART = re.compile(r"[^/:@?&=,#\s]{6,}")


class UrlMask(logging.Filter):
    """A mask for every longer part of some URLs. A token may be any part, and look like a word."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []

    def add(self, settings: NotifySettings) -> None:
        """From now on the libraries' logs hide this URL too."""
        found = _PART.findall(settings.url.partition("://")[2])
        parts = {form for part in found for form in (part, unquote(part), quote(unquote(part)))}
        if settings.is_webhook:
            parts.discard(urlsplit(settings.url).hostname or "")
        self._parts = sorted(parts.union(self._parts), key=len, reverse=True)
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self)

    def text(self, text: str) -> str:
        for part in self._parts:
            text = text.replace(part, "***")
        return text

    def filter(self, record: logging.LogRecord) -> bool:
        try:
            message = record.getMessage()
        except (TypeError, ValueError):  # a filter's error would reach the code that logs
            return False
        record.msg, record.args = self.text(message), None
        return True
