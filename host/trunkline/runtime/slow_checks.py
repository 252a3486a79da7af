"""The checks of a registry that need a slow import. What has passed is not checked again."""

from importlib.util import find_spec

from trunkline.guard.rules import Rules
from trunkline.registry.loader import Registry
from trunkline.sources.disk_cache import DiskCache
from trunkline_common.errors import UsageError, describe_missing_extra


def check_apprise_urls(registry: Registry, cache: DiskCache) -> None:
    """Apprise is slow to load, so a URL that it has accepted is not checked again."""
    for index, one in enumerate(registry.settings.notify):
        if one.is_webhook:
            continue
        if find_spec("apprise") is None:
            what = describe_missing_extra("A chat or mail URL", "apprise")
            raise UsageError(registry.document.problem(("notify", index, "url"), what))
        if cache.get("apprise", one.url):
            continue
        from trunkline.notifications.transports import is_apprise_url

        if not is_apprise_url(one.url):
            scheme = one.url.partition("://")[0][:20]
            what = f"Apprise does not accept this {scheme}:// URL. Check it against its docs."
            raise UsageError(registry.document.problem(("notify", index, "url"), what))
        cache.put({"ok": True}, "apprise", one.url)


def load_rules(registry: Registry, cache: DiskCache) -> Rules:
    """CEL is slow to load, so what compiled in an earlier run is compiled only when used."""
    settings, rules = registry.settings, Rules(registry, lazily=True)
    summaries = [t.summary for s in settings.servers.values() for t in s.tools.values()]
    sources = [rule.model_dump() for rule in settings.rules] + list(filter(None, summaries))
    if sources and not cache.get("compiled", sources):
        rules.compile()
        cache.put({"ok": True}, "compiled", sources)
    return rules
