"""Reporting a glob of `serve --only` that matches nothing, which a client could not tell."""

import logging

from trunkline.registry.document import find_similar
from trunkline.registry.globs import Globs
from trunkline.runtime.runtime import Runtime
from trunkline.sources.mcp.personal_server import PersonalServer

log = logging.getLogger(__name__)


class UnmatchedGlobs:
    """Warns once of each such glob, as soon as the tools that are known show it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._reported: set[str] = set()

    def report(self) -> None:
        if (only := self._runtime.policy.only) is None:
            return
        catalog = self._runtime.catalog
        names = [name for tool in catalog.tools.values() for name in tool.served_names]
        names += [*catalog.builtins, *(one.prompt for one in self._runtime.skills.skills.values())]
        for glob in only.patterns:
            alone = Globs([glob])
            if alone.match(*names):
                self._reported.discard(glob)
            elif glob not in self._reported and not self._may_match_later(alone):
                self._reported.add(glob)
                whole_servers = [f"{one.prefix}__*" for one in catalog.all_sources.values()]
                similar = find_similar(glob, [*catalog.tools, *whole_servers], 1)
                hint = f" Did you mean {similar[0]}?" if similar and similar != [glob] else ""
                log.warning("--only %s matches no tool.%s", glob, hint)

    def _may_match_later(self, glob: Globs) -> bool:
        return any(
            glob.could_match_under(source.served_prefixes)
            for source in self._runtime.catalog.sources.values()
            if source.listing is None or isinstance(source, PersonalServer)
        )
