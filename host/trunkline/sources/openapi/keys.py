"""The values under an entry's `headers` and `query` that may be keys, and so are masked.

An API can give its key any name, and can echo it, as a link to the next page does.
"""

import re
from collections.abc import Collection, Iterator

from trunkline.registry.openapi_settings import OpenApiSettings
from trunkline.registry.personal_secrets import names_in

_MIN_KEY_CHARS = 8
# Results need these values, even if they look random.
_NAME_OF_NO_KEY = re.compile(
    r"""(?: version | accept | content-type | user-agent
          | (?:account|customer|folder|org|organization|project|region|team|tenant|workspace)
            (?:[-_]?id)?
        )$""",
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN_PART = re.compile(
    r""".{0,3}
      | (?: [A-Z]?[a-z]{2,15} (?:[A-Z][a-z]{1,15})* | [A-Z]{1,12} ) [0-9]{0,2}   # createdAt, utf8
      | [0-9]{4} | (?:19|20)[0-9]{6} | [0-9]{2}T[0-9]{2} | [0-9]{3}Z             # of a date or time
      | v[0-9]+(?:alpha|beta)[0-9]*""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"[0-9]{1,10}")


def find_keys(settings: OpenApiSettings, key_names: Collection[str]) -> Iterator[str]:
    """`key_names` are those of the document's security schemes, in lower case."""
    for name, value in [*settings.headers.items(), *settings.query.items()]:
        if names_in([value]):  # a person's own secret is masked for that person
            continue
        if name.lower() in key_names:
            yield value
        elif not _NAME_OF_NO_KEY.search(name):
            yield from filter(_may_be_key, re.split(r"[\s;]+", value))


def _may_be_key(text: str) -> bool:
    """False for what is made of words, small numbers, dates and versions."""
    if len(text) < _MIN_KEY_CHARS or _NUMBER.fullmatch(text):
        return False
    return not all(map(_PLAIN_PART.fullmatch, re.split(r"[^A-Za-z0-9]+", text)))
