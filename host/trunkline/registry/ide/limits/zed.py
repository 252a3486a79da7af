"""Zed's limits: the agent's profiles and tool permissions."""

from trunkline.registry.ide.limits.entry import read_entry
from trunkline.registry.ide.limits.model import ServerLimits
from trunkline.registry.ide.limits.settings import ServerContext, Setting

_DECISIONS = ("allow", "confirm", "deny")


def read(server: ServerContext, limits: ServerLimits) -> None:
    projects = server.project_paths(".zed/settings.json")
    for layer in server.read(server.path, server.user_file or server.path, *projects):
        read_entry(layer["context_servers"][server.name], limits)
        _read_profiles(server, layer["agent"], limits)
        _read_permissions(server, layer["agent"]["tool_permissions"], limits)


def _read_profiles(server: ServerContext, agent: Setting, limits: ServerLimits) -> None:
    def switches(profile: Setting) -> dict[str, Setting]:
        return profile["context_servers"][server.name]["tools"].members()

    default_name = agent["default_profile"].text() or "write"
    default = agent["profiles"][default_name]
    enables_all = default["enable_all_context_servers"].flag()
    if enables_all is False or (enables_all is None and default_name != "write"):
        limits.allow_only(tool for tool, switch in switches(default).items() if switch.flag())
    # The gateway does not know the active profile, so a tool that is off in one is off in all.
    off_by_default = {tool for tool, switch in switches(default).items() if switch.flag() is False}
    for profile in agent["profiles"].members().values():
        for tool, switch in switches(profile).items():
            if switch.flag() is False:
                limits.deny(tool, switch)
                if tool not in off_by_default:
                    limits.mark_inexact(f"{switch} would apply in every profile.")


def _read_permissions(server: ServerContext, permissions: Setting, limits: ServerLimits) -> None:
    prefix = f"mcp:{server.name}:"
    permitted: list[str] = []
    for name, rules in permissions["tools"].members().items():
        if not name.startswith(prefix):
            continue
        tool, decision = name.removeprefix(prefix), rules["default"].choice(*_DECISIONS)
        if decision == "deny" or rules["always_deny"].elements():
            limits.deny(tool, rules)
        elif decision == "confirm" or rules["always_confirm"].elements():
            limits.require_approval(tool, rules)
        if decision:
            permitted.append(tool)
    if permissions["default"].choice(*_DECISIONS) == "deny":
        limits.allow_only(permitted)
