"""A server's limits in a form that is the same for every client, and as registry settings."""

import glob
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from trunkline_common.json_values import Json, is_array, is_object

_MAX_UNDERSCORES = 8


@dataclass
class ServerLimits:
    """The limits that a client's settings put on a server. Methods add limits, and remove none.

    `source` says where a limit is written. In a tool's name, `*` matches any text.
    """

    off: str | None = None
    """Why the client does not start it."""
    unsupported: str | None = None
    """A limit that the registry cannot express. Such a server is not served."""
    inexact: str | None = None
    """How the gateway's limits would differ from the client's. Such a server is not moved."""
    only: set[str] | None = None
    """The tools that are allowed. None allows all."""
    denied: set[str] = field(default_factory=set[str])
    needs_approval: set[str] = field(default_factory=set[str])
    all_need_approval: bool = False

    def switch_off(self, source: object) -> None:
        self.off = self.off or f"it is switched off by {source}."

    def mark_unsupported(self, why: str) -> None:
        self.unsupported = self.unsupported or why

    def mark_inexact(self, why: str) -> None:
        self.inexact = self.inexact or why

    def allow_only(self, tools: Iterable[str]) -> None:
        self.only = set(tools) if self.only is None else self.only & set(tools)

    def deny(self, tool: str, source: object) -> None:
        if tool == "*":
            self.switch_off(source)
        elif "*" in tool:
            self.mark_unsupported(f"{source} denies tools by a pattern, which Trunkline cannot do.")
        else:
            self.denied.add(tool)

    def require_approval(self, tool: str, source: object) -> None:
        if tool == "*":
            self.all_need_approval = True
        elif "*" in tool:
            self.all_need_approval = True
            self.mark_extra_approvals(source)
        else:
            self.needs_approval.add(tool)

    def mark_extra_approvals(self, source: object) -> None:
        self.mark_inexact(f"the gateway would ask for approval more often than {source} does.")

    def combine(self, other: "ServerLimits") -> "ServerLimits":
        """The limits of both."""
        both = ServerLimits(
            off=self.off or other.off,
            unsupported=self.unsupported or other.unsupported,
            inexact=self.inexact or other.inexact,
            only=self.only,
            denied=self.denied | other.denied,
            needs_approval=self.needs_approval | other.needs_approval,
            all_need_approval=self.all_need_approval or other.all_need_approval,
        )
        if other.only is not None:
            both.allow_only(other.only)
        return both

    def apply_to(self, server: Json) -> Json:
        """A server's settings with these limits. Where the two differ, the stricter one applies.

        A malformed value is left as it is, for the registry's validation to report.
        """
        server = dict(server)
        if self.only is not None:
            server["only"] = _intersect_only(server.get("only"), self.only)
        if self.all_need_approval:
            server["approve"] = True
        if not is_object(tools := server.get("tools", {})):
            return server
        # A tool's own `approve` would override the server's.
        needs_approval = (
            self.needs_approval | set(tools) if self.all_need_approval else self.needs_approval
        )
        for names, limit in (
            (self.denied, {"enabled": False}),
            (needs_approval, {"approve": True}),
        ):
            for name in sorted(names, key=str):
                if is_object(settings := tools.get(name, {})):
                    tools = tools | {name: settings | limit}
        return server | {"tools": tools} if tools else server


def possible_tool_names(shown: str) -> list[str]:
    """The tool names that a shown name can mean, in a client that shows `.` and `/` as `_`."""
    first, *rest = shown.split("_")
    if "*" in shown:
        return [shown]
    if len(rest) > _MAX_UNDERSCORES:
        return [shown.replace("_", "*")]
    return sorted(
        {
            first
            + "".join(separator + word for separator, word in zip(separators, rest, strict=True))
            for choice in ("_.", "_/")
            for separators in itertools.product(choice, repeat=len(rest))
        }
    )


def _intersect_only(written: object, names: set[str]) -> object:
    """A value for `only` that keeps those of the names that the `written` value allows too."""
    if written is None:
        globs = ["*"]
    elif isinstance(written, str):
        globs = [written]
    elif is_array(written) and all(isinstance(pattern, str) for pattern in written):
        globs = written
    else:
        return written
    allowed = [name for name in names if any(fnmatchcase(name, pattern) for pattern in globs)]
    return [glob.escape(name) for name in sorted(allowed)]
