"""Where a write's `request_id` is stored, so that one caller's id never answers another's."""

import json
import re

from trunkline_common.serving.caller import Caller

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_OWNED = "caller:"


def stored_id(caller: Caller, request_id: str) -> str:
    """A UUID cannot clash, and a host's retry must match even if its caller's name has changed."""
    if _UUID.fullmatch(request_id):
        return request_id
    return _OWNED + json.dumps([caller.name, request_id], ensure_ascii=False)


def earlier_ids(caller: Caller, request_id: str) -> list[str]:
    """What an earlier write with this id may be stored as. Older stores have ids with no caller."""
    own = stored_id(caller, request_id)
    return [own] if request_id.startswith(_OWNED) else [own, request_id]
