"""Rules that several clients write alike: tool names, lists of servers, and hooks."""

import re
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from trunkline.registry.ide.limits.model import Limits
from trunkline.registry.ide.limits.settings import ClientServer, Setting
from trunkline_common.json_values import as_array


def matches(pattern: str, text: str) -> bool:
    """Only `*` is special in a client's patterns."""
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def plain_name(server: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", server)


def tool_in_rule(rule: str, server: str, separator: str) -> str | None:
    """Which of a server's tools a rule such as `mcp__server__tool` covers. None for none."""
    lead = f"mcp{separator}"
    prefix = f"{lead}{server}{separator}"
    if rule == lead + server or (rule.endswith("*") and matches(rule, prefix)):
        return "*"
    if rule.startswith(prefix):
        return rule.removeprefix(prefix)
    if "*" not in rule:
        return None
    servers, found, tools = rule.removeprefix(lead).partition(separator)
    if rule.startswith(lead) and found and matches(servers, server):
        return tools
    if rule.startswith(lead) and found and not servers.startswith("*"):
        return None
    return rule if prefix.startswith(rule.partition("*")[0]) else None


def read_server_lists(
    server: ClientServer, allowed: list[Setting], denied: list[Setting], limits: Limits
) -> None:
    """Lists whose items give a `serverName`, a `serverCommand` or a `serverUrl`."""
    for setting in denied:
        for item in setting.elements():
            if _is_listed(server, item, if_unsure=True):
                limits.switch_off(setting)
    if given := [setting for setting in allowed if setting.is_set]:
        items = [item for setting in given for item in setting.elements()]
        # A name counts only if no item says what a server of this kind must be.
        key = "serverUrl" if "url" in server.launch else "serverCommand"
        items = [item for item in items if item[key].is_set] or items
        if not any(_is_listed(server, item, if_unsure=False) for item in items):
            limits.switch_off(given[0])


def _is_listed(server: ClientServer, item: Setting, *, if_unsure: bool) -> bool:
    """A variable in an item is filled in by the client, so its value here is unsure."""
    if item["serverName"].is_set:
        return item["serverName"].text() == server.name
    if item["serverCommand"].is_set:
        listed = item["serverCommand"].names()
        words = [server.launch.get("command"), *as_array(server.launch.get("args"))]
        return (
            "command" in server.launch
            and len(listed) == len(words)
            and all(
                given == str(word) or (if_unsure and "${" in given)
                for given, word in zip(listed, words, strict=True)
            )
        )
    if not item["serverUrl"].is_set:
        raise item.malformed("a list of objects with serverName, serverCommand or serverUrl")
    pattern = item["serverUrl"].text()
    if if_unsure:
        pattern = re.sub(r"\$\{[^}]*\}", "*", pattern)
    return "url" in server.launch and _url_matches(pattern, str(server.launch["url"]))


def _url_matches(pattern: str, url: str) -> bool:
    scheme, _, rest = pattern.rpartition("://")
    host, slash, path = rest.partition("/")
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    address = re.sub(r"\.(?=:|$)", "", parts.netloc.rpartition("@")[2].lower())
    paths = [parts.path or "/", f"{parts.path}?{parts.query}"]
    return (
        matches(scheme.lower() or "*", parts.scheme)
        and matches(host.lower().removesuffix("."), address)
        and (not slash or any(matches(slash + path, own) for own in paths))
    )


def read_hooks(hooks: Setting, server: str, separator: str, limits: Limits) -> None:
    """Programs that run before a call and can refuse it. A `matcher` chooses their tools."""
    prefix = f"mcp{separator}{server}{separator}"
    for hook in hooks.elements():
        matcher = hook["matcher"].text()
        own = _could_match(matcher, prefix)
        if prefix in matcher or (own and not _could_match(matcher, f"mcp{separator}0{separator}")):
            limits.refuse(f"{hooks} checks its calls, and Trunkline does not run that hook.")
        elif own:
            note_general_hook(hooks, limits)


def note_general_hook(hooks: Setting, limits: Limits) -> None:
    limits.keep_in_client(f"{hooks} would see its calls under the gateway's name.")


def _could_match(matcher: str, prefix: str) -> bool:
    """The server's tools are not known yet, so the words of the matcher stand in for them."""
    words = re.findall(r"[\w-]+", matcher.replace("__", " "))
    tools = [word + end for word in words if "mcp" not in word for end in ("", "0")]
    try:
        # A word that matches by itself, such as `Edit`, names one of the client's own tools.
        tools = [tool for tool in tools if not re.search(matcher, tool)]
        return any(re.search(matcher, prefix + tool) for tool in ["0", *tools])
    except (re.error, RecursionError, OverflowError):
        return True  # `*`, which means every tool, or a form that only the client reads
