"""What the two ways to confine a process have in common."""

import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trunkline.sources.mcp.sandbox.access import Access

_TRIAL_SECONDS = 20


@dataclass
class Launch:
    """A command line that confines a program and then runs it.

    It is started with an empty environment, since a variable such as LD_PRELOAD would act before
    the confinement. The program's variables are in one of the files, where `ps` cannot show them.
    """

    command: list[str] = field(default_factory=list[str])
    descriptors: list[int] = field(default_factory=list[int])

    def add_file(self, content: bytes) -> str:
        """Give the command a file in memory, and return the number of its descriptor."""
        assert sys.platform == "linux"
        descriptor = os.memfd_create("sandbox")
        self.descriptors.append(descriptor)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(content)
            file.seek(0)
        return str(descriptor)

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())


class Mechanism(ABC):
    """A way to confine a process."""

    @abstractmethod
    def unavailable_reason(self) -> str | None:
        """Why it cannot be used on this machine, if it cannot."""

    @abstractmethod
    def launch(
        self, command: Sequence[str], env: dict[str, str], folder: Path, access: Access
    ) -> Launch: ...

    def _trial_error(self) -> str | None:
        """Confine a program that does nothing. A container or a security policy may forbid it."""
        access = Access.of(
            installation=[], read=[], write=[], network=False, hidden=[], personal=[]
        )
        launch = self.launch(["/bin/sh", "-c", ":"], {}, Path("/"), access)
        try:
            done = subprocess.run(
                launch.command,
                env={},
                pass_fds=launch.descriptors,
                input=b"",
                capture_output=True,
                timeout=_TRIAL_SECONDS,
            )
        except OSError as error:
            return error.strerror
        except subprocess.TimeoutExpired:
            return "it did not end"
        finally:
            launch.close()
        if done.returncode == 0:
            return None
        message = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return message or f"it exited with status {done.returncode}"
