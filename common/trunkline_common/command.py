"""The entry point of each command: its Typer app, and its exit on an error."""

import errno
import io
import os
import sys
from typing import Annotated

import typer

from trunkline_common.errors import TrunklineError, first_error
from trunkline_common.terminal import printable

_INTERRUPTED_EXIT_CODE = 130


def new_program(name: str, help: str) -> typer.Typer:
    """Create the top level of a command, which has `--version` and shell completion."""

    def print_version(is_wanted: bool) -> None:
        if is_wanted:
            from importlib.metadata import version

            print(name, version("trunkline"))
            raise typer.Exit

    def options(
        version: Annotated[
            bool,
            typer.Option(
                "--version", "-V", callback=print_version, is_eager=True, help="Print the version."
            ),
        ] = False,
    ) -> None:
        pass

    app = new_app(help, add_completion=True)
    app.callback()(options)
    return app


def new_app(help: str, *, add_completion: bool = False) -> typer.Typer:
    """Create a group of subcommands. Help is plain, because rich would double its time."""
    app = typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=add_completion,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    # Without a callback, typer would drop the name of a lone subcommand.
    app.callback()(lambda: None)
    return app


def run(app: typer.Typer) -> None:
    """Run the command and exit. Only a bug prints a traceback."""
    _replace_closed_streams()
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        _use_utf8_streams()
    _drop_missing_propagators()
    # By default each of numpy's idle threads spins for about 60 ms, also straight after its import.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    try:
        try:
            app()
        finally:
            _flush_stdout()
    except* TrunklineError as group:
        error = first_error(group)
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except* KeyboardInterrupt:
        sys.exit(_INTERRUPTED_EXIT_CODE)
    except* BrokenPipeError:
        # Python flushes stdout once more as it exits, and would report the pipe there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _replace_closed_streams() -> None:
    """A standard stream that was closed at the start, as by `<&-`, becomes the null device.

    A new file gets the lowest free descriptor, so in this order each gets its stream's number.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            stream = os.fdopen(descriptor, mode, encoding="utf-8", errors="replace", closefd=False)
            setattr(sys, name, stream)


def _flush_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL:  # its error for a closed pipe
            raise BrokenPipeError from None
        raise


def _use_utf8_streams() -> None:
    """On Windows a pipe or file gets the system's code page, which lacks most characters."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def _drop_missing_propagators() -> None:
    """Importing the MCP SDK fails if OTEL_PROPAGATORS, set for other programs, names one."""
    if not (named := os.environ.get("OTEL_PROPAGATORS")):
        return
    from importlib.metadata import entry_points

    known = {"none", *entry_points(group="opentelemetry_propagator").names}
    names = (name.strip() for name in named.split(","))
    os.environ["OTEL_PROPAGATORS"] = ",".join(name for name in names if name in known)
