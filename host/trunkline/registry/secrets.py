"""The secrets of a registry, and the masks that keep them inside the host."""

import os
import re
from collections.abc import Iterator
from typing import Self
from weakref import WeakSet

from trunkline.registry.credentials import Found, credentials_in, holds_a_password
from trunkline.registry.loader import Registry
from trunkline.registry.redaction import HIDDEN, Redactor

SHORTEST = 6
RESULT_LABEL = re.compile(r"\[masked (?:\*\*\*|\$\{[^{}]+\})\]")
"""What stands for a credential in a result. A write that holds it would destroy the true value."""

_MAX_TOKENS_LEARNT = 100
# The passwords of development images and tutorials are ordinary words too, which results need.
_WORD = re.compile(r"postgres|password|secret|changeme|example|default|ollama|123456|.{1,5}")
_PLAINLY_NO_SECRET = re.compile(r"[^\W\d]{1,15}|[0-9]{1,6}|(?:~|\.{0,2})/[\w .~/-]*")
_SECTIONS = {
    "servers": {"__all__": {"command", "args", "env", "url", "headers", "oauth"}},
    "models": {"__all__": {"api_key", "base_url", "options"}},
    "embeddings": True,
    "temporal": {"api_key"},
    "store": True,
}
_PROVIDER_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY")

_in_use = WeakSet["Secrets"]()


class Secrets:
    """The more a reader needs the true text, the less is hidden from them."""

    in_record: dict[str, str]
    """Each text to hide, with its label: all below, and the value of every `${VAR}`."""
    in_errors: Redactor
    """Credentials, what may be one, and variables that are not plainly a word or a path."""
    in_results: Redactor
    """Credentials alone. A result must keep the id of a folder, or a project's name."""

    def __init__(self, registry: Registry, earlier: Self | None = None) -> None:
        """A server that still runs under the `earlier` registry may yet echo what that gave it."""
        self._variables = {
            value: f"${{{name}}}"
            for name, value in registry.secrets.items()
            if len(value) >= SHORTEST
        }
        found = [one for one in _find(registry) if len(one.value) >= SHORTEST]
        tokens = [principal.token for principal in registry.settings.principals.values()]
        self._credentials: set[str] = {one.value for one in found if one.certain} | set(
            filter(None, tokens)
        )
        self._doubtful = {one.value for one in found}
        self._replaced: set[str] = earlier._credentials - self._doubtful if earlier else set[str]()
        self._learnt: list[str] = earlier._learnt if earlier else []
        self._build()
        _in_use.add(self)

    def learn(self, token: str) -> None:
        """Mask a credential that is not in the registry, such as an OAuth token."""
        if len(token) >= SHORTEST and token not in self._learnt:
            self._learnt = [*self._learnt, token][-_MAX_TOKENS_LEARNT:]
            self._build()

    def without_credentials(self, text: str) -> str:
        """The same before and after a credential is replaced by a new one."""
        return self._unlabelled.text(text)

    def _build(self) -> None:
        def labels(values: set[str], form: str = "{}") -> dict[str, str]:
            return {value: form.format(self._variables.get(value, HIDDEN)) for value in values}

        credentials = self._credentials | self._replaced | set(self._learnt)
        words = set(filter(_WORD.fullmatch, credentials))
        short = {word for word in words if len(word) < SHORTEST}
        variables = {v for v in self._variables if not _PLAINLY_NO_SECRET.fullmatch(v)}
        self.in_record = labels(credentials | self._doubtful | set(self._variables))
        self.in_errors = Redactor(
            labels((credentials | self._doubtful | variables) - short), words=labels(short)
        )
        self.in_results = Redactor(
            labels(credentials - words, "[masked {}]"), words=labels(words, "[masked {}]")
        )
        self._unlabelled = Redactor(dict.fromkeys(self._credentials - words, HIDDEN))


def masked_for_log(line: str) -> str:
    """Libraries log URLs and messages too, and know nothing of any registry."""
    for secrets in list(_in_use):
        line = secrets.in_errors.text(line)
    return line


def _find(registry: Registry) -> Iterator[Found]:
    settings = registry.settings
    written = settings.model_dump(include=_SECTIONS, mode="json")
    for named in (written, registry.secrets, registry.defaults):
        yield from credentials_in("", named)
    for name, value in (registry.defaults | registry.secrets).items():
        if holds_a_password(name, value):
            yield Found(value)
    if any(model.api_key is None and not model.base_url for model in settings.models.values()):
        yield from (Found(os.environ.get(name, "")) for name in _PROVIDER_KEYS)
