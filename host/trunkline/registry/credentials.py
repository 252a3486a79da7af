"""Recognising the credentials in a registry, by their names, their places and their shape."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from trunkline_common.json_values import is_array, is_object

_NAME = re.compile(
    r"token(?!s|i[sz])|secret|passw|passphrase|credential|auth(?!or(?!i[sz]))|bearer|cookie|"
    r"signature|connection.?string|(?:api|access|private|license|app)key|"
    r"(?<![a-z])(?:key|pat|pass|pwd|sig|jwt)(?![a-z])"
)
# Such a name is about a credential, or is a key of another kind: TOKEN_FILE, PROJECT_KEY.
_ABOUT = re.compile(
    r"(?<![a-z])(?:file|path|dir|url|uri|endpoint|host|id|ids|name|user|username|email|type|mode|"
    r"method|scheme|provider|ttl|env|var|version|sha|commit|ref|model|enabled)\W*$|"
    r"(?<![a-z])(?:project|space|issue|sort|primary|partition|cache|public)_key$"
)
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SCHEME = r"(?:(?:bearer|basic|token|apikey|bot) +)"
ASSIGNMENT = re.compile(
    rf"""(?<![\w.-])(?=([\w.-]{{1,60}})["']? ?[:=] ?(?:"{_SCHEME}?([^"]+)"|'{_SCHEME}?([^']+)'|"""
    rf"""{_SCHEME}?([^\s"'&;,{{}}\[\]]+)))""",
    re.IGNORECASE,
)
"""A name and its value, as in a query, a header, JSON or a connection string."""
USERINFO = re.compile(r"://([^/:@\s]*)(?::([^/\s]+))?@")
_URL_PATH = re.compile(r"""https?://[^/\s"']+(/[^\s"'#]*)""")
_PATH = re.compile(r"(?:~|\.\.?)/.*|/[a-z]+/[\w .~/-]*|[A-Za-z]:[\\/].*", re.IGNORECASE)
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*[0-9]+[A-Za-z]+[0-9])[A-Za-z0-9]{10,}")


def names_a_credential(name: str) -> bool:
    plain = _plain(name)
    return bool(_NAME.search(plain)) and not _ABOUT.search(plain)


def credentials_in(name: str, value: object) -> Iterator[str]:
    """Each credential in a setting. `name` is the key, flag or variable that it stands under."""
    if is_object(value):
        for key, item in value.items():
            yield from credentials_in(key, item)
    elif is_array(value):
        for before, item in zip([None, *value], value, strict=False):
            is_flag = isinstance(before, str) and before.startswith("-") and "=" not in before
            yield from credentials_in(str(before).lstrip("-") if is_flag else name, item)
    elif isinstance(value, str) and ("=" in value or not value.startswith("--")):
        yield from _in_text(name, value)


def _in_text(name: str, text: str) -> Iterator[str]:
    yield from _as_a_whole(name, text)
    for found in ASSIGNMENT.finditer(text):
        yield from _as_a_whole(found[1].lstrip("-"), found[2] or found[3] or found[4])
    for user, password in USERINFO.findall(text):
        if password:
            basic = base64.b64encode(unquote(f"{user}:{password}").encode()).decode()
            yield from (password, unquote(password), basic)
        elif _looks_random(user):
            yield user
    for path in _URL_PATH.findall(text):  # as in a webhook's address
        yield from filter(_looks_random, path.partition("?")[0].split("/"))


def _as_a_whole(name: str, text: str) -> Iterator[str]:
    if _PATH.fullmatch(text) or text.startswith("//"):
        return
    bare = re.sub(f"^{_SCHEME}", "", text.strip(), flags=re.IGNORECASE)
    if names_a_credential(name) or (_looks_random(bare) and not _ABOUT.search(_plain(name))):
        yield bare
        if "%" in bare:
            yield unquote(bare)
        if text.lower().startswith("basic "):
            with suppress(ValueError):
                yield base64.b64decode(bare, validate=True).decode().partition(":")[2]


def _looks_random(text: str) -> bool:
    """As keys and tokens do, and names, paths, hosts and versions do not."""
    is_one_word = re.fullmatch(r"[\w+-]{16,}=*|eyJ[\w.-]{30,}", text, re.ASCII)
    return bool(is_one_word and _RANDOM_RUN.search(text))


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", _CAMEL.sub("_", name).lower())
