"""Limits in a server's own entry.

Users copy entries between clients, so every client's keys are read in all of them.
"""

from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.settings import Setting
from trunkline_common.json_values import is_array

_ALLOW_LISTS = ("includeTools", "enabledTools", "enabled_tools")
_DENY_LISTS = ("excludeTools", "disabledTools", "disabled_tools")
_APPROVAL_MODES = ("auto", "prompt", "writes", "approve")
_MODES_THAT_ASK = ("prompt", "writes")


def read_entry(entry: Setting, limits: ServerLimits) -> None:
    if entry["disabled"].flag():
        limits.switch_off(entry["disabled"])
    if entry["enabled"].flag() is False:
        limits.switch_off(entry["enabled"])
    _read_isolation(entry, limits)
    _read_tool_lists(entry, limits)
    _read_tool_tables(entry, limits)


def add_sandbox(source: object, limits: ServerLimits) -> None:
    limits.mark_unsupported(f"{source} puts it in a sandbox that Trunkline cannot copy.")


def _read_isolation(entry: Setting, limits: ServerLimits) -> None:
    switch, rules = entry["sandboxEnabled"], entry["sandbox"]
    if switch.flag():
        add_sandbox(switch, limits)
    elif not switch.is_set and rules.is_set and rules.value is not False:
        add_sandbox(rules, limits)
    for key in ("environment_id", "experimental_environment"):
        if entry[key].text() not in ("", "local"):
            limits.mark_unsupported(
                f"{entry[key]} runs it in another environment, which Trunkline cannot do."
            )


def _read_tool_lists(entry: Setting, limits: ServerLimits) -> None:
    # Gemini lets a name have arguments after it, as in `query(sql)`, and ignores them.
    for key in _ALLOW_LISTS:
        if entry[key].is_set:
            limits.allow_only(name.partition("(")[0] for name in entry[key].names())
    for key in _DENY_LISTS:
        for name in entry[key].names():
            limits.deny(name, entry[key])
    if is_array(entry["tools"].value) and "*" not in entry["tools"].names():
        limits.allow_only(entry["tools"].names())


def _read_tool_tables(entry: Setting, limits: ServerLimits) -> None:
    default = entry["default_tools_approval_mode"]
    if default.choice(*_APPROVAL_MODES) in _MODES_THAT_ASK:
        limits.require_approval("*", default)
    tools = {} if is_array(entry["tools"].value) else entry["tools"].members()
    for name, tool in tools.items():
        if tool["enabled"].flag() is False:
            limits.deny(name, tool)
        if tool["approval_mode"].choice(*_APPROVAL_MODES) in _MODES_THAT_ASK:
            limits.require_approval(name, tool)
    # Which tools write is not known yet, and `approve: false` would remove our own defaults.
    exceptions = [t for t in tools.values() if t["approval_mode"].value not in (None, "prompt")]
    if default.value == "writes" or (default.value == "prompt" and exceptions):
        limits.mark_extra_approvals(default)
    for name, policy in entry["toolPolicy"].members().items():
        if policy.choice("allow", "ask", "blocked") == "blocked":
            limits.deny(name, policy)
        elif policy.value == "ask":
            limits.require_approval(name, policy)
