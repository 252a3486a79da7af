"""The `secrets` commands, with which a person keeps their own secrets for servers."""

import sys
from typing import Annotated

import typer

from trunkline.cli.event_loop import run_with_host
from trunkline.cli.options import JsonOption, PersonOption, PrincipalOption, RegistryOption
from trunkline.cli.output import format_local_time, print_message, print_rows
from trunkline_common.command import new_app
from trunkline_common.errors import UsageError

app = new_app("Keep your own secrets for servers, such as API tokens.")

_NAME = typer.Argument(metavar="NAME", help="As in ${{ secrets.NAME }} in the registry.")
_MAX_INPUT_BYTES = 1 << 20


@app.command("set", context_settings={"allow_extra_args": True})
def set_secret(
    context: typer.Context,
    name: Annotated[str, _NAME],
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Store a secret, encrypted. Its value is read from stdin."""
    import getpass

    if context.args or "=" in name:
        raise UsageError("Give the value on stdin. Others could see it on the command line.")
    value = getpass.getpass(f"Value of {name}: ") if sys.stdin.isatty() else _read_stdin()
    run_with_host(
        registry, lambda host: host.set_secret(name, value, principal=principal, person=person)
    )
    print_message(f"Stored the secret {name} for {person or principal}.")


@app.command("list")
def list_secrets(
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
    as_json: JsonOption = False,
) -> None:
    """List your secrets, and those that servers need. Values are never shown."""
    rows = run_with_host(registry, lambda host: host.secrets(principal=principal, person=person))
    if not as_json:
        for row in rows:
            row["updated"] = row["updated"] and format_local_time(row["updated"])
    empty = f"{person or principal} has no secrets, and no server needs one."
    print_rows(rows, ["name", "status", "updated", "servers"], as_json, empty=empty)


@app.command()
def forget(
    name: Annotated[str | None, _NAME] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Delete all the person's secrets and sign-ins.")
    ] = False,
    registry: RegistryOption = None,
    principal: PrincipalOption = "local",
    person: PersonOption = None,
) -> None:
    """Delete a secret. Connections that use it are closed."""
    if everything == (name is not None):
        raise UsageError("Give either a secret's name or --all.")
    if name is None:
        run_with_host(
            registry, lambda host: host.forget_credentials(principal=principal, person=person)
        )
        print_message(f"Deleted the secrets and sign-ins of {person or principal}.")
        return
    run_with_host(
        registry, lambda host: host.forget_secret(name, principal=principal, person=person)
    )
    print_message(f"Deleted the secret {name} of {person or principal}.")


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read(_MAX_INPUT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The value is not UTF-8 text. Save its file as UTF-8.") from None
