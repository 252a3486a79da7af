"""The commands `worker` and `copy`."""

from typing import Annotated

import typer

from trunkline import store
from trunkline.cli.event_loop import run_until_signal
from trunkline.cli.options import PrincipalOption, RegistryOption
from trunkline_common.store_copy import copy_command

copy = copy_command("host", store.__file__)


def worker(
    runs: Annotated[int, typer.Option(min=1, help="The maximum number of runs at once.")] = 20,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
) -> None:
    """Run the tasks from `ask --detach`, each as the principal who asked."""
    from trunkline.runtime.workers import work

    run_until_signal(lambda: work(registry, runs))
