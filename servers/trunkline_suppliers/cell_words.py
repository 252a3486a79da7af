"""The words that exports write for "no value", "yes" and "no". All are in lower case."""

_NO_VALUE = frozenset({"na", "none", "null"})

DASHES = frozenset({"-", "--"})
NO_NUMBER = _NO_VALUE | DASHES | {"—", "/", "n/a", "tbd", "无"}
"""In place of a document's number. A change here changes which stored rows are one document."""
NO_ALIAS = _NO_VALUE | {"", "nan", "无"}
"""In place of an alias, or of a further party, on a watchlist."""
NO_NAME = _NO_VALUE | {"nan", "unknown", "tbd"}
"""In place of a name that is screened."""

YES = frozenset({"y", "yes", "x", "true", "1", "是"})
NO = frozenset({"n", "no", "false", "否"})
