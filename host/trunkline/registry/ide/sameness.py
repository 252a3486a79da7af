"""Whether two entries are one server, although two clients' files spell it differently."""

import os
import re
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from trunkline.registry.fields import as_text
from trunkline_common.json_values import Json, as_array, as_object, is_object

CONNECTION_KEYS = ("command", "args", "env", "cwd", "url", "headers", "transport", "oauth")
# Their arguments say which server runs, so it does not matter which copy of them is started.
_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "uvx", "pipx", "docker", "podman")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_OAUTH_KEYS_OF_THE_CLIENT = ("redirect_uri", "port")


def program_of(settings: Json) -> object:
    """Equal for entries with one command and arguments, or one URL."""
    if "url" in settings:
        return _plain_url(str(settings["url"]))
    words = [str(as_text(w)) for w in (settings.get("command"), *as_array(settings.get("args")))]
    if _program_name(words[0]) == "cmd" and len(words) > 2 and words[1].lower() == "/c":
        words = words[2:]
    command, *args = words
    if (runner := _program_name(command)) not in _PACKAGE_RUNNERS:
        return [os.path.expanduser(command), *args]  # noqa: PTH111
    if runner == "npx" and args[:1] in (["-y"], ["--yes"]):
        args = args[1:]
    return [runner, *args]


def connection_of(settings: Json, registry_folder: Path) -> object:
    """Equal for entries that reach one program with one account. Time limits play no part."""
    if "url" in settings:
        headers = _as_texts(settings.get("headers"))
        account = {name.lower(): value for name, value in headers.items()}
        return program_of(settings), account, _sign_in(settings.get("oauth"))
    folder = registry_folder / os.path.expanduser(str(settings.get("cwd") or "."))  # noqa: PTH111
    return program_of(settings), _as_texts(settings.get("env")), os.path.normpath(folder)


def _program_name(command: str) -> str:
    return re.sub(r"\.(exe|cmd)$", "", PureWindowsPath(command).name.lower())


def _plain_url(url: str) -> object:
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    user, _, host = parts.netloc.rpartition("@")
    host = host.lower().removesuffix(_DEFAULT_PORTS.get(parts.scheme, ""))
    return parts.scheme, user, host, parts.path.rstrip("/"), parts.query


def _as_texts(values: object) -> Json:
    return {str(name): as_text(value) for name, value in as_object(values).items()}


def _sign_in(oauth: object) -> Json | None:
    if not is_object(oauth):
        return {} if oauth else None
    kept = {key: value for key, value in oauth.items() if key not in _OAUTH_KEYS_OF_THE_CLIENT}
    scopes = kept.pop("scopes", None)
    names = scopes.split() if isinstance(scopes, str) else list(map(str, as_array(scopes)))
    return kept | {"scopes": set(names)} if names else kept
