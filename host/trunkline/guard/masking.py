"""The mask of the record: the registry's secrets, and the patterns of `record.mask`."""

from typing import Any

from trunkline.registry.loader import Registry
from trunkline.registry.redaction import Redactor
from trunkline.registry.secrets import Secrets
from trunkline_common.errors import UsageError


class Mask(Redactor):
    """Hides all that is not to be recorded. Its attributes hide less, for other readers."""

    def __init__(self, registry: Registry) -> None:
        patterns = _compile(registry) if registry.settings.record.mask else []
        secrets = Secrets(registry)
        super().__init__(secrets.in_record, patterns)
        self.in_results = secrets.in_results
        self.patterns = Redactor({}, patterns)


def _compile(registry: Registry) -> list[Any]:
    import re2

    engine: Any = re2
    options = engine.Options()
    options.log_errors, options.never_capture = False, True
    patterns: list[Any] = []
    for index, source in enumerate(registry.settings.record.mask):
        try:
            patterns.append(engine.compile(source, options))
        except engine.error as error:
            cause = error.args[0].decode(errors="replace")
            what = f"is not an RE2 pattern: {cause}. RE2 has no look-around or back-references."
            raise UsageError(registry.document.problem(("record", "mask", index), what)) from None
    return patterns
