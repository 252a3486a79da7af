"""The `--only` arguments of the gateway's entry, which give one IDE its own set of tools."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from trunkline.registry.globs import Globs
from trunkline.registry.prefixes import hashed_start
from trunkline_common.json_values import Json, as_array

FLAG = "--only"


def read_flag(entry: Json, wanted: str) -> list[str]:
    """Its values in an existing entry, which its user may have edited."""
    words: list[str] = []
    for argument in map(str, as_array(entry.get("args"))):
        parts = [argument]
        if f" {wanted}" in argument:  # a command line for a shell
            with suppress(ValueError):
                parts = shlex.split(argument)
        words += parts
    separate = [value for flag, value in pairwise(words) if flag == wanted]
    return separate + [word.partition("=")[2] for word in words if word.startswith(f"{wanted}=")]


def as_arguments(globs: Sequence[str]) -> list[str]:
    return [word for glob in globs for word in (FLAG, glob)]


def explain_hidden(globs: Sequence[str], prefixes: Sequence[str]) -> str | None:
    """What the globs leave out of a server with these prefixes. None if they keep all of it."""
    only = Globs(globs)
    if not globs or only.match_all_under(prefixes):
        return None
    amount = "may leave out some" if only.could_match_under(prefixes) else "leaves out all"
    whole_server = shlex.join([FLAG, f"{hashed_start(prefixes[0])}*"])
    return f"{FLAG} {amount} of its tools. To keep them, add {whole_server}."
