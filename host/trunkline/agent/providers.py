"""The one adapter to model providers. Nothing else imports pydantic-ai."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import httpx2
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings as RequestSettings
from pydantic_ai.tools import ToolDefinition

from trunkline.agent.data import Message, Part
from trunkline.agent.requests import ModelFault, Reply, Request
from trunkline.dialects.reader import BAD_ENDINGS
from trunkline.registry.schema import ModelSettings
from trunkline.store.rows import storable
from trunkline_common.json_values import Json

_OF_A_PART = ("id", "signature", "provider_name", "provider_details")
_OF_A_REPLY = ("model_name", "provider_name", "provider_url")
_TOO_LONG = (
    *("context_length", "context length", "context window", "context size"),
    *("too long", "too many tokens", "maximum number of tokens"),
)
_PASSING = (408, 409, 429)


class Provider:
    def __init__(self, settings: ModelSettings, mask: Callable[[str], str]) -> None:
        """`mask` is for errors, in which a provider may repeat its key."""
        self._settings, self._mask = settings, mask
        self._http = httpx2.AsyncClient(timeout=httpx2.Timeout(600, connect=10))
        try:
            self._model = _connect(settings, self._http)
        except exceptions.UserError as error:
            raise ModelFault("it needs an `api_key` in the registry") from error

    async def close(self) -> None:
        await self._http.aclose()

    async def send(self, request: Request, on_text: Callable[[str], None] | None) -> Reply:
        """One try. Always streamed: only then is a missing call id made up."""
        tools = [
            # Unless told otherwise, it closes free-form objects for OpenAI.
            ToolDefinition(
                name=t.name,
                description=t.description,
                parameters_json_schema=t.schema,
                strict=False,
            )
            for t in request.tools
        ]
        try:
            async with model_request_stream(
                self._model,
                _history(request.instructions, request.messages),
                model_settings=self._options(),
                model_request_parameters=ModelRequestParameters(function_tools=tools),
            ) as stream:
                async for event in stream:
                    if on_text and (text := _new_text(event)):
                        on_text(text)
                response = stream.get()
        except exceptions.ModelHTTPError as error:
            said, status = f"it answered HTTP {error.status_code}: {error.body}", error.status_code
            too_long = status in (400, 413) and any(sign in said.lower() for sign in _TOO_LONG)
            too_long |= isinstance(error, exceptions.ModelContextWindowExceededError)
            passing = status in _PASSING or status >= 500
            raise ModelFault(
                self._mask(said), passing=passing, too_long=too_long, wait=error.retry_after
            ) from None
        except exceptions.ModelContextWindowExceededError as error:
            raise ModelFault(self._mask(str(error)), too_long=True) from None
        except (exceptions.AgentRunError, httpx2.HTTPError) as error:
            raise ModelFault(self._mask(str(error)) or type(error).__name__, passing=True) from None
        except exceptions.UserError as error:
            raise ModelFault(self._mask(str(error))) from None
        except Exception as error:  # the SDKs raise anything at all for a reply of the wrong shape
            why = f"its reply could not be read ({type(error).__name__}: {error})"
            raise ModelFault(self._mask(why), passing=True) from error
        if not self._ended(response):
            raise ModelFault("its reply stopped before the end.", passing=True)
        reply = _reply(response)
        if reply.refused and reply.message.calls:
            raise ModelFault("its reply ended in a refusal or an error, so its calls were not run.")
        return reply

    def _ended(self, response: messages.ModelResponse) -> bool:
        """A stream that just stops may end in half an answer, or a call without its arguments."""
        if "finish_reason" in (response.provider_details or {}):
            return response.finish_reason != "error"
        if response.finish_reason == "content_filter":
            return True
        # Some compatible endpoints give no reason. Their usage comes last.
        return self._settings.provider == "openai" and response.usage.output_tokens > 0

    def _options(self) -> RequestSettings:
        settings, options = self._settings, dict[str, Any]()
        if settings.provider == "anthropic":  # it needs a cap, and caches only when asked to
            options["max_tokens"] = min(8192, settings.context_window // 5)
            options |= {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}
        if settings.provider == "openai-responses":  # else only for models that it knows by name
            options["openai_send_reasoning_ids"] = True
        return RequestSettings(**options | settings.options)


def _connect(settings: ModelSettings, http: httpx2.AsyncClient) -> Model:
    """The SDKs' own retries are off, so that there is one budget."""
    # A key in the environment is for the provider's own address, and must not go to another.
    key = settings.api_key or ("none" if settings.base_url else None)
    where: Json = {"base_url": settings.base_url, "api_key": key, "http_client": http}
    if settings.provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(settings.model, provider=GoogleProvider(**where))
    if settings.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AnthropicProvider(**where)
        anthropic.client.max_retries = 0
        return AnthropicModel(settings.model, provider=anthropic)
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    openai = OpenAIProvider(**where)
    openai.client.max_retries = 0
    kind = OpenAIChatModel if settings.provider == "openai" else OpenAIResponsesModel
    return kind(settings.model, provider=openai)


def _history(instructions: str, history: Sequence[Message]) -> list[messages.ModelMessage]:
    sent: list[messages.ModelMessage] = []
    pending: list[messages.ModelRequestPart] = []
    for message in history:
        if message.role != "model":
            pending.append(messages.UserPromptPart(message.text))
            continue
        sent += [messages.ModelRequest(pending)] if pending else []
        sent.append(
            messages.ModelResponse([_sent(part) for part in message.parts], **message.native)
        )
        pending = [_returned(call) for call in message.calls]
    return [*sent, replace(messages.ModelRequest(pending), instructions=instructions)]


def _sent(part: Part) -> messages.ModelResponsePart:
    if part.kind == "call":
        return messages.ToolCallPart(part.name, part.text, part.id, **part.native)
    kind = messages.TextPart if part.kind == "text" else messages.ThinkingPart
    return kind(part.text, **part.native)


def _returned(call: Part) -> messages.ModelRequestPart:
    assert call.answer, "a model is never sent a call without its result"
    return messages.ToolReturnPart(call.name, call.answer.text, call.id)


def _new_text(event: object) -> str | None:
    if isinstance(event, messages.PartStartEvent) and isinstance(event.part, messages.TextPart):
        return event.part.content
    if isinstance(event, messages.PartDeltaEvent) and isinstance(
        event.delta, messages.TextPartDelta
    ):
        return event.delta.content_delta
    return None


def _reply(response: messages.ModelResponse) -> Reply:
    parts: list[Part] = []
    for part in response.parts:
        native = _fields(part, _OF_A_PART)
        if isinstance(part, messages.ToolCallPart):
            text = part.args if isinstance(part.args, str) else json.dumps(part.args or {})
            name, id_ = storable(part.tool_name), storable(part.tool_call_id)
            parts.append(Part(kind="call", name=name, id=id_, text=storable(text), native=native))
        elif isinstance(part, messages.ThinkingPart):
            parts.append(Part(kind="thinking", text=storable(part.content), native=native))
        elif isinstance(part, messages.TextPart) and (
            part.content.strip() or part.provider_details
        ):
            parts.append(Part(kind="text", text=storable(part.content), native=native))
    message = Message(role="model", parts=parts, native=_fields(response, _OF_A_REPLY))
    usage, ending = response.usage, response.finish_reason
    details = response.provider_details or {}
    endings = (ending, str(details.get("finish_reason")).lower())
    refused = bool(details.get("refusal")) or any(one in BAD_ENDINGS for one in endings)
    return Reply(message, usage.input_tokens, usage.output_tokens, ending == "length", refused)


def _fields(holder: object, names: Sequence[str]) -> Json:
    return {name: value for name in names if (value := getattr(holder, name, None)) is not None}
