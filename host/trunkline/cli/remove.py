"""The command `remove`, which takes a server out of the registry."""

import shlex
from contextlib import suppress
from typing import TYPE_CHECKING

from trunkline.cli.options import RegistryOption, ServerArgument
from trunkline.cli.output import print_message
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.json_values import as_object, digest

if TYPE_CHECKING:
    from trunkline.registry.editing.registry_file import RegistryFile
    from trunkline.registry.loader import Registry


def remove(server: ServerArgument, registry: RegistryOption = None) -> None:
    """Take a server out of the registry. Its calls stay in the record."""
    from trunkline.registry.editing.registry_file import RegistryFile
    from trunkline.registry.locations import find_registry

    path = find_registry(registry)
    _check_removable(RegistryFile(path), server)
    with RegistryFile.locked(path) as file:
        _check_removable(file, server)
        entry = file.written_servers()[server]
        try:
            edit = file.without_server(server)
        except UsageError as error:
            raise UsageError(
                f"{server} was not removed, because the registry would still be invalid. "
                f"Without it, the lines are:\n{error}"
            ) from None
        backup = file.back_up(f"before-remove-{digest(server)[:8]}")
        file.save(edit)
    print_message(f"Removed {server} from {path}. The file as it was is {backup}.")
    _print_leftovers(edit.registry, server, entry)


def _check_removable(file: "RegistryFile", name: str) -> None:
    from trunkline.registry.ide.inclusion import is_full_definition
    from trunkline.registry.server_names import check_server_exists

    if not file.exists:
        raise UsageError(f"There is no {file.path}.")
    file.check_writable()
    written = file.written_servers()
    if name not in written:
        loaded = file.load()
        check_server_exists(name, loaded.settings.servers)
        raise UsageError(_explain_included(loaded, name))
    if not is_full_definition(written[name]):
        # Removing only these settings would keep the server, and drop the limits on it.
        loaded = None
        with suppress(UsageError):
            loaded = file.load()
        if loaded and name in loaded.included:
            raise UsageError(_explain_included(loaded, name))


def _explain_included(registry: "Registry", name: str) -> str:
    from trunkline.registry.ide.install_records import read_install_records
    from trunkline.registry.locations import install_records_path

    origin = registry.included[name].origin
    switch_off = f"To switch it off, set `{name}: {{enabled: false}}` under `servers`."
    with suppress(TrunklineError):
        for record in read_install_records(install_records_path(registry.path)).configs.values():
            if name in record.moved:
                return (
                    f"{name} was moved here from {record.path}. {switch_off} To put all moved "
                    f"servers back, run `trunkline uninstall {record.client}`, and remove it there."
                )
    if name in registry.aliases:  # with `skip`, the other IDE's copy would take its place
        return f"{name} comes from {origin.path}, and another IDE has it too. {switch_off}"
    return (
        f"{name} comes from {origin.path}, which the registry includes. Remove it there, or write "
        f"that include as `{{path: ..., skip: [{name}]}}`. {switch_off}"
    )


def _print_leftovers(registry: "Registry", name: str, entry: object) -> None:
    from trunkline.registry.editing.references import find_references, find_unused_variables

    if name in registry.included:
        print_message(
            f"\nWarning: a server named {name} is still served, without the settings that were "
            f"removed. {_explain_included(registry, name)}"
        )
    elif references := find_references(registry, name, entry):
        print_message("\nThese still refer to it:\n" + "\n".join(f"  {one}" for one in references))
    if variables := find_unused_variables(registry, entry):
        print_message(
            f"\nThe registry no longer uses {', '.join(variables)}. Delete what you do not need "
            "from .env."
        )
    if as_object(entry).get("oauth"):
        print_message(
            "\nA sign-in to it stays stored. To delete that, put the entry back, "
            f"and run `trunkline login {shlex.quote(name)} --forget` first."
        )
