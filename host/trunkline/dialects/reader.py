"""The tool calls in what a model provider returned."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel

from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_array, as_object, is_array, is_object

Dialect = Literal["openai", "responses", "anthropic"]
MAX_CALLS = 1000
REFUSAL_FINISH_REASONS = ("content_filter", "refusal", "error", "safety", "other", "language")
"""Finish reasons of a reply that the provider stopped. The model may not have meant its calls."""


@dataclass(frozen=True)
class RequestedCall:
    """A tool call as a model wrote it. Nothing in it has been checked."""

    id: str
    name: str
    arguments: object
    cut_off: bool = False
    refusal: str | None = None
    """Why it must not run, if the reply as a whole shows that."""


def read_calls(reply: object) -> tuple[Dialect, list[RequestedCall]]:
    """From an assistant message, a whole response, or a response's list of items or blocks."""
    dialect, calls = _read(_as_json(reply))
    if len(calls) > MAX_CALLS:
        raise UsageError(f"The message has {len(calls)} tool calls; the limit is {MAX_CALLS}.")
    return dialect, [c if c.id else replace(c, id=f"call_{n}") for n, c in enumerate(calls)]


def _as_json(reply: object) -> object:
    """The providers' SDKs return pydantic models."""
    if isinstance(reply, BaseModel):
        return reply.model_dump(warnings=False)
    if is_object(reply):
        return {k: v if k in ("input", "arguments") else _as_json(v) for k, v in reply.items()}
    return [_as_json(item) for item in reply] if is_array(reply) else reply


def _read(reply: object) -> tuple[Dialect, list[RequestedCall]]:
    if is_array(reply):
        return _read_items([as_object(item) for item in reply])
    message = as_object(reply)
    if choices := as_array(message.get("choices")):
        choice = as_object(choices[0])
        if "message" not in choice:
            raise UsageError("This is one chunk of a stream. Route the whole message.")
        return "openai", _read_chat(as_object(choice["message"]), choice.get("finish_reason"))
    if is_array(message.get("output")):
        filtered = as_object(message.get("incomplete_details")).get("reason") == "content_filter"
        status = "failed" if filtered or message.get("error") else message.get("status")
        return "responses", _read_responses(message["output"], status)
    if is_object(message.get("message")):  # Ollama's own API, or one choice of a completion
        finish_reason = message.get("done_reason") or message.get("finish_reason")
        return "openai", _read_chat(message["message"], finish_reason)
    if message.get("tool_calls") or message.get("function_call"):
        return "openai", _read_chat(message, message.get("finish_reason"))
    if message.get("type") in ("function_call", "tool_use"):
        return _read_items([message])
    if message.get("role") == "assistant":
        return "anthropic", _read_anthropic(
            as_array(message.get("content")), message.get("stop_reason")
        )
    if error := message.get("error"):
        reason = as_object(error).get("message", error)
        raise UsageError(f"This is a provider's error, not a message: {reason}")
    raise UsageError(
        "This is not an assistant message. Give an OpenAI Chat Completions, OpenAI Responses or "
        "Anthropic message, or the whole response that holds it."
    )


def _read_items(items: list[Json]) -> tuple[Dialect, list[RequestedCall]]:
    kinds = {str(item.get("type")) for item in items}
    if "function_call_output" in kinds or any(item.get("role") == "user" for item in items):
        raise UsageError("This is a conversation. Route only the model's last message.")
    if "tool_use" in kinds:
        return "anthropic", _read_anthropic(items, None)
    if any("function" in item for item in items):
        return "openai", _read_chat({"tool_calls": items}, None)
    if len(items) == 1 and items[0].get("role") == "assistant":
        return _read(items[0])
    if any(item.get("type") is None for item in items):
        raise UsageError("This list holds neither Responses items nor Anthropic content blocks.")
    return "responses", _read_responses(items, None)


def _read_chat(message: Json, finish_reason: object) -> list[RequestedCall]:
    if message.get("function_call") and not message.get("tool_calls"):
        raise UsageError("This message uses `function_call`. Offer `tools`, not `functions`.")
    if not is_array(entries := message.get("tool_calls") or []):
        raise UsageError("`tool_calls` must be a list.")
    calls = [
        _read_call(entry.get("id"), as_object(entry.get("function")))
        for entry in _as_objects(entries)
    ]
    refused = str(finish_reason).lower() in REFUSAL_FINISH_REASONS or _has_refusal(message)
    return _mark_if_refused(_mark_if_cut_off(calls, finish_reason == "length"), refused)


def _read_responses(items: list[Any], status: object) -> list[RequestedCall]:
    calls = [
        replace(_read_call(item.get("call_id"), item), cut_off=item.get("status") == "incomplete")
        for item in _as_objects(items)
        if item.get("type") == "function_call"
    ]
    refused = status in ("failed", "cancelled") or any(map(_has_refusal, _as_objects(items)))
    return _mark_if_refused(_mark_if_cut_off(calls, status == "incomplete"), refused)


def _read_anthropic(blocks: list[Any], stop_reason: object) -> list[RequestedCall]:
    # Here a cut-off call arrives as valid JSON that lacks its end, so only the reason shows it.
    cut = stop_reason in ("max_tokens", "model_context_window_exceeded")
    calls = [
        replace(_read_call(block.get("id"), block, "input"), cut_off=cut and at == len(blocks) - 1)
        for at, block in enumerate(_as_objects(blocks))
        if block.get("type") == "tool_use"
    ]
    return _mark_if_refused(calls, stop_reason == "refusal")


def _has_refusal(message: Json) -> bool:
    parts = _as_objects(as_array(message.get("content")))
    return bool(message.get("refusal")) or any(part.get("type") == "refusal" for part in parts)


def _mark_if_refused(calls: list[RequestedCall], refused: bool) -> list[RequestedCall]:
    reason = "The reply ended in a refusal or an error, so none of its calls was run."
    return [replace(call, refusal=reason) for call in calls] if refused else calls


def _as_objects(values: list[Any]) -> list[Json]:
    return [as_object(value) for value in values]


def _read_call(id_: object, holder: Json, key: str = "arguments") -> RequestedCall:
    return RequestedCall(_as_text(id_), _as_text(holder.get("name")), holder.get(key))


def _as_text(value: object) -> str:
    return "" if value is None else str(value).encode(errors="replace").decode()


def _mark_if_cut_off(calls: list[RequestedCall], ran_out: bool) -> list[RequestedCall]:
    """Empty arguments mean `{}`, unless the reply ran out of tokens just before them."""
    if ran_out and calls and not str(calls[-1].arguments or "").strip():
        calls[-1] = replace(calls[-1], cut_off=True)
    return calls
