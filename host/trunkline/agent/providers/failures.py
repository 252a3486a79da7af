"""An exception of pydantic-ai or a provider's SDK as our `ModelError`."""

from collections.abc import Callable

import httpx2
from pydantic_ai import exceptions

from trunkline.agent.model_requests import ModelError
from trunkline.agent.providers.addresses import may_name_addresses

_TOO_LONG_PHRASES = (
    *("context_length", "context length", "context window", "context size"),
    *("too long", "too many tokens", "maximum number of tokens"),
)
_TRANSIENT_STATUSES = (408, 409, 429, 498)
"""Groq answers 498 when it has no capacity."""
_SETUP_STATUSES = (401, 402, 403, 404)
_SETUP_ERRORS = (
    exceptions.ModelAuthenticationError,
    exceptions.ModelNotFoundError,
    exceptions.ModelQuotaExceededError,
)


def explain_failure(error: Exception, url: str | None, mask: Callable[[str], str]) -> ModelError:
    """`mask` hides the key, which a provider may repeat in its error."""
    is_too_long = isinstance(error, exceptions.ModelContextWindowExceededError)
    needs_setup = isinstance(error, _SETUP_ERRORS)
    match error:
        case ModelError():
            return ModelError(mask(str(error)), is_transient=error.is_transient)
        case exceptions.ModelHTTPError(status_code=status):
            why = f"it answered HTTP {status}: {error.body}"
            says_too_long = any(phrase in why.lower() for phrase in _TOO_LONG_PHRASES)
            return ModelError(
                mask(why) if may_name_addresses() else f"it answered HTTP {status}.",
                is_transient=(status in _TRANSIENT_STATUSES or status >= 500) and not needs_setup,
                is_too_long=is_too_long or (status in (400, 413) and says_too_long),
                needs_setup=needs_setup or status in _SETUP_STATUSES,
                retry_after=error.retry_after,
            )
        case exceptions.ModelConnectionError() | httpx2.HTTPError() if not may_name_addresses():
            return ModelError("the connection to its provider failed.", is_transient=True)
        case exceptions.ModelConnectionError():
            return ModelError(mask(f"the connection to {url} failed: {error}"), is_transient=True)
        case exceptions.ModelRequestRejectedError() | exceptions.UserError():
            return ModelError(mask(str(error)), is_too_long=is_too_long, needs_setup=needs_setup)
        case exceptions.AgentRunError() | httpx2.HTTPError():
            why = mask(str(error)) or type(error).__name__
            return ModelError(why, is_transient=not needs_setup, needs_setup=needs_setup)
        case _:  # the SDKs raise anything at all for a reply of the wrong shape
            why = f"its reply could not be read ({type(error).__name__}: {error})"
            return ModelError(mask(why), is_transient=True)
