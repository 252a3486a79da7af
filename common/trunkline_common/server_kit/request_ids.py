"""Where a write's `request_id` is stored, so that one caller's id never answers another's."""

import json
import re

import sqlalchemy as sa

from trunkline_common.server_kit.caller import Caller

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_OWNED = "caller:"


def stored_id(caller: Caller, request_id: str) -> str:
    """A UUID cannot clash, and a host's retry must match even if its caller's name has changed."""
    if _UUID.fullmatch(request_id):
        return request_id
    return _OWNED + json.dumps([caller.name, request_id], ensure_ascii=False)


def has_id(requests: sa.Table, caller: Caller, request_id: str) -> sa.ColumnElement[bool]:
    """Matches the row of an earlier write with this id. Older stores have ids with no caller."""
    own = stored_id(caller, request_id)
    return requests.c.id.in_([own] if request_id.startswith(_OWNED) else [own, request_id])
