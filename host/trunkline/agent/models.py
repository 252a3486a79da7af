"""The three roles that models play, each asked under one budget of retries."""

import asyncio
import logging
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from trunkline.agent.data import Message, Usage
from trunkline.agent.requests import ModelFault, Reply, Request, head_of, tokens_of
from trunkline.registry.loader import Registry
from trunkline.registry.schema import ModelSettings
from trunkline.registry.secrets import Secrets

if TYPE_CHECKING:
    from trunkline.agent.providers import Provider

log = logging.getLogger(__name__)

Role = Literal["main", "planner", "helper"]

HOW_TO_SET = """\
Set one in the registry. A hosted model, or a local one (Ollama, llama.cpp):
  models:
    main: {provider: anthropic, model: MODEL, api_key: "${ANTHROPIC_API_KEY}"}
    main: {model: MODEL, base_url: "http://127.0.0.1:11434/v1", context_window: 32000}"""
_HELPER_SECONDS = 30


class Models:
    def __init__(self, registry: Registry, secrets: Secrets) -> None:
        self._secrets = secrets
        self.registry = registry
        self._providers: dict[str, Provider] = {}
        self._connecting = asyncio.Lock()

    def missing(self, role: Role = "main") -> str | None:
        """Why there is no model for the role."""
        name = self._name(role)
        if name not in self.registry.settings.models:
            return f"No model is set. {HOW_TO_SET}"
        return self.registry.disabled.get(("models", name))

    def settings(self, role: Role) -> ModelSettings:
        return self.registry.settings.models[self._name(role)]

    async def ask(
        self,
        role: Role,
        request: Request,
        usage: Usage,
        on_text: Callable[[str], None] | None = None,
        on_retry: Callable[[ModelFault], None] | None = None,
    ) -> Reply:
        """Raises `ModelFault`."""
        if why := self.missing(role):
            raise ModelFault(why)
        provider, tried = await self._provider(role), 0
        while True:
            try:
                reply = await provider.send(request, on_text)
            except ModelFault as fault:
                spent = tried >= self.registry.settings.limits.retries or (fault.wait or 0) > 60
                if spent or fault.too_long or not fault.passing:
                    raise
                if on_retry:
                    on_retry(fault)
                await asyncio.sleep((fault.wait or 0) + 0.5 * 2**tried * random.uniform(0.5, 1))
                tried += 1
            else:  # some endpoints report no usage, and the cap must hold all the same
                usage.requests += 1
                usage.input_tokens += reply.input_tokens or request.tokens
                usage.output_tokens += reply.output_tokens or tokens_of(reply.message)
                return reply

    async def consult(self, instructions: str, text: str, usage: Usage) -> str:
        """The helper's word, or nothing: its failure never fails a run."""
        if self.missing("helper"):
            return ""
        text = head_of(text, self.settings("helper").context_window // 2)
        try:
            async with asyncio.timeout(_HELPER_SECONDS):
                reply = await self.ask(
                    "helper", Request(instructions, [Message.of("user", text)]), usage
                )
        except (ModelFault, TimeoutError) as fault:
            log.info("the helper model failed: %s", fault)
            return ""
        return reply.message.text

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()

    def _name(self, role: Role) -> Role:
        return role if role in self.registry.settings.models else "main"

    async def _provider(self, role: Role) -> "Provider":
        def connect() -> "Provider":
            from trunkline.agent.providers import Provider

            return Provider(self.settings(role), self._secrets.in_errors.text)

        async with self._connecting:
            if (name := self._name(role)) not in self._providers:
                self._providers[name] = await asyncio.to_thread(connect)  # its imports take seconds
        return self._providers[name]
