"""The ways a request gets no result, sorted by what is known of its fate."""

from mcp import MCPError

MAX_MESSAGE_BYTES = 64 << 20
TOO_LARGE = f"it sent a message of more than {MAX_MESSAGE_BYTES >> 20} MB"


class Fault(Exception):
    """The message completes the sentence "The server did not answer: ..."."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class NotSent(Fault):
    """The request provably did not run."""


class CannotStart(NotSent):
    """There is no link to send it on."""


class SessionGone(NotSent):
    """The server has forgotten our session."""


class Rejected(NotSent):
    """The server refused our credentials."""


class Lost(Fault):
    """The request left, and may have run."""


class Unproven(Lost):
    """An error came, and it may be the SDK's stand-in for an answer that was lost."""

    def __init__(self, error: MCPError) -> None:
        super().__init__(f"no readable answer came ({error.message[:200]})")
        self.error = error


class TimedOut(Lost):
    pass
