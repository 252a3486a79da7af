"""The ways in which a request to a source ends without a result."""

from trunkline_common.errors import Failure
from trunkline_common.protocol.errors import (
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    URL_ELICITATION_REQUIRED,
    RpcError,
)


class DeliveryError(Exception):
    """A request got no answer. The message completes "The server did not answer: ..."."""

    _public_reason = "no answer came"
    quotes_source = False
    """Whether the reason has the source's own words, which hooks must see as they do a result."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.is_reason_hidden = False

    def hide_reason(self) -> None:
        """For a caller who may not learn how the host reaches its servers."""
        self.args, self.is_reason_hidden = (self._public_reason,), True
        self.quotes_source = False

    def replace_reason(self, reason: str) -> None:
        self.args = (reason,)


class NotSent(DeliveryError):
    """The request certainly did not run, so a write is not held, and its caller may repeat it."""


class RefusedBeforeSending(NotSent):
    """The call was refused just before it would have been sent. Its caller gets `failure`."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure

    def replace_reason(self, reason: str) -> None:
        super().replace_reason(reason)
        self.failure = Failure(self.failure.code, reason, **self.failure.details)


class CannotStart(NotSent):
    """The source could not be started or connected to."""


class NoFreeConnection(CannotStart):
    """As many persons as the source allows have a connection. That does not mean it is down."""


class Unreachable(NotSent):
    """No connection could be made to the source's address."""


class RateLimited(NotSent):
    """The server is limiting requests. That does not mean that it is down."""


class SessionExpired(NotSent):
    """The server no longer knows our session."""


class CredentialsRejected(NotSent):
    """The server refused our credentials."""

    _public_reason = "the server refused a request"


class Forbidden(CredentialsRejected):
    """The server refused this request. The same credentials may do for another."""


class SignInNeeded(CredentialsRejected):
    """The server wants OAuth tokens that we do not have."""


class Lost(DeliveryError):
    """The request was sent and may have run. The outcome of a write is then unknown."""


class UnconfirmedError(Lost):
    """An error that may not be the server's: the SDK makes some up when an answer is lost."""

    def __init__(self, error: RpcError) -> None:
        super().__init__(f"no readable answer came ({error.message[:200]})")
        self.error = error


class FailedWhileRunning(Lost):
    """A call broke off with an error, so a write may be partly done. Its source is not down."""

    _public_reason = "it failed while it ran"
    quotes_source = True


class TimedOut(Lost):
    """No answer came within the tool's timeout."""


class ProtocolFailure(Failure):
    """A failure that a server sent as a JSON-RPC error. The gateway may pass that error on."""

    def __init__(self, failure: Failure, error: RpcError) -> None:
        super().__init__(failure.code, failure.message)
        self.details, self.error = failure.details, error

    @property
    def needs_client(self) -> bool:
        """Whether the server stopped because the client must first do or support something."""
        return self.error.code in (
            MISSING_REQUIRED_CLIENT_CAPABILITY,
            URL_ELICITATION_REQUIRED,
        )
