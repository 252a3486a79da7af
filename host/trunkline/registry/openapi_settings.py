"""The entry under `servers` for a REST API that an OpenAPI document describes."""

from typing import Annotated

from pydantic import Field

from trunkline.registry.fields import Seconds
from trunkline.registry.personal_secrets import names_in
from trunkline.registry.source_settings import MayHaveSecrets, NoSecrets, SourceSettings


class OpenApiSettings(SourceSettings):
    """A REST API. Each operation of its OpenAPI document is a tool."""

    openapi: Annotated[str, Field(min_length=1), NoSecrets]
    """The file or URL of an OpenAPI 3.0 or 3.1 document, in JSON or YAML."""
    url: Annotated[str, NoSecrets] | None = None
    """The address that the operations' paths are added to. Default: the document's own."""
    headers: dict[str, MayHaveSecrets] = {}
    """Sent with every call. ${{ secrets.NAME }} is the calling person's own secret."""
    start_timeout: Seconds = 60
    """The time limit, in seconds, for fetching and reading the document."""

    @property
    def is_fetched(self) -> bool:
        return self.openapi.lower().startswith(("http://", "https://"))

    @property
    def secret_names(self) -> list[str]:
        return names_in(self.headers.values())
