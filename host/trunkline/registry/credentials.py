"""Recognising the credentials in a registry, by their names, their places and their shape."""

import base64
import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from trunkline_common.json_values import is_array, is_object

# Names are matched in snake case. API_KEY, githubToken, --password and DBPASS end in such a word.
_ENDS_A_NAME = re.compile(
    r"""(?: token | secret | password | passwd | passphrase | credentials? | cookie | signature
          | bearer | authorization | webhook | (?<!by)pass
          | (?:^|_|api|access|private|license|app)keys?
          | (?:^|_)(?:auth|pat|pw|pwd|sig|jwt)
        )(?:_?[0-9]+)?$""",
    re.VERBOSE,
)
# SSH_KEY or CREDENTIALS may name a file. These name the secret itself, whatever it looks like.
_NEVER_A_LOCATION = re.compile(r"(?:secret|password|passwd|token|(?:api|access)_?key)$")
# API_KEY_PROD has it in the middle. So has AUTH0_DOMAIN, so the value must look the part too.
_IN_A_NAME = re.compile(r"token|secret|passw|credential|api_?key|webhook")
# TOKEN_FILE, TENANT_ID, PROJECT_KEY, --no-auth.
_NAMES_SOMETHING_ELSE = re.compile(
    r"""(?:^|_)(?:file|path|dir|ids?|name|address|sha|commit|ref|version)$
      | (?:^|_)(?:project|space|issue|sort|primary|partition|cache|public)_keys?$
      | ^(?:no|use|skip|with|enable|disable)_""",
    re.VERBOSE,
)
_NAMES_A_PLACE = re.compile(
    r"(?:account|bucket|branch|channel|database|folder|host|model|org|page|project|region|repo|"
    r"sheet|team|tenant|user|workspace)$"
)
# Words change between lower case, upper case and digits seldom, and random text all the time.
_CHANGE = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_CHANGES_IF_RANDOM = 4
# Prefixes by which issuers mark their keys, so that scanners find them.
_KEY_PREFIX = re.compile(
    r"(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|ntn_|hf_|AKIA|AIza|eyJ)[\w.=-]{12,}"
)
_FILE = re.compile(
    r"""(?:~|\.\.?)/.* | /[a-z]+/[\w .~/-]* | [A-Za-z]:[\\/].*   # ~/key, /etc/key, C:\key
      | [\w./-]+\.(?:json|pem|key|txt|ya?ml)                     # credentials.json""",
    re.VERBOSE | re.IGNORECASE,
)
_SCHEME = re.compile(r"(?:[\w-]*bearer|basic|token|api-?key|bot) +", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"-{0,2}(?P<name>[\w.-]{1,60}) ?(?:=|:(?!//)) ?(?P<value>.+)", re.DOTALL)
_LOGIN = re.compile(
    r"""(?: ://(?P<user>[^/:\s]*): | ^(?P<bare_user>\w+)(?::(?!//)|/) )   # scheme://app: or scott/
        (?![0-9]+[/?])                                                     # not a port
        (?P<password>\S+)@ (?=[\w\[(])""",
    re.VERBOSE,
)
_URL = re.compile(r"https?://(?:(?P<user>[^/:@\s]+)@)?[^/\s]+(?P<path>[^?#\s]*)")
_MAX_NESTING = 8


@dataclass(frozen=True)
class Found:
    """A value that is, or may be, a credential."""

    value: str
    certain: bool = True
    """False if only its shape says so. It may as well be the id of a folder or an account."""


def names_a_credential(name: str) -> bool:
    plain = _snake_case(name)
    return bool(_ENDS_A_NAME.search(plain)) and not _NAMES_SOMETHING_ELSE.search(plain)


def holds_a_password(variable: str, value: str) -> bool:
    """Whether a variable holds one random-looking word, and its name does not say what that is."""
    name = _snake_case(variable)
    if _NAMES_SOMETHING_ELSE.search(name) or _NAMES_A_PLACE.search(name):
        return False
    is_one_word = re.search(r"[0-9]", value) and not re.search(r"[\s/.:@]", value)
    return bool(is_one_word) and len(_CHANGE.findall(value)) >= _CHANGES_IF_RANDOM


def credentials_in(name: str, value: object) -> Iterator[Found]:
    """Each credential in a setting. `name` is the key, flag or variable that it stands under."""
    if is_object(value):
        for key, item in value.items():
            yield from credentials_in(key, item)
    elif is_array(value):
        for before, item in zip([None, *value], value, strict=False):
            if not (isinstance(item, str) and item.startswith("-") and "=" not in item):
                yield from credentials_in(_name_given_by(before) or name, item)
    elif isinstance(value, str):
        yield from _as_a_whole(name, value.strip())
        yield from _in_its_parts(name, value.strip())


def _name_given_by(argument: object) -> str | None:
    """A flag names the next argument, and so does the header of `--headers Authorization X`."""
    if not isinstance(argument, str) or not re.fullmatch(r"[\w-]+", argument):
        return None
    if argument.startswith("-") or argument.lower() in ("authorization", "x-api-key"):
        return argument.lstrip("-")
    return None


def _as_a_whole(name: str, text: str) -> Iterator[Found]:
    plain = _snake_case(name)
    is_a_location = _FILE.fullmatch(text) or "://" in text
    if _NAMES_SOMETHING_ELSE.search(plain) or (
        is_a_location and not _NEVER_A_LOCATION.search(plain)
    ):
        return
    scheme = _SCHEME.match(text)
    bare = text[scheme.end() :] if scheme else text
    if scheme and scheme[0].lower().startswith("basic"):
        with suppress(ValueError):
            yield Found(base64.b64decode(bare, validate=True).decode().partition(":")[2])
    if names_a_credential(name):
        yield Found(bare)
        if plain.endswith("keys"):
            yield from map(Found, bare.split(","))
        elif plain.endswith("auth"):  # user/password, or user:password
            yield Found(re.split(r"[/:]", bare, maxsplit=1)[-1])
    elif _KEY_PREFIX.fullmatch(bare) or (_IN_A_NAME.search(plain) and _looks_random(bare)):
        yield Found(bare)
    elif _looks_random(bare) or "passw" in plain:
        yield Found(bare, certain=False)


def _in_its_parts(name: str, text: str) -> Iterator[Found]:
    """JSON, a command line, a connection string, NAME=value, or a URL."""
    if text.startswith(("{", '"')):
        with suppress(ValueError, RecursionError):
            yield from credentials_in("", json.loads(text))
            return
    if assigned := _ASSIGNMENT.fullmatch(_SCHEME.sub("", text, count=1)):
        value = assigned["value"]
        yield from _as_a_whole(assigned["name"], value.strip("'\"{}"))
        if value.count("=") + value.count(":") < _MAX_NESTING:  # as in --env=NAME=value
            yield from _in_its_parts(assigned["name"], value)
    for pair in filter(None, map(_ASSIGNMENT.search, text.split(";") if ";" in text else ())):
        yield from _as_a_whole(pair["name"], pair["value"].strip("'\"{} "))
    if re.search(r"\s-{1,2}\w", text):
        with suppress(ValueError):
            if len(words := shlex.split(text)) > 1:
                yield from credentials_in("", words)
    for login in _LOGIN.finditer(text):
        yield from _of_a_login(login["user"] or login["bare_user"] or "", login["password"])
    for url in _URL.finditer(text):
        yield from _of_a_url(name, url)
    if "://" in text and "?" in text:
        for key, value in parse_qsl(text.partition("?")[2]):
            yield from _as_a_whole(key, value)


def _of_a_login(user: str, password: str) -> Iterator[Found]:
    is_certain = password != user  # else it names a user and a database too, as in development
    yield from (Found(password, is_certain), Found(unquote(password), is_certain))
    yield Found(base64.b64encode(unquote(f"{user}:{password}").encode()).decode())


def _of_a_url(name: str, url: re.Match[str]) -> Iterator[Found]:
    """Some addresses are their own key, as a webhook's is. Others only hold an id."""
    if url["user"] and _looks_random(url["user"]):
        yield Found(url["user"])
    is_own_key = name == "url" or "webhook" in name.lower()
    for part in filter(_looks_random, re.split(r"[/:]", url["path"])):
        has_both_cases = not part.islower() and not part.isupper()
        is_key = (is_own_key and has_both_cases) or _KEY_PREFIX.match(part) is not None
        yield Found(part, certain=is_key)
        if is_own_key:
            yield Found(url[0])


def _looks_random(text: str) -> bool:
    """As keys and ids do, and names, paths, hosts and versions do not."""
    is_one_word = re.fullmatch(r"[\w+-]{16,}=*", text, re.ASCII) is not None
    return is_one_word and len(_CHANGE.findall(text)) >= _CHANGES_IF_RANDOM


def _snake_case(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
