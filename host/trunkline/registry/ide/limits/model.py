"""A server's limits, in terms that hold for every client, and as registry settings."""

import glob
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from trunkline_common.json_values import Json, is_array, is_object

_MAX_UNDERSCORES = 8


@dataclass
class Limits:
    """What a client's settings forbid a server. Each method adds a limit, and none lifts one.

    `source` says where a limit is written. In a tool's name, `*` stands for any text.
    """

    off: str | None = None
    """Why the client does not start it."""
    unsupported: str | None = None
    """A limit that the registry cannot express. Such a server is not served."""
    inexact: str | None = None
    """Why the gateway would limit it otherwise than the client does. It is not moved."""
    only: set[str] | None = None
    denied: set[str] = field(default_factory=set[str])
    asked: set[str] = field(default_factory=set[str])
    asks_for_all: bool = False

    def switch_off(self, source: object) -> None:
        self.off = self.off or f"it is switched off by {source}."

    def refuse(self, why: str) -> None:
        self.unsupported = self.unsupported or why

    def keep_in_client(self, why: str) -> None:
        self.inexact = self.inexact or why

    def allow_only(self, tools: Iterable[str]) -> None:
        self.only = set(tools) if self.only is None else self.only & set(tools)

    def deny(self, tool: str, source: object) -> None:
        if tool == "*":
            self.switch_off(source)
        elif "*" in tool:
            self.refuse(f"{source} denies tools by a pattern, which Trunkline cannot do.")
        else:
            self.denied.add(tool)

    def ask(self, tool: str, source: object) -> None:
        if tool == "*":
            self.asks_for_all = True
        elif "*" in tool:
            self.asks_for_all = True
            self.note_extra_approvals(source)
        else:
            self.asked.add(tool)

    def note_extra_approvals(self, source: object) -> None:
        self.keep_in_client(f"the gateway would ask for approval more often than {source} does.")

    def joined(self, other: "Limits") -> "Limits":
        both = Limits(
            off=self.off or other.off,
            unsupported=self.unsupported or other.unsupported,
            inexact=self.inexact or other.inexact,
            only=self.only,
            denied=self.denied | other.denied,
            asked=self.asked | other.asked,
            asks_for_all=self.asks_for_all or other.asks_for_all,
        )
        if other.only is not None:
            both.allow_only(other.only)
        return both

    def applied_to(self, server: Json) -> Json:
        """A server's settings with these limits. Where the two differ, the stricter holds.

        A malformed value is left as it is, for the registry's validation to report.
        """
        server = dict(server)
        if self.only is not None:
            server["only"] = _narrowed(server.get("only"), self.only)
        if self.asks_for_all:
            server["approve"] = True
        if not is_object(tools := server.get("tools", {})):
            return server
        # A tool's own `approve` would override the server's.
        asked = self.asked | set(tools) if self.asks_for_all else self.asked
        for names, limit in ((self.denied, {"enabled": False}), (asked, {"approve": True})):
            for name in sorted(names, key=str):
                if is_object(settings := tools.get(name, {})):
                    tools = tools | {name: settings | limit}
        return server | {"tools": tools} if tools else server


def own_names(shown: str) -> list[str]:
    """The tools that a name can stand for, in a client that shows `.` and `/` as `_`."""
    first, *rest = shown.split("_")
    if "*" in shown:
        return [shown]
    if len(rest) > _MAX_UNDERSCORES:
        return [shown.replace("_", "*")]
    return sorted(
        {
            first + "".join(mark + word for mark, word in zip(marks, rest, strict=True))
            for choice in ("_.", "_/")
            for marks in itertools.product(choice, repeat=len(rest))
        }
    )


def _narrowed(written: object, names: set[str]) -> object:
    globs = ["*"] if written is None else [written] if isinstance(written, str) else written
    if not is_array(globs) or not all(isinstance(pattern, str) for pattern in globs):
        return written
    return [glob.escape(name) for name in sorted(names) if any(fnmatchcase(name, g) for g in globs)]
