"""Recovers what it can from a registry that does not load.

An edit that removes access must apply at once, even if the file has a mistake elsewhere.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from trunkline.registry import schema, source_settings
from trunkline.registry.document import Document, KeyPath, find_similar
from trunkline.registry.fields import Section
from trunkline.registry.loader import Registry
from trunkline.registry.schema import SOURCE_KEYS, Settings
from trunkline.registry.variables import Environment, unset_reason
from trunkline_common.errors import UsageError
from trunkline_common.json_values import Json, as_object, is_array, is_object

_MAX_REPAIRS = 1000
_COMMENT = re.compile(r"(?:^|\s)#.*")
_DISABLING_KEYS = (("enabled", False), ("disabled", True))
"""Where one of these is not a valid key, the user still clearly wants to disable the entry."""
_KNOWN_KEYS = {
    key
    for model in (vars(schema) | vars(source_settings)).values()
    if isinstance(model, type) and issubclass(model, Section)
    for key in model.model_fields
}


def read_bytes_or_empty(path: Path) -> bytes:
    """The file's bytes, or no bytes if it cannot be read."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def recover_registry(current: Registry, before: bytes) -> Registry:
    """The registry that the files seem to mean. What cannot be read keeps its current value.

    `before` is the content of the file when it was last accepted.
    """
    content = read_bytes_or_empty(current.path)
    half_saved = content != before and _is_half_saved(content, before)
    document = current.document
    if not half_saved:
        with suppress(UsageError):
            edited = Document(current.path)
            if find_similar("servers", as_object(edited.data)) or "principals" in as_object(
                edited.data
            ):
                document = edited
    try:
        # Also for the old document, because .env may have changed.
        recovered = _validate_with_repairs(current, document, Environment(current.path.parent))
    except (OSError, UnicodeError):
        recovered, document = current, current.document
    if document is current.document and not half_saved:
        return _without_deleted_credentials(recovered, content, before)
    return recovered


def _is_half_saved(content: bytes, before: bytes) -> bool:
    """Whether the file is only the start of its earlier content, as while an editor saves it.

    A user who deletes the last principals also leaves such a start, and that edit must apply.
    """
    if not before.startswith(content):
        return False
    whole_lines = content.endswith(b"\n") or before.removeprefix(content)[:1] in b"\r\n"
    return not (whole_lines and (b"principals" in content or b"issuer" in content))


def _validate_with_repairs(
    current: Registry, document: Document, variables: Environment
) -> Registry:
    data: Json = variables.expand(document.data)
    disabled = {
        place[:2]: document.problem(place, unset_reason(name))
        for place, name in variables.unset.items()
        if place[0] in ("servers", "principals")
    }
    old = current.settings.model_dump(exclude_unset=True)
    if is_object(servers := data.get("servers")):
        for name in current.included:
            servers[name] = _deep_merge(old["servers"].get(name, {}), servers.get(name, {}))
            for alias in current.aliases.get(name, ()):
                added = as_object(servers.pop(alias.name, None) if alias.is_served else None)
                if not added.keys() & set(SOURCE_KEYS):
                    servers[name] = _deep_merge(servers[name], added)
    for _ in range(_MAX_REPAIRS):
        try:
            settings = Settings.model_validate(data)
        except ValidationError as error:
            _repair(data, old, error.errors())
            continue
        if any(one not in settings.include for one in current.settings.include):
            kept = {n: s for n, s in settings.servers.items() if n not in current.included}
            settings = settings.model_copy(update={"servers": kept})
        return replace(
            current,
            document=document,
            settings=settings,
            disabled=disabled,
            secrets=variables.used,
        )
    raise UsageError(f"{document.path} has too many mistakes to be read.")


def _deep_merge(base: Any, additions: Any) -> Any:
    if not (is_object(base) and is_object(additions)):
        return additions
    return base | {key: _deep_merge(base.get(key), value) for key, value in additions.items()}


def _repair(data: Json, old: Json, errors: list[ErrorDetails]) -> None:
    """Undo one mistake. Unknown keys come first, because one may be a misspelled required key."""
    for error in errors:
        if error["type"] == "extra_forbidden" and _exists(data, error["loc"]):
            return _repair_key(data, old, error["loc"])
    place = errors[0]["loc"]
    if place == ("servers",):
        is_emptied = "servers" in data and data["servers"] in (None, [])
        data["servers"] = {} if is_emptied else old["servers"]
        return None
    if place[0] == "principals" and place[2:3] == ("claims",):
        place = place[:3]  # without one of its claims, a principal would match more people
    elif place[0] == "servers" and place[2:3] == ("args",):
        place = place[:3]
    while len(place) > 1 and not _exists(data, place):
        place = place[:-1]
    return _repair_value(data, old, place, incomplete=errors[0]["type"] == "missing")


def _repair_key(data: Json, old: Json, place: KeyPath) -> None:
    """Remove an unknown key. If it is clear which key was intended, that key gets its value."""
    *outer, key = place
    parent = _value_at(data, tuple(outer))
    value = parent.pop(key)
    if (
        len(outer) == 2
        and outer[0] in ("principals", "servers")
        and (key, value) in _DISABLING_KEYS
    ):
        del data[str(outer[0])][outer[1]]
        return
    missing = {k: v for k, v in as_object(_value_at(old, tuple(outer))).items() if k not in parent}
    intended = find_similar(str(key), missing) or [
        name for name in missing if missing[name] == value
    ]
    if not intended and key not in _KNOWN_KEYS:
        intended = find_similar(str(key), _KNOWN_KEYS)
    if intended:
        parent.setdefault(intended[0], value)


def _repair_value(data: Json, old: Json, place: KeyPath, *, incomplete: bool) -> None:
    """Give a wrong value its old one. One that was emptied, or has no old one, is removed."""
    parent, key = _value_at(data, place[:-1]), place[-1]
    value, before = parent[key], _value_at(old, place)
    grants_access = place[0] in ("principals", "gateway") or (
        place[0] == "servers" and len(place) == 2
    )
    emptied = grants_access and (incomplete or not value)
    if key == "token" and place[0] == "principals":
        parent[key] = ""
    elif emptied or isinstance(key, int) or before is None or before == value:
        del parent[key]
    else:
        parent[key] = before


def _value_at(data: Any, place: KeyPath) -> Any:
    for step in place:
        try:
            data = data[step]
        except (LookupError, TypeError):
            return None
    return data


def _exists(data: Json, place: KeyPath) -> bool:
    parent, key = _value_at(data, place[:-1]), place[-1]
    if is_array(parent):
        return isinstance(key, int) and key < len(parent)
    return key in as_object(parent)


def _without_deleted_credentials(registry: Registry, content: bytes, before: bytes) -> Registry:
    """For text that is not YAML: remove each principal, token or issuer that it no longer has."""
    text, old_text = (_COMMENT.sub("", one.decode(errors="replace")) for one in (content, before))
    settings = registry.settings
    if "principals" not in text or before.startswith(content):  # it may be half saved
        return registry

    def is_deleted(written: object) -> bool:
        word = re.compile(rf"(?<![\w-]){re.escape(str(written))}(?![\w-])")
        return bool(written and word.search(old_text) and not word.search(text))

    principals = {name: one for name, one in settings.principals.items() if not is_deleted(name)}
    for name, principal in principals.items():
        if is_deleted(_value_at(registry.document.data, ("principals", name, "token"))):
            principals[name] = principal.model_copy(update={"token": ""})
    gateway = settings.gateway
    if is_deleted(_value_at(registry.document.data, ("gateway", "issuer", "url"))):
        gateway = gateway.model_copy(update={"issuer": None})
    changes = {"principals": principals, "gateway": gateway}
    return replace(registry, settings=settings.model_copy(update=changes))
