"""Finds the credentials in a registry by their names, their positions and their shape."""

import base64
import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from trunkline_common.json_values import is_array, is_object
from trunkline_common.postgres_url import is_postgres_url, parse_postgres_url

# Names are matched in snake case. API_KEY, githubToken, --password and DBPASS end in such a word.
_CREDENTIAL_SUFFIX = re.compile(
    r"""(?: token | secret | password | passwd | passphrase | credentials? | cookie | signature
          | bearer | authorization | webhook | (?<!by)pass
          | (?:^|_|api|access|private|license|app)keys?
          | (?:^|_)(?:auth|pat|pw|pwd|sig|jwt)
        )(?:_?[0-9]+)?$""",
    re.VERBOSE,
)
# SSH_KEY or CREDENTIALS may name a file. These name the secret itself, whatever it looks like.
_NEVER_A_LOCATION = re.compile(r"(?:secret|password|passwd|token|(?:api|access)_?key)$")
# API_KEY_PROD has such a word in the middle. So do harmless names, so the value must look random.
_CREDENTIAL_WORD = re.compile(r"token|secret|passw|credential|api_?key|webhook")
# Examples: TOKEN_FILE, TENANT_ID, PROJECT_KEY, --no-auth.
_NON_CREDENTIAL_NAME = re.compile(
    r"""(?:^|_)(?:file|path|dir|ids?|name|address|sha|commit|ref|version)$
      | (?:^|_)(?:project|space|issue|sort|primary|partition|cache|public)_keys?$
      | ^(?:no|use|skip|with|enable|disable)_""",
    re.VERBOSE,
)
_RECORD_KEY = re.compile(r"(?:^|(?<!api)(?<!access)(?<!private)(?<!secret)(?<!license)_)keys?$")
_RESOURCE_NAME = re.compile(
    r"(?:account|bucket|branch|channel|database|folder|host|model|org|page|project|region|repo|"
    r"sheet|team|tenant|user|workspace)$"
)
# Random text often changes between lower case, upper case and digits. Words seldom do.
_CHARACTER_CLASS_CHANGE = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_MIN_CHANGES_IN_RANDOM_TEXT = 4
# Prefixes by which issuers mark their keys, so that scanners find them.
_KEY_PREFIX = re.compile(
    r"(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|ntn_|hf_|AKIA|AIza|eyJ)[\w.=-]{12,}"
)
_FILE_PATH = re.compile(
    r"""(?:~|\.\.?)/.* | /[a-z]+/[\w .~/-]* | [A-Za-z]:[\\/].*   # ~/key, /etc/key, C:\key
      | [\w./-]+\.(?:json|pem|key|txt|ya?ml)                     # credentials.json""",
    re.VERBOSE | re.IGNORECASE,
)
_AUTH_SCHEME = re.compile(r"(?:[\w-]*bearer|basic|token|api-?key|bot) +", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"-{0,2}(?P<name>[\w.-]{1,60}) ?(?:=|:(?!//)) ?(?P<value>.+)", re.DOTALL)
_LOGIN = re.compile(
    r"""(?: ://(?P<user>[^/:\s]*): | ^(?P<bare_user>\w+)(?::(?!//)|/) )   # scheme://app: or scott/
        (?![0-9]+[/?])                                                     # not a port
        (?P<password>\S+)@ (?=[\w\[(/%:?])""",
    re.VERBOSE,
)
_URL = re.compile(r"https?://(?:(?P<user>[^/:@\s]+)@)?[^/\s]+(?P<path>[^?#\s]*)")
_OTLP_HEADERS = re.compile(r"OTEL_EXPORTER_OTLP_(?:[A-Z]+_)?HEADERS$")
_ROUTING_HEADER = re.compile(r"(?:orgid|dataset|stream|tenant|project|region|environment|type)$")
_MAX_NESTING = 8


@dataclass(frozen=True)
class Credential:
    """A value that is, or may be, a credential."""

    value: str
    certain: bool = True
    """False if it only looks random. It could also be the id of a folder or an account."""


def is_credential_name(name: str) -> bool:
    snake_name = _snake_case(name)
    return bool(_CREDENTIAL_SUFFIX.search(snake_name)) and not _NON_CREDENTIAL_NAME.search(
        snake_name
    )


def is_ordinary_text(value: str) -> bool:
    """Whether it is lower-case words and numbers, as an account's name or an address is."""
    if not re.fullmatch(r"[a-z0-9._@ -]+", value) or _KEY_PREFIX.fullmatch(value):
        return False
    return len(_CHARACTER_CLASS_CHANGE.findall(value)) < _MIN_CHANGES_IN_RANDOM_TEXT


def looks_like_password(variable: str, value: str) -> bool:
    """Whether a variable holds one random-looking word, and its name does not say what that is."""
    name = _snake_case(variable)
    if _NON_CREDENTIAL_NAME.search(name) or _RESOURCE_NAME.search(name):
        return False
    if not re.search(r"[0-9]", value) or re.search(r"[\s/.:@]", value):
        return False
    return len(_CHARACTER_CLASS_CHANGE.findall(value)) >= _MIN_CHANGES_IN_RANDOM_TEXT


def find_credentials(name: str, value: object) -> Iterator[Credential]:
    """Each credential in a setting. `name` is the setting's key, flag or variable."""
    if is_object(value):
        for key, item in value.items():
            yield from find_credentials(key, item)
    elif is_array(value):
        for before, item in zip([None, *value], value, strict=False):
            if not (isinstance(item, str) and item.startswith("-") and "=" not in item):
                yield from find_credentials(_option_name(before) or name, item)
    elif isinstance(value, str) and _OTLP_HEADERS.search(name):
        yield from _find_in_otlp_headers(value)
    elif isinstance(value, str) and not _is_path_variable(name, value):
        yield from _find_in_whole_value(name, value.strip())
        yield from _find_in_parts(name, value.strip())


def find_credentials_in_arguments(name: str, value: object) -> Iterator[Credential]:
    """For a tool's arguments, where `key` or `ticket_key` names a record and is no secret."""
    if is_object(value):
        for key, item in value.items():
            yield from find_credentials_in_arguments(key, item)
    else:
        yield from find_credentials("" if _RECORD_KEY.search(_snake_case(name)) else name, value)


def _is_path_variable(name: str, value: str) -> bool:
    """PWD and GIT_ASKPASS have the names of passwords. Results need the paths that they hold."""
    return name.endswith("_ASKPASS") or (name == "PWD" and os.path.isdir(value))  # noqa: PTH112


def _option_name(argument: object) -> str | None:
    """The name that a flag, or a header such as Authorization, gives to the next argument."""
    if not isinstance(argument, str) or not re.fullmatch(r"[\w-]+", argument):
        return None
    if argument.startswith("-") or argument.lower() in ("authorization", "x-api-key"):
        return argument.lstrip("-")
    return None


def _find_in_whole_value(name: str, text: str) -> Iterator[Credential]:
    snake_name = _snake_case(name)
    is_location = _FILE_PATH.fullmatch(text) or "://" in text
    if _NON_CREDENTIAL_NAME.search(snake_name) or (
        is_location and not _NEVER_A_LOCATION.search(snake_name)
    ):
        return
    scheme = _AUTH_SCHEME.match(text)
    token = text[scheme.end() :] if scheme else text
    if scheme and scheme[0].lower().startswith("basic"):
        with suppress(ValueError):
            yield Credential(base64.b64decode(token, validate=True).decode().partition(":")[2])
    if is_credential_name(name):
        yield Credential(token)
        if snake_name.endswith("keys"):
            yield from map(Credential, token.split(","))
        elif snake_name.endswith("auth"):  # user/password, or user:password
            yield Credential(re.split(r"[/:]", token, maxsplit=1)[-1])
    elif _KEY_PREFIX.fullmatch(token) or (
        _CREDENTIAL_WORD.search(snake_name) and _looks_random(token)
    ):
        yield Credential(token)
    elif _looks_random(token) or "passw" in snake_name:
        yield Credential(token, certain=False)


def _find_in_parts(name: str, text: str) -> Iterator[Credential]:
    """Look inside JSON, a command line, a connection string, NAME=value, or a URL."""
    if text.startswith(("{", '"')):
        with suppress(ValueError, RecursionError):
            yield from find_credentials("", json.loads(text))
            return
    if assigned := _ASSIGNMENT.fullmatch(_AUTH_SCHEME.sub("", text, count=1)):
        value = assigned["value"]
        yield from _find_in_whole_value(assigned["name"], value.strip("'\"{}"))
        if value.count("=") + value.count(":") < _MAX_NESTING:  # as in --env=NAME=value
            yield from _find_in_parts(assigned["name"], value)
    if ";" in text:
        for part in text.split(";"):
            if pair := _ASSIGNMENT.search(part):
                yield from _find_in_whole_value(pair["name"], pair["value"].strip("'\"{} "))
    if re.search(r"\s-{1,2}\w", text):
        with suppress(ValueError):
            if len(words := shlex.split(text)) > 1:
                yield from find_credentials("", words)
    if is_postgres_url(text):
        with suppress(ValueError):
            params = parse_postgres_url(text)
            for key in params.keys() & {"password", "sslpassword"}:
                yield from _find_in_login(params.get("user", ""), params[key])
    for login in _LOGIN.finditer(text):
        yield from _find_in_login(login["user"] or login["bare_user"] or "", login["password"])
    for url in _URL.finditer(text):
        yield from _find_in_url(name, url)
    if "://" in text and "?" in text:
        for key, value in parse_qsl(text.partition("?")[2]):
            yield from _find_in_whole_value(key, value)


def _find_in_otlp_headers(text: str) -> Iterator[Credential]:
    """Each vendor has its own name for the header with the key. Other headers route the data."""
    for header in text.split(","):
        name, *rest = re.split(r"[=:]", header, maxsplit=1)
        written = (rest or [name])[0].strip()
        name = name.strip()
        snake_name = _snake_case(name)
        is_routing = _NON_CREDENTIAL_NAME.search(snake_name) or _ROUTING_HEADER.search(snake_name)
        for value in (written, unquote(written)):
            yield from _find_in_whole_value(name, value)
            token = _AUTH_SCHEME.sub("", value, count=1)
            is_word = re.fullmatch(r"[a-z]{1,15}", token)
            yield Credential(token, certain=not (is_routing or is_word))


def _find_in_login(user: str, password: str) -> Iterator[Credential]:
    # In development, one ordinary word is often the user, the password and the database.
    is_certain = password != user
    yield from (Credential(password, is_certain), Credential(unquote(password), is_certain))
    yield Credential(base64.b64encode(unquote(f"{user}:{password}").encode()).decode())


def _find_in_url(name: str, url: re.Match[str]) -> Iterator[Credential]:
    """Some URLs have a key in their path, as webhooks do. Others have only an id there."""
    if url["user"] and _looks_random(url["user"]):
        yield Credential(url["user"])
    may_hold_key = name == "url" or "webhook" in name.lower()
    for part in filter(_looks_random, re.split(r"[/:]", url["path"])):
        has_both_cases = not part.islower() and not part.isupper()
        is_key = (may_hold_key and has_both_cases) or _KEY_PREFIX.match(part) is not None
        yield Credential(part, certain=is_key)
        if may_hold_key:
            yield Credential(url[0])


def _looks_random(text: str) -> bool:
    """True for keys and ids. False for names, paths, hosts and versions."""
    is_one_word = re.fullmatch(r"[\w+-]{16,}=*", text, re.ASCII) is not None
    return is_one_word and len(_CHARACTER_CLASS_CHANGE.findall(text)) >= _MIN_CHANGES_IN_RANDOM_TEXT


def _snake_case(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
