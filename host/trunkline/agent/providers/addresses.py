"""Whether a model's failure may name its provider's address. Importing this loads no SDK."""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar

_may_name = ContextVar("may_name_addresses", default=True)


def may_name_addresses() -> bool:
    return _may_name.get()


@contextmanager
def naming_addresses(is_allowed: bool) -> Generator[None]:
    """Surrounds the work on one run, since all runs share the providers."""
    token = _may_name.set(is_allowed)
    try:
        yield
    finally:
        _may_name.reset(token)
