"""Reading runs that earlier versions stored. No other module of the agent knows their forms.

Format 1 had the fields of all modes in one object. Version 0.1.0 wrote it with fewer fields than
later versions did. It kept some facts only inside sentences and keys, so this module parses those.
"""

from trunkline.agent.data import RunWrites
from trunkline.calls.identity import request_digest
from trunkline.guard.failures import FailureDetails
from trunkline.store.rows import CallRow
from trunkline_common.errors import Code, Failure
from trunkline_common.json_values import Json, as_object, compact_json, digest

# The texts as format 1 stored them. They must not follow a change of today's wording.
_REPLAY_NOTICE = "[Not run again: this very write was already made. Its result was:]\n"
_STEP_STOPPED = "stopped the skill: "
_WRITE_NOTE = "WRITE "
_NOT_A_WRITE = "other:"
_SUB_AGENT_ID = "sub_"


def upgrade(stored: Json) -> Json:
    """A stored run in the current format."""
    return _from_format_1(stored) if stored["format"] == 1 else stored


def move_old_try_count(writes: RunWrites, name: str, arguments: object, new_key: str) -> None:
    """0.1.0 counted a write's failed tries under a digest of the call as it was spelt.

    That digest cannot be converted at load time, so the count moves when the call is made again.
    """
    if tries := writes.failed_tries.pop(digest([name, arguments])[:16], 0):
        writes.failed_tries.setdefault(new_key, tries)


def identify_old_write(row: CallRow) -> str:
    """A substitute for `RunCall.write`, which 0.1.0 did not store."""
    return request_digest(row["tool"], row["arguments"])


def _from_format_1(old: Json) -> Json:
    return {
        "format": 2,
        **_pick(old, "id", "conversation", "principal", "parent", "began", "goal", "budget"),
        **_pick(old, "state", "moves", "mode", "instructions", "usage", "replies"),
        **_pick(old, "work_is_masked"),
        "options": _pick(old, "project", "constraints", "require", "expect", "file"),
        "mode_state": _mode_state(old),
        "context": _context(old["context"], old["goal"]),
        "counted_sub_agents": [one for one in old["seen"] if one.startswith(_SUB_AGENT_ID)],
        "writes": _pick(
            old,
            "written",
            "skipped_repeats",
            key_prefix="write_key",
            failed_tries="write_tries",
            failed_positions="failed_places",
            refused_tools="refused",
            tool_call_ids="call_ids",
        ),
        "wait": _pick(old, "question", "form", "approval_ids"),
        "output": _pick(old, "answer", "reason", "warnings")
        | {"may_be_corrected": not old["repaired"]},
    }


def _pick(old: Json, *same_names: str, **old_names: str) -> Json:
    """The named fields, under their new names. One that is absent is left to its default."""
    names = {name: name for name in same_names} | old_names
    return {new_name: old[name] for new_name, name in names.items() if name in old}


def _mode_state(old: Json) -> Json:
    # A mask may have changed any key within `pending` and `last_result`, so none is required.
    pending = as_object(old["pending"])
    if question := _question(pending):
        return {"kind": "start", "question": question, "reply": pending.get("reply")}
    if old["state"] == "INIT" or old["mode"] == "auto":
        return {"kind": "start"}
    if old["mode"] == "skill":
        last_skill = next(reversed(old["context"]["subjects"]), "")
        return {
            "kind": "skill",
            "skill": pending.get("skill", last_skill),
            "inputs": pending.get("inputs", {}),
            "result": _skill_result(old) if pending else None,
        }
    if old["mode"] == "plan":
        return {
            "kind": "plan",
            **_pick(old, "outcomes", "sent", "replans", "may_repeat"),
            **_pick(old, steps="plan", is_accepted="planned", position_owners="place_owners"),
            "planner_messages": [_message(message) for message in old["plan_talk"]],
        }
    if old["mode"] == "file":
        return {"kind": "file", "notes": as_object(old["outcomes"].get("pieces")).get("text")}
    return {
        "kind": "react",
        **_pick(old, "tools", "mistakes", steps_without_progress="stale_steps"),
        "seen_results": [one for one in old["seen"] if not one.startswith(_SUB_AGENT_ID)],
    }


def _question(pending: Json) -> Json | None:
    if "options" in pending:
        shown_inputs = pending.get("inputs")
        return {"kind": "choice", "skills": pending["options"], "shown_inputs": shown_inputs}
    if "asked" in pending:
        return {
            "kind": "inputs",
            "skill": pending.get("skill", ""),
            "inputs": pending.get("inputs", {}),
            "asked": pending["asked"],
        }
    return None


def _skill_result(old: Json) -> Json | None:
    """A report was in `last_result`. A failure was only in the text of the call's result."""
    history = old["context"]["history"]
    if old["state"] not in ("CALLING_TOOL", "VALIDATING_RESULT"):
        return None
    answer = history[-1]["parts"][0]["answer"]
    if answer is None:
        return None
    if answer["status"] == "ok":
        result = as_object(old["last_result"])
        text = result.get("report") or compact_json(result.get("steps"))
        return {"kind": "report", "text": text, "is_partial": bool(result.get("partial"))}
    failure = Failure.from_text(answer["text"]) or Failure(Code.DOWNSTREAM_ERROR, answer["text"])
    details = FailureDetails.of(failure)
    return {
        "kind": "failure",
        "code": failure.code,
        "message": failure.message,
        "wrong_inputs": details.wrong_inputs,
        "step_statuses": details.step_statuses or {},
        "not_found": failure.message.partition(_STEP_STOPPED)[2] or None,
    }


def _context(old: Json, goal: str) -> Json:
    history = [_message(message) for message in old["history"]]
    for message in reversed(history):
        if message["role"] == "user" and message["parts"][0]["text"].startswith(goal):
            message["is_current_request"] = True
            break
    tokens, messages = old["measured"]
    return {
        **_pick(old, "summary", "evidence", unknown_writes="unknown", last_inputs="subjects"),
        "history": history,
        "user_notes": [{"text": text} for text in old["said"]],
        "call_notes": [
            {"text": text, "is_write": text.startswith(_WRITE_NOTE)} for text in old["ledger"]
        ],
        "measured": {"tokens": tokens, "messages": messages} if tokens else None,
    }


def _message(old: Json) -> Json:
    return _pick(old, "role", "native") | {"parts": [_part(part) for part in old["parts"]]}


def _part(old: Json) -> Json:
    if old["kind"] != "call":
        return _pick(old, "kind", "text", "native")
    signature = old.get("signature", "")
    return {
        **_pick(old, "kind", "name", "id", "native", "cut_off", "signature", arguments="text"),
        **_pick(old, invalid_arguments="garbled", refusal="objection", position="place"),
        "has_fingerprint": bool(signature) and not signature.startswith(_NOT_A_WRITE),
        "key": _key(old["key"]) if old["key"] else None,
        "answer": _answer(old["answer"]) if old["answer"] else None,
    }


def _key(text: str) -> Json:
    batch, failed_tries, position = text.rsplit("/", 2)
    return {"batch": batch, "failed_tries": int(failed_tries), "position": int(position)}


def _answer(old: Json) -> Json:
    return {
        **_pick(old, "status", "handle", is_write="wrote"),
        "body": old["text"].removeprefix(_REPLAY_NOTICE),
        "is_replay": old["text"].startswith(_REPLAY_NOTICE),
    }
