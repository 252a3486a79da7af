"""A child's stderr on its way to the server's log."""

from trunkline.registry.redaction import Redactor
from trunkline.registry.secrets import Secrets
from trunkline.sources.server_log import CUT_MARK, ServerLog

_MAX_LINE_BYTES = 64 << 10
_MIN_SECRET_LINE_CHARS = 8


class StderrLines:
    """Passes on only whole lines, because a secret that is split across reads cannot be masked."""

    def __init__(self, log: ServerLog) -> None:
        self._log = log
        self._partial = bytearray()
        self._is_cut = False
        """Whether the current line was too long. The rest of it is left out."""

    def feed(self, data: bytes) -> None:
        if self._is_cut:
            _, newline, data = data.partition(b"\n")
            self._is_cut = not newline
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            self._pass_on(self._partial + whole + newline)
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > _MAX_LINE_BYTES:
            self._shorten_partial()

    def end(self) -> None:
        if self._partial:
            self._pass_on(self._partial)
            self._partial.clear()

    def _shorten_partial(self) -> None:
        """A progress bar ends its lines with a carriage return alone."""
        whole, _, self._partial = self._partial.rpartition(b"\r")
        if whole:
            self._pass_on(whole)
        if len(self._partial) > _MAX_LINE_BYTES:
            self._pass_on(self._partial + CUT_MARK.encode())
            self._partial.clear()
            self._is_cut = True

    def _pass_on(self, data: bytearray) -> None:
        self._log.append(data.decode(errors="replace"))


def mask_stderr(secrets: Secrets, text: str) -> str:
    """A secret of several lines, such as a private key, may arrive a line at a time."""
    lines = {
        line: label
        for secret, label in secrets.in_record.items()
        if "\n" in secret or "\r" in secret
        for line in map(str.strip, secret.splitlines())
        if len(line) >= _MIN_SECRET_LINE_CHARS
    }
    return Redactor(lines).text(secrets.in_errors.text(text))
