"""The ways a request gets no result, sorted by what is known of its fate."""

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


class TimedOut(Lost):
    pass
