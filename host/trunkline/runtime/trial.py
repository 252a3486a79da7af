"""Trying a server before it is in the registry."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from trunkline.guard.permissions import LOCAL
from trunkline.registry.loader import Registry
from trunkline.runtime.health import ServerReport, check_server
from trunkline.runtime.runtime import Runtime
from trunkline.sources.credentials import SECRET
from trunkline.sources.server_log import LogReader, ServerLog


@dataclass(frozen=True)
class Trial:
    """What one start of a new server showed."""

    report: ServerReport
    output: list[str]
    """The lines of its stderr, masked."""

    def keep_output(self, registry: Registry, name: str) -> None:
        """Put them in the server's log, once it has been added."""
        if self.output:
            person = LOCAL if registry.settings.servers[name].secret_names else None
            log = ServerLog(registry, name, str, person)
            log.append("\n".join(self.output))
            log.flush()


async def try_server(registry: Registry, name: str) -> Trial:
    """Start it alone on a temporary store, so that it leaves no pin, id, event or log."""
    own_secrets = await _read_own_secrets(registry, name)
    with tempfile.TemporaryDirectory(prefix="trunkline-", ignore_cleanup_errors=True) as folder:
        alone: dict[str, object] = {
            "servers": {name: registry.settings.servers[name]},
            "store": str(Path(folder, "host.db")),
            "hooks": [],
            "notify": [],
            "skills": [],
            "shipped_skills": False,
        }
        trial = replace(registry, settings=registry.settings.model_copy(update=alone))
        async with Runtime.open(trial) as runtime:
            for secret, value in own_secrets.items():
                await runtime.credentials.set_secret(LOCAL, secret, value)
            report = await check_server(trial, await runtime.catalogs.of(LOCAL), name)
        output = [line.text for line in LogReader(trial, name, LOCAL).read_new()]
    assert report  # a new entry is not switched off
    return Trial(report, output)


async def _read_own_secrets(registry: Registry, name: str) -> dict[str, str]:
    """The user's own values of the `${{ secrets.NAME }}` in the server's entry."""
    if not (needed := registry.settings.servers[name].secret_names):
        return {}
    async with Runtime.open(registry) as runtime:
        values = (await runtime.credentials.of(LOCAL)).values
    return {secret: value for secret in needed if (value := values.get((SECRET, secret)))}
