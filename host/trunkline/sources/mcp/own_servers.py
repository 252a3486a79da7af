"""The environment variables that only Trunkline's own search servers get from the host."""

import os
from pathlib import Path

from trunkline.registry.loader import Registry
from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.mcp.programs import own_program_name
from trunkline_common.proxies import CERTIFICATE_VARIABLES, PROXY_VARIABLES
from trunkline_common.search.settings import (
    DEFAULT_MODEL,
    KEY_VARIABLE,
    MODEL_VARIABLE,
    URL_VARIABLE,
    Embeddings,
    EmbeddingsEndpoint,
)

_PROGRAMS = ("trunkline-knowledge", "trunkline-tickets")
_FLAGS = ("--embeddings", "--embeddings-url")
_FOLDER_VARIABLES = (
    "TRUNKLINE_CACHE",
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_XET_CACHE",
    "HUGGINGFACE_HUB_CACHE",
)
_HUB_VARIABLES = ("HF_ENDPOINT", "TRANSFORMERS_OFFLINE", "DO_NOT_TRACK", "DISABLE_TELEMETRY")
_HUB_PREFIX = "HF_HUB_"


def search_environment(settings: ServerSettings, registry: Registry) -> dict[str, str]:
    """Return where models and caches are, and the registry's `embeddings`.

    It is empty for a server that is not ours. The server's own `env` overrides it.
    """
    if own_program_name(settings, registry.locate(settings.cwd or ".")) not in _PROGRAMS:
        return {}
    env = _hub_environment()
    if _chooses_its_model(settings):
        # The registry's key must not go to the endpoint that this server names.
        return env
    proxies = {name: value for name, value in os.environ.items() if name.upper() in PROXY_VARIABLES}
    return env | proxies | _embeddings_environment(registry.embeddings())


def model_access(settings: ServerSettings, folder: Path) -> tuple[list[Path], dict[str, str]]:
    """The folders of models that our search servers read in a sandbox, and their variables."""
    if own_program_name(settings, folder) not in _PROGRAMS:
        return [], {}
    # A sandbox changes XDG_CACHE_HOME, from which the hub's client would compute this folder.
    env = settings.env
    home = env.get("HF_HOME") or f"{env.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    given = env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    hub_cache = folder / Path(os.path.expandvars(given)).expanduser()
    folders = [hub_cache]
    if (model := Path(env.get(MODEL_VARIABLE, ""))).is_absolute():
        folders.append(model)
    variables = {"HF_HUB_CACHE": str(hub_cache)}
    if settings.sandbox and not settings.sandbox.network:
        variables["HF_HUB_OFFLINE"] = "1"
    return folders, variables


def _chooses_its_model(settings: ServerSettings) -> bool:
    has_flag = any(argument.partition("=")[0] in _FLAGS for argument in settings.args)
    return has_flag or MODEL_VARIABLE in settings.env or URL_VARIABLE in settings.env


def _hub_environment() -> dict[str, str]:
    env = {
        name: value
        for name, value in os.environ.items()
        if name in _HUB_VARIABLES or name.startswith(_HUB_PREFIX)
    }
    for name in (*_FOLDER_VARIABLES, *CERTIFICATE_VARIABLES):
        if value := os.environ.get(name):
            # The server runs in another folder. The hub's client expands ~ and $VAR itself.
            env[name] = value if value.startswith(("~", "$")) else str(Path(value).absolute())
    return env


def _embeddings_environment(embeddings: Embeddings) -> dict[str, str]:
    if isinstance(embeddings, EmbeddingsEndpoint):
        env = {MODEL_VARIABLE: embeddings.model, URL_VARIABLE: embeddings.base_url}
        if embeddings.api_key:
            env[KEY_VARIABLE] = embeddings.api_key
        return env
    if isinstance(embeddings, Path):
        return {MODEL_VARIABLE: str(embeddings.absolute())}
    return {} if embeddings == DEFAULT_MODEL else {MODEL_VARIABLE: embeddings}
