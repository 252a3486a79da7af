"""The model that a user names for one run, as PROVIDER:NAME."""

from typing import NamedTuple, Self

from trunkline.registry.document import format_suggestion
from trunkline.registry.fields import is_http_url
from trunkline.registry.loader import Registry
from trunkline.registry.model_settings import KEY_VARIABLES, ModelSettings, Provider
from trunkline.registry.variables import Environment
from trunkline_common.errors import UsageError

_PROVIDERS: dict[str, Provider] = {"gemini": "google", **{name: name for name in KEY_VARIABLES}}
_URL_VARIABLES: dict[Provider, str] = {
    "openai": "OPENAI_BASE_URL",
    "openai-responses": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "google": "GOOGLE_GEMINI_BASE_URL",
}
"""As the providers' own SDKs name them."""


class ModelChoice(NamedTuple):
    """A model's provider and name."""

    provider: Provider
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `UsageError`. The name may have colons too, as in `openai:qwen3:8b`."""
        provider, _, name = (part.strip() for part in text.partition(":"))
        if not (provider and name and name.isprintable()):
            raise UsageError(
                f"Give the model as PROVIDER:NAME, not {text!r}. "
                f"The providers are {', '.join(KEY_VARIABLES)}."
            )
        if provider.lower() not in _PROVIDERS:
            raise UsageError(
                f"There is no provider {provider!r}. {format_suggestion(provider, KEY_VARIABLES)} "
                "For a compatible server, set OPENAI_BASE_URL and use openai:NAME."
            )
        return cls(_PROVIDERS[provider.lower()], name)

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"

    def find_settings(self, registry: Registry) -> ModelSettings:
        """Raises `UsageError` if there is neither a key nor an address for it.

        Both come from the same place, so that a key never goes to another key's address.
        """
        entries = [
            entry
            for role, entry in registry.settings.models.items()
            if entry.provider == self.provider and ("models", role) not in registry.disabled
        ]
        if same := next((entry for entry in entries if entry.model == self.name), None):
            return same
        try:
            environment = Environment(registry.path.parent)
        except (OSError, UnicodeError) as error:
            raise UsageError(f"Cannot read {registry.locate('.env')}: {error}") from None

        def read(variable: str) -> str | None:
            """A value that was read from a file often has its line end, which no header takes."""
            return (environment.get(variable) or "").strip() or None

        key = next(filter(None, map(read, KEY_VARIABLES[self.provider])), None)
        url = read(_URL_VARIABLES[self.provider])
        if url and not is_http_url(url):
            raise UsageError(
                f"{_URL_VARIABLES[self.provider]} must start with http:// or https://."
            )
        # A key that the registry sends to a proxy is that proxy's key.
        usable = [
            entry
            for entry in entries
            if not url and (not key or key == (entry.api_key or "").strip())
        ]
        if usable and (usable[0].api_key or usable[0].base_url):
            key, url = usable[0].api_key, usable[0].base_url
        if not (key or url):
            raise UsageError(
                f"The model {self} needs a key. Set {KEY_VARIABLES[self.provider][0]}, "
                f"or {_URL_VARIABLES[self.provider]} for a server that needs none."
            )
        return ModelSettings(provider=self.provider, model=self.name, base_url=url, api_key=key)
