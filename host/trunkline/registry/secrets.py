"""The secrets of a registry, and the one mask that keeps them inside the host."""

import os
import re
from collections.abc import Iterator
from typing import Self
from weakref import WeakSet

from trunkline.registry.credentials import credentials_in
from trunkline.registry.loading import Registry
from trunkline.registry.redaction import HIDDEN, Redactor

SHORTEST = 6
_MAX_CREDENTIALS_LEARNT = 100
# A password such as "postgres" is an ordinary word too, and a result may need that word.
_WORD = re.compile(r"[A-Za-z-]{1,11}|[0-9]{1,11}")
_SECTIONS = {
    "servers": {"__all__": {"args", "env", "url", "headers", "oauth"}},
    "models": {"__all__": {"api_key", "base_url", "options"}},
    "embeddings": True,
    "temporal": {"api_key"},
    "store": True,
}
_PROVIDER_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY")

_in_use = WeakSet["Secrets"]()


class Secrets:
    """Masks for a registry's credentials, and for the values of its other variables."""

    all: Redactor
    """For errors, logs and the record: credentials, and the value of every `${VAR}`."""
    credentials: Redactor
    """For results. A variable may hold a folder or a project, which a result must keep."""

    def __init__(self, registry: Registry, earlier: Self | None = None) -> None:
        """A server that still runs under an `earlier` registry may yet echo what that gave it."""
        self._variables = {
            value: f"${{{name}}}"
            for name, value in registry.secrets.items()
            if len(value) >= SHORTEST
        }
        self._own = {
            value: self._variables.get(value, HIDDEN)
            for value in _credentials(registry)
            if len(value) >= SHORTEST
        }
        tokens = (principal.token for principal in registry.settings.principals.values())
        self._own |= {token: self._variables.get(token, HIDDEN) for token in tokens if token}
        self._learnt: dict[str, str] = earlier._learnt | earlier._own if earlier else {}
        self._build()
        _in_use.add(self)

    def learn(self, token: str) -> None:
        """Mask a credential that is not in the registry, such as an OAuth token."""
        if len(token) >= SHORTEST and token not in self._learnt:
            self._learnt[token] = HIDDEN
            self._learnt = dict(list(self._learnt.items())[-_MAX_CREDENTIALS_LEARNT:])
            self._build()

    def without_credentials(self, text: str) -> str:
        """The same before and after a credential is replaced by a new one."""
        return self._unlabelled.text(text)

    def _build(self) -> None:
        known = self._learnt | self._own
        words = {v: label for v, label in known.items() if len(v) < SHORTEST or _WORD.fullmatch(v)}
        others = {value: label for value, label in known.items() if value not in words}
        self.labels = self._variables | known
        self.all = Redactor(self.labels)
        self.credentials = Redactor(others, words=words)
        self._unlabelled = Redactor(dict.fromkeys(self._own.keys() - words, HIDDEN))


def masked_for_log(line: str) -> str:
    """Libraries log URLs and messages too, and know nothing of any registry."""
    for secrets in list(_in_use):
        line = secrets.credentials.text(line)
    return line


def _credentials(registry: Registry) -> Iterator[str]:
    settings = registry.settings
    written = settings.model_dump(include=_SECTIONS, mode="json")
    for named in (written, registry.secrets, registry.defaults):
        yield from credentials_in("", named)
    if any(model.api_key is None and not model.base_url for model in settings.models.values()):
        yield from (os.environ.get(name, "") for name in _PROVIDER_KEYS)
