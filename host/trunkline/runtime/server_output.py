"""A server's log, as one caller may read it."""

from dataclasses import replace

from trunkline.guard.policy import Policy
from trunkline.guard.reasons import may_see_reasons
from trunkline.guard.rules import Rules
from trunkline.registry.loader import Registry
from trunkline.registry.mask_patterns import compile_mask_patterns
from trunkline.registry.redaction import Redactor
from trunkline.registry.server_names import check_server_exists
from trunkline.sources.server_log import LogLine, LogReader
from trunkline_common.errors import Code, Failure, TrunklineError


class ServerOutput:
    """Reads a log for a caller who may see it. It starts no server, and needs no store."""

    def __init__(self, registry: Registry, server: str, principal: str, person: str | None) -> None:
        policy = Policy(registry, Rules(registry, lazily=True))
        actor = policy.actor(principal, person)
        if not may_see_reasons(actor):
            raise Failure(
                Code.PERMISSION_DENIED,
                f"{principal} needs the scope `audit`. A server's log may hold anyone's data.",
            )
        self._reader = LogReader(registry, server, actor.person)
        if not self._reader.has_files:  # the log of a server that was removed can still be read
            check_server_exists(server, registry.settings.servers)
        self._secrets = policy.secrets.in_errors
        self._patterns = Redactor({}, compile_mask_patterns(registry))

    @property
    def has_lines_of_others(self) -> bool:
        return self._reader.has_lines_of_others

    def read_new(self) -> list[LogLine]:
        """Lines are masked again, since a secret or a pattern may be newer than they are."""
        try:
            lines = self._reader.read_new()
        except OSError as error:
            raise TrunklineError(f"Cannot read {error.filename}: {error.strerror}.") from None
        return [
            replace(line, text=self._patterns.text(self._secrets.text(line.text))) for line in lines
        ]
