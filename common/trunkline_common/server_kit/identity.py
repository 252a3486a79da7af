"""The caller of one request: the connection's caller, or the principal that it acts for."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.caller import DELEGATE, LOCAL, PRINCIPAL_KEY, Caller
from trunkline_common.server_kit.validation_errors import describe_validation_error


class _Principal(BaseModel):
    name: str = Field(min_length=1)
    scopes: frozenset[str] = frozenset()
    attributes: dict[str, Any] = {}
    person: str | None = Field(default=None, min_length=1)
    approved_by: str | None = Field(default=None, min_length=1)


def identify_caller(meta: Mapping[str, Any], http_caller: Caller | None = None) -> Caller:
    """`http_caller` is the one that a request's token names. On stdio there is none."""
    if PRINCIPAL_KEY not in meta:
        return http_caller or LOCAL
    if http_caller and not http_caller.has_scope(DELEGATE):
        raise Failure(
            Code.PERMISSION_DENIED,
            f"{http_caller.name} may not call for someone else without the "
            f"'{DELEGATE}' scope. Do not retry; tell the user.",
        )
    try:
        principal = _Principal.model_validate(meta[PRINCIPAL_KEY])
    except ValidationError as error:
        message = f"The request's {PRINCIPAL_KEY} is malformed: {describe_validation_error(error)}"
        raise Failure(Code.PERMISSION_DENIED, message) from None
    return Caller(
        principal.name,
        principal.scopes,
        principal.attributes,
        person=principal.person or principal.name,
        approved_by=principal.approved_by,
    )
