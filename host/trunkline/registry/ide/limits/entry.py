"""Limits in a server's own entry. Files get copied between clients, so every key counts in all."""

from trunkline.registry.ide.limits.model import Limits
from trunkline.registry.ide.limits.settings import Setting
from trunkline_common.json_values import is_array

_ALLOW_LISTS = ("includeTools", "enabledTools", "enabled_tools")
_DENY_LISTS = ("excludeTools", "disabledTools", "disabled_tools")
_APPROVAL_MODES = ("auto", "prompt", "writes", "approve")
_ASKING_MODES = ("prompt", "writes")


def read_entry(entry: Setting, limits: Limits) -> None:
    if entry["disabled"].flag():
        limits.switch_off(entry["disabled"])
    if entry["enabled"].flag() is False:
        limits.switch_off(entry["enabled"])
    _read_isolation(entry, limits)
    _read_tool_lists(entry, limits)
    _read_tool_tables(entry, limits)


def refuse_sandbox(source: object, limits: Limits) -> None:
    limits.refuse(f"{source} puts it in a sandbox, and Trunkline has none.")


def _read_isolation(entry: Setting, limits: Limits) -> None:
    switch, rules = entry["sandboxEnabled"], entry["sandbox"]
    if switch.flag():
        refuse_sandbox(switch, limits)
    elif not switch.is_set and rules.is_set and rules.value is not False:
        refuse_sandbox(rules, limits)
    for key in ("environment_id", "experimental_environment"):
        if entry[key].text() not in ("", "local"):
            limits.refuse(f"{entry[key]} runs it in another environment, which Trunkline cannot.")


def _read_tool_lists(entry: Setting, limits: Limits) -> None:
    # Gemini lets a name have arguments after it, as in `query(sql)`, and ignores them.
    for key in _ALLOW_LISTS:
        if entry[key].is_set:
            limits.allow_only(name.partition("(")[0] for name in entry[key].names())
    for key in _DENY_LISTS:
        for name in entry[key].names():
            limits.deny(name, entry[key])
    if is_array(entry["tools"].value) and "*" not in entry["tools"].names():
        limits.allow_only(entry["tools"].names())


def _read_tool_tables(entry: Setting, limits: Limits) -> None:
    default = entry["default_tools_approval_mode"]
    if default.choice(*_APPROVAL_MODES) in _ASKING_MODES:
        limits.ask("*", default)
    tools = {} if is_array(entry["tools"].value) else entry["tools"].members()
    for name, tool in tools.items():
        if tool["enabled"].flag() is False:
            limits.deny(name, tool)
        if tool["approval_mode"].choice(*_APPROVAL_MODES) in _ASKING_MODES:
            limits.ask(name, tool)
    # Which tools write is not known yet, and `approve: false` would lift our own defaults.
    exceptions = [t for t in tools.values() if t["approval_mode"].value not in (None, "prompt")]
    if default.value == "writes" or (default.value == "prompt" and exceptions):
        limits.note_extra_approvals(default)
    for name, policy in entry["toolPolicy"].members().items():
        if policy.choice("allow", "ask", "blocked") == "blocked":
            limits.deny(name, policy)
        elif policy.value == "ask":
            limits.ask(name, policy)
