"""The failures that the guards raise most, and the details that the host puts in a failure."""

from dataclasses import dataclass
from typing import Self

from trunkline.sources.refusals import SECRET_DETAIL, SIGN_IN_DETAIL
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import as_array, as_object

DO_NOT_RETRY = "Do not try again; tell the user."
DO_NOT_RESEND = "Do not send it again: check with a tool that reads, or tell the user."

WRITTEN, REFUSED_APPROVAL = "written", "refused_approval"
HOST_DETAILS = (
    *("call_id", "approval_id", "retry_after", "steps", "inputs", WRITTEN, REFUSED_APPROVAL),
    *(SECRET_DETAIL, SIGN_IN_DETAIL),
)
"""These hold ids and names, and never a secret."""
NOT_FOUND = "not_found"
"""The key of `FailureDetails.not_found`. It holds text, so it is masked."""


@dataclass(frozen=True)
class FailureDetails:
    """A failure's details, typed. The failure may have come as JSON, so each one is checked."""

    approval_id: str | None
    """The approval that the call waits for."""
    call_id: str | None
    """The write whose outcome is unknown."""
    step_statuses: dict[str, str] | None
    """Set if a workflow stopped partway. The same call continues it."""
    stopped_partway: bool
    """It is a workflow or code that may have written. The same call continues it."""
    has_written: bool
    """It stopped partway, after a write that was applied or whose outcome is unknown."""
    refused_approval: str | None
    """The request for approval that was rejected or withdrawn."""
    wrong_inputs: list[str]
    """The workflow's inputs that a check refused."""
    is_failed_check: bool
    """A step's `check` was false. It may have read no input."""
    not_found: str | None
    """If a workflow stopped because a step found nothing or refused a value, its message."""
    needs_secret: str | None
    """The name of a secret that the person must set, or set again."""
    needs_sign_in: str | None
    """The server that the person must sign in to."""

    @classmethod
    def of(cls, failure: Failure) -> Self:
        details = failure.details
        approval_id, call_id = details.get("approval_id"), details.get("call_id")
        not_found, refused = details.get(NOT_FOUND), details.get(REFUSED_APPROVAL)
        secret, server = details.get(SECRET_DETAIL), details.get(SIGN_IN_DETAIL)
        return cls(
            approval_id if isinstance(approval_id, str) else None,
            call_id if isinstance(call_id, str) else None,
            as_object(details["steps"]) if "steps" in details else None,
            "steps" in details or WRITTEN in details,
            WRITTEN in details,
            refused if isinstance(refused, str) else None,
            list(map(str, as_array(details.get("inputs")))),
            "inputs" in details,
            not_found if isinstance(not_found, str) else None,
            secret if isinstance(secret, str) else None,
            server if isinstance(server, str) else None,
        )


def must_wait(failure: Failure) -> bool:
    """Whether a person has to act before the same call can go on."""
    return failure.code in (Code.APPROVAL_REQUIRED, Code.OUTCOME_UNKNOWN)


def without_advice(message: str) -> str:
    """A message for a person: without the last sentence, if that tells a model what to do.

    The audit log stores only the text, so the two sentences are constants that are matched whole.
    """
    return message.removesuffix(f" {DO_NOT_RETRY}").removesuffix(f" {DO_NOT_RESEND}")


def denied(message: str) -> Failure:
    return Failure(Code.PERMISSION_DENIED, message)


def unavailable(source: str, reason: str | None) -> Failure:
    """Give a `reason` that may name a command, a path or an address only if `may_see_reasons`."""
    why = f": {reason.rstrip('.')}" if reason else ""
    return Failure(
        Code.UNAVAILABLE,
        f"The server {source} is unavailable{why}. Nothing was changed. "
        "Try later, or tell the user.",
    )
