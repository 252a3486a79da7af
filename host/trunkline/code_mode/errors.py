"""Why code ended without a value."""

from trunkline_common.errors import Code, Failure


class CodeStopped(Exception):
    """The code cannot go on. It is raised in the host, so the code cannot catch it."""

    def __init__(self, failure: Failure, line: int | None = None) -> None:
        super().__init__(failure.message)
        self.failure, self.line = failure, line


def invalid_code(message: str, line: int | None = None) -> CodeStopped:
    """For a mistake in the code, or a limit other than time. The same code would end alike."""
    return CodeStopped(Failure(Code.INVALID_ARGUMENT, message), line)
