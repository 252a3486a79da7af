"""The secrets of a registry, and the redactors that keep them out of what the host sends."""

import copy
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Self
from weakref import WeakSet

from trunkline.registry.credentials import (
    Credential,
    find_credentials,
    find_credentials_in_arguments,
    is_ordinary_text,
    looks_like_password,
)
from trunkline.registry.loader import Registry
from trunkline.registry.model_settings import KEY_VARIABLES
from trunkline.registry.personal_secrets import names_in
from trunkline.registry.redaction import HIDDEN, Redactor

MIN_SECRET_LENGTH = 6
MAX_CACHED_PERSONS = 4096
RESULT_LABEL = re.compile(r"\[masked (?:\*\*\*|\$\{[^{}]+\})\]")
"""What replaces a credential in a result. A write that has it would overwrite the true value."""

_MAX_LEARNED_TOKENS = 100
_MAX_TOKENS_PER_PERSON = 20
# The passwords of development images and tutorials are ordinary words too, which results need.
_WEAK_PASSWORD = re.compile(
    r"postgres|password|secret|changeme|example|default|ollama|123456|.{1,5}"
)
_ORDINARY_VALUE = re.compile(r"[^\W\d]{1,15}|[0-9]{1,6}|(?:~|\.{0,2})/[\w .~/-]*")
_SECTIONS_WITH_CREDENTIALS = {
    "servers": {
        "__all__": {"command", "args", "env", "url", "headers", "oauth", "openapi", "query"}
    },
    "models": {"__all__": {"api_key", "base_url", "options"}},
    "embeddings": True,
    "temporal": {"api_key"},
    "gateway": {"issuer": {"client_secret"}},
    "store": True,
    "notify": {"__all__": {"url", "secret"}},
}

_OwnSecrets = tuple[tuple[str, str], ...]
"""One person's secrets and tokens, each with its label. The newest is last."""

_instances = WeakSet["Secrets"]()


class Secrets:
    """A registry's secrets, with a level of masking for each kind of output.

    The record hides the most. Results hide the least, because a model needs their true text.
    """

    in_record: dict[str, str]
    """Each text to hide, with its label: all that `in_errors` hides, and every `${VAR}`."""
    in_errors: Redactor
    """Hides credentials, possible credentials, and variables that are not a word or a path."""
    in_results: Redactor
    """Hides only credentials. A result must keep the id of a folder, or a project's name."""
    all_credentials: Redactor
    """As `in_results`, with no exception for a person's own secret that may be a name."""

    def __init__(self, registry: Registry, earlier: Self | None = None) -> None:
        """The credentials of `earlier` stay masked: a server that got them may still be running."""
        self._variables = {
            value: f"${{{name}}}"
            for name, value in registry.secrets.items()
            if len(value) >= MIN_SECRET_LENGTH
        }
        found = [
            credential
            for credential in _find_registry_credentials(registry)
            if len(credential.value) >= MIN_SECRET_LENGTH and not names_in([credential.value])
        ]
        principals = registry.settings.principals.values()
        tokens = {principal.token for principal in principals if principal.token}
        self._credentials: set[str] = tokens | {one.value for one in found if one.certain}
        self._possible_credentials = {one.value for one in found}
        self._previous_credentials: set[str] = set()
        self._learned_tokens: list[str] = []
        self._by_person: dict[str, _OwnSecrets] = earlier._by_person if earlier else {}
        self._own: dict[str, str] = {}
        if earlier:
            self._previous_credentials = earlier._credentials - self._possible_credentials
            self._learned_tokens = earlier._learned_tokens
        self._build_redactors()
        _instances.add(self)

    def learn(self, token: str) -> None:
        """Mask a credential that is not in the registry, such as an OAuth token."""
        if len(token) >= MIN_SECRET_LENGTH and token not in self._learned_tokens:
            self._learned_tokens = [*self._learned_tokens, token][-_MAX_LEARNED_TOKENS:]
            self._build_redactors()

    def learn_personal(self, person: str, value: str, label: str = HIDDEN) -> None:
        """Mask one person's own credential, in what `of` gives for them."""
        known = self._by_person.get(person, ())
        if len(value) >= MIN_SECRET_LENGTH and (value, label) not in known:
            tokens = [one for one in known if one[1] == HIDDEN][-_MAX_TOKENS_PER_PERSON:]
            named = [one for one in known if one[1] != HIDDEN][-_MAX_LEARNED_TOKENS:]
            self._by_person[person] = (*named, *tokens, (value, label))

    def of(self, person: str) -> Self:
        """These secrets, and the person's own.

        Others' are left out. Anyone could otherwise choose a "secret" that spoils every result.
        """
        own = self._by_person.get(person)
        return self._with_own(own) if own else self

    def learn_from(self, earlier: Self) -> None:
        """Take the tokens that `earlier` has learned since this was built from it."""
        for token in earlier._learned_tokens:
            self.learn(token)

    def without_credentials(self, text: str) -> str:
        """The text with each credential as `***`, so it stays the same when one is rotated."""
        return self._unlabelled.text(text)

    def _copy_with(self, own: _OwnSecrets) -> Self:
        extended = copy.copy(self)
        extended._own = dict(own)
        extended._build_redactors()
        return extended

    def _build_redactors(self) -> None:
        named = self._variables | self._own

        def labels(values: set[str], form: str = "{}") -> dict[str, str]:
            return {value: form.format(named.get(value, HIDDEN)) for value in values}

        def for_results(weak: set[str]) -> Redactor:
            form = "[masked {}]"
            return Redactor(labels(credentials - weak, form), weak_passwords=labels(weak, form))

        credentials = self._credentials | self._previous_credentials | set(self._learned_tokens)
        credentials.update(self._own)
        weak = set(filter(_WEAK_PASSWORD.fullmatch, credentials))
        # A person also keeps their account's name as a secret, and their own results need that.
        names = {v for v, label in self._own.items() if label != HIDDEN and is_ordinary_text(v)}
        short = {word for word in weak if len(word) < MIN_SECRET_LENGTH}
        variables = {v for v in self._variables if not _ORDINARY_VALUE.fullmatch(v)}
        self.in_record = labels(credentials | self._possible_credentials | set(self._variables))
        self.in_errors = Redactor(
            labels((credentials | self._possible_credentials | variables) - short),
            weak_passwords=labels(short),
        )
        self.all_credentials = for_results(weak)
        self.in_results = for_results(weak | names) if names else self.all_credentials
        self._with_own = lru_cache(MAX_CACHED_PERSONS)(self._copy_with)
        self._unlabelled = Redactor(dict.fromkeys(self._credentials - weak, HIDDEN))


def mask_log_line(line: str) -> str:
    """Mask a log line with the secrets of every loaded registry. Libraries log URLs too."""
    for secrets in list(_instances):
        line = secrets.in_errors.text(line)
    return line


def _find_registry_credentials(registry: Registry) -> Iterator[Credential]:
    settings = registry.settings
    written = settings.model_dump(include=_SECTIONS_WITH_CREDENTIALS, mode="json")
    for named in (written, registry.secrets, registry.defaults):
        yield from find_credentials("", named)
    for server in settings.servers.values():
        for tool in server.tools.values():
            yield from find_credentials_in_arguments("", tool.fixed)
    for name, value in (registry.defaults | registry.secrets).items():
        if looks_like_password(name, value):
            yield Credential(value)
    # An Apprise URL has its tokens in any part.
    yield from (Credential(one.url) for one in settings.notify if not one.is_webhook)
    if any(model.api_key is None and not model.base_url for model in settings.models.values()):
        for names in KEY_VARIABLES.values():
            yield from (Credential(os.environ.get(name, "")) for name in names)
