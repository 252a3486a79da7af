"""What a client's server inherits without asking for it: variables, and the working folder.

A client starts the gateway as it starts any server. So a gateway that knows which client started
it can give that client's servers its own environment and folder. Any other process has variables
that are not meant for them.
"""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from trunkline.registry.ide.clients import GATEWAY_NAME
from trunkline.registry.ide.entries import IdeEntry
from trunkline.registry.ide.origin import EntryOrigin, real_path
from trunkline.registry.locations import KEY_VARIABLE
from trunkline_common.json_values import Json, as_array, as_object
from trunkline_common.proxies import PROXY_VARIABLES

CONFIG_VARIABLE = "TRUNKLINE_IDE_CONFIG"
"""Set in the gateway's entry. It names the config file that has the entry."""
MODULE_ARGUMENTS = ["-P", "-m", GATEWAY_NAME]
"""How Python starts the gateway, if its script is not installed."""

_NOT_COPIED = (CONFIG_VARIABLE, KEY_VARIABLE, "PATH")  # every server gets the gateway's PATH
# What Codex gives each of its servers, besides the variables that every server gets from us.
_CODEX_VARIABLES = (
    *("LANG", "LC_ALL", "TZ", "TMP", "TMPDIR", "__CF_USER_TEXT_ENCODING"),
    *("USERDOMAIN", "POWERSHELL", "PWSH"),
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
    *("GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "BUNDLE_SSL_CA_CERT", "NPM_CONFIG_CAFILE"),
    "CODEX_CA_CERTIFICATE",
)

_named_since_start = defaultdict[str, set[str]](set)
"""By config file. This process still has a variable after an edit takes it out of the entry."""


def inherited_variables(entry: IdeEntry) -> dict[str, str]:
    """The variables that the client would give the server, besides those that its entry sets."""
    origin = entry.origin
    if not is_started_by(origin):
        return {}
    if origin.client.name == "codex":  # it merges the gateway's entry from several places
        names = set(_CODEX_VARIABLES)
    elif (of_gateway := _gateway_variables(origin)) is not None:
        names = {name.upper() for name in os.environ} - of_gateway
    else:
        return {}
    # The server's `env` can also remove a variable, with null.
    names -= {name.upper() for name in [*as_object(entry.written.get("env")), *_NOT_COPIED]}
    return {name: value for name, value in os.environ.items() if name.upper() in names}


def inherited_folder(entry: IdeEntry) -> Json:
    """The `cwd` for a user's own server, which runs where the client starts it."""
    if entry.origin.project is None and is_started_by(entry.origin):
        with suppress(OSError):  # the folder was deleted
            written = os.path.expanduser(entry.settings.get("cwd", "."))  # noqa: PTH111
            return {"cwd": str(Path.cwd() / written)}
    return {}


def is_started_by(origin: EntryOrigin) -> bool:
    config = os.environ.get(CONFIG_VARIABLE)
    return bool(config) and real_path(config) == real_path(origin.path)


def _gateway_variables(origin: EntryOrigin) -> set[str] | None:
    """The names of the gateway's own variables, in upper case. None if they cannot be known.

    They include the secrets of other servers. The entry may have been renamed or copied.
    """
    servers = as_object(origin.read(origin.path, origin.client.key).value)
    gateways = [
        IdeEntry(name, written, origin)
        for name, written in servers.items()
        if CONFIG_VARIABLE in as_object(as_object(written).get("env"))
    ]
    names = _named_since_start[real_path(origin.path)]
    for gateway in gateways:
        env = as_object(gateway.settings.get("env"))
        names.update(name.upper() for name in env if not _is_shared_proxy(name, gateway))
    return names if gateways and all(map(_shows_its_variables, gateways)) else None


def _shows_its_variables(gateway: IdeEntry) -> bool:
    """False if a launcher such as `op run` may add some, or if its `envFile` is not known."""
    references = gateway.references
    if "envFile" in gateway.written and (
        ("env",) in references.problems or references.follows_workspace
    ):
        return False
    is_script = Path(str(gateway.settings.get("command"))).stem.lower() == GATEWAY_NAME
    first_arguments = as_array(gateway.settings.get("args"))[: len(MODULE_ARGUMENTS)]
    return is_script or first_arguments == MODULE_ARGUMENTS


def _is_shared_proxy(name: str, gateway: IdeEntry) -> bool:
    """`install` asks Gemini for the proxies. It gives any server those that have no password."""
    is_passed_on = as_object(gateway.written.get("env")).get(name) == f"${name}"
    return is_passed_on and name.upper() in PROXY_VARIABLES and "@" not in os.environ.get(name, "")
