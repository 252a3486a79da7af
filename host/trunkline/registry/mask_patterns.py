"""The patterns of `record.mask`, compiled."""

from typing import Any

from trunkline.registry.loader import Registry
from trunkline_common.errors import UsageError


def compile_mask_patterns(registry: Registry) -> list[Any]:
    """Raises `UsageError` for one that is not valid."""
    if not registry.settings.record.mask:
        return []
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
