"""`worker` and `copy`."""

from typing import Annotated

import typer

from trunkline import store
from trunkline.cli.options import As, Registry
from trunkline.cli.running import until_signal
from trunkline_common.store_copy import copy_command

copy = copy_command("host", store.__file__)


def worker(
    runs: Annotated[int, typer.Option(min=1, help="The most runs at once.")] = 20,
    registry: Registry = None,
    principal: As = "local",
) -> None:
    """Drive the runs that `ask --detach` hands over, each as its own principal."""
    from trunkline.runtime.workers import work

    until_signal(lambda: work(registry, runs))
