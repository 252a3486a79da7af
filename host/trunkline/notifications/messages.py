"""Events as short messages for people, in a chat or a mail."""

import re

from trunkline.store.rows import Event
from trunkline_common.json_values import Json
from trunkline_common.terminal import printable

# Chat services read these in plain text too, as mentions of everyone and as links with a label.
_MARKUP = re.compile(r"[<>]|\](?=\()|@(?=(?:all|channel|everyone|here|room)\b)", re.IGNORECASE)
_HARMLESS = {"<": "‹", ">": "›", "]": "] ", "@": "＠"}


def message_for(event: Event) -> tuple[str, str]:
    """The title and the body."""
    title, *lines = map(_as_text, _lines(event["type"], event["data"]))
    return f"Trunkline: {title}", "\n".join(filter(None, lines))


def _lines(type_: str, data: Json) -> list[str]:
    match type_:
        case "approval.requested":
            return [
                f"{data['person']} asks for approval",
                data["summary"],
                f"To decide: trunkline approvals approve {data['id']} (or reject)",
            ]
        case "approval.decided":
            until = data["standing_until"] if data["status"] == "approved" else None
            return [
                f"a request of {data['person']} was {data['status']}",
                data["summary"],
                f"By: {data['withdrawn_by'] or data['decided_by']}",
                f"Reason: {data['reason']}" if data["reason"] else "",
                f"{data['tool']} is allowed until {until}" if until else "",
            ]
        case "outcome.unknown":
            return [
                f"a call of {data['tool']} may or may not have happened",
                f"{data['person']} made it, and no answer came. Check in {data['server']}.",
                f"Then: trunkline calls settle {data['id']} --applied (or --not-applied)",
            ]
        case "pin.changed":
            return [
                f"{data['server']} changed its tools",
                ", ".join(data["tools"][:20]),
                "To see how: trunkline pins list",
            ]
        case "server.down":
            return [f"{data['server']} is down", data["reason"]]
        case _:  # a newer release that shares the store added it
            return [type_, type_]


def _as_text(line: str) -> str:
    one_line = printable(" ".join(line.split()))
    return _MARKUP.sub(lambda found: _HARMLESS[found[0]], one_line)
