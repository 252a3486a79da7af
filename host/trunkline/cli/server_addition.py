"""The steps of `add`: try the server, ask about sign-in and trust, save, and show its tools."""

import shlex
from dataclasses import replace
from pathlib import Path

from trunkline.cli.event_loop import run_until_signal
from trunkline.cli.login import sign_in_or_out
from trunkline.cli.output import print_message
from trunkline.cli.prompts import confirm, is_interactive
from trunkline.cli.server_view import list_names, print_problems, print_tools
from trunkline.registry.editing.env_file import EnvFile
from trunkline.registry.editing.new_entry import EntryOptions, build_entry
from trunkline.registry.editing.registry_file import RegistryFile
from trunkline.registry.loader import Registry
from trunkline.registry.locations import FILE_NAME, find_registry
from trunkline.registry.redaction import HIDDEN, Redactor
from trunkline.registry.server_names import check_new_server_name
from trunkline.runtime.health import ServerReport
from trunkline.runtime.trial import Trial, try_server
from trunkline_common.errors import TrunklineError, UsageError

_MAX_SHOWN_TOOLS = 50
_MIN_MASKED_CHARS = 3


class ServerAddition:
    """One run of `add`. Nothing is written to the registry before its last step."""

    def __init__(self, registry: Path | None, name: str, options: EntryOptions) -> None:
        check_new_server_name(name)
        self._name = name
        self._flag = f" --registry {shlex.quote(str(registry))}" if registry else ""
        try:
            self._path = find_registry(registry)
        except UsageError:
            self._path = Path.cwd() / FILE_NAME
        self._entry = build_entry(options, self._path.parent)
        self._last_trial: Trial | None = None

    def run(self, *, force: bool, inline_credentials: bool) -> None:
        report = self._try()
        if report.is_unauthorized and self._may_sign_in and is_interactive():
            report = self._offer_sign_in(report, force=force)
        if report.row["status"] == "down" and not (force or self._awaits_sign_in(report)):
            raise TrunklineError(self._explain_failure(report))
        if self._is_remote_mcp and "trusted" not in self._entry and report.tools:
            report = self._ask_about_trust(report)
        self._save(inline_credentials=inline_credentials)
        self._show(report)

    @property
    def _is_remote_mcp(self) -> bool:
        return "url" in self._entry and "openapi" not in self._entry

    @property
    def _may_sign_in(self) -> bool:
        """False if the user gave a token. Then it is the token that was refused."""
        has_token = "authorization" in map(str.lower, self._entry.get("headers", {}))
        return self._is_remote_mcp and ("oauth" in self._entry or not has_token)

    def _awaits_sign_in(self, report: ServerReport) -> bool:
        """`login` needs the entry, so with no terminal it is added before the sign-in."""
        return report.is_unauthorized and "oauth" in self._entry and not is_interactive()

    def _try(self) -> ServerReport:
        registry = self._load_with_entry()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)  # a command starts there
        except OSError as error:
            raise TrunklineError(f"Cannot create {error.filename}: {error.strerror}.") from None
        if is_interactive():
            print_message(f"Trying {self._name}…")
        trial = run_until_signal(lambda: try_server(registry, self._name))
        self._last_trial = self._mask_typed_credentials(trial)
        return self._last_trial.report

    def _mask_typed_credentials(self, trial: Trial) -> Trial:
        """The host does not mask a secret of fewer than six characters."""
        env_file = EnvFile(self._path, self._name)
        env_file.take_credentials(self._entry)
        typed = [one for one in env_file.variables.values() if len(one) >= _MIN_MASKED_CHARS]
        mask, row = Redactor(dict.fromkeys(typed, HIDDEN)).text, trial.report.row.copy()
        row["error"] = row["error"] and mask(row["error"])
        return Trial(replace(trial.report, row=row), list(map(mask, trial.output)))

    def _load_with_entry(self) -> Registry:
        file = RegistryFile(self._path)
        file.check_writable()
        self._check_name_is_free(file)
        return file.with_server(self._name, self._entry).registry

    def _check_name_is_free(self, file: RegistryFile) -> None:
        name, written = self._name, file.written_servers()
        try:
            included = dict(file.load().included)
        except UsageError:
            if written:
                raise
            included = {}  # an empty or missing `servers` is valid once it has the entry
        included |= {alias.name: one for one in included.values() for alias in one.aliases}
        if name in included:
            raise UsageError(
                f"There is a server {name} already, from {included[name].origin.path}. "
                "Choose another name."
            )
        if name in written:
            raise UsageError(
                f"{self._path} has a server {name} already. Choose another name, "
                f"or first run `trunkline remove {name}{self._flag}`."
            )

    def _offer_sign_in(self, report: ServerReport, *, force: bool) -> ServerReport:
        if "oauth" not in self._entry:
            if not confirm(f"{self._name} needs a sign-in (HTTP 401). Sign in with your browser?"):
                return report
            self._entry["oauth"] = True
            report = self._try()  # another registry may have signed in to this URL
            if not report.is_unauthorized:
                return report
        try:
            print_message(sign_in_or_out(self._load_with_entry(), self._name))
        except TrunklineError as error:
            if not force:
                raise TrunklineError(f"{error}\n{self._not_added('--oauth --force')}") from None
            print_message(str(error))
            return report
        return self._try()

    def _ask_about_trust(self, report: ServerReport) -> ServerReport:
        if not is_interactive():
            return report
        trusted = report.tools[0].source_settings.model_copy(update={"trusted": True})
        tools = [replace(tool, source_settings=trusted) for tool in report.tools]
        reads = [tool.own_name for tool in tools if not tool.is_write]
        claim = f"It says that these only read: {list_names(reads)}." if reads else ""
        print_message(
            f"{self._name} is remote. Unless it is trusted, all its tools count as writes. "
            f"{claim or 'It marks none as read-only now.'}"
        )
        if not confirm("Trust its annotations of which tools only read?"):
            return report
        self._entry["trusted"] = True
        row = report.row.copy()
        row["assumed_writes"] = [tool.name for tool in tools if tool.stated_effect is None]
        return replace(report, row=row, tools=tools)

    def _explain_failure(self, report: ServerReport) -> str:
        reason = f"{self._name} does not work: {report.row['error']}"
        if report.is_unauthorized and self._may_sign_in and "oauth" not in self._entry:
            return (
                f"{reason}\nIt was not added. To sign in with a browser, add it with --oauth, and "
                f"then run `trunkline login {self._name}{self._flag}`. To use a token, add it with "
                "--header 'Authorization: Bearer ${TOKEN}'."
            )
        return f"{reason}\n{self._not_added('--force')}"

    def _not_added(self, flags: str) -> str:
        return f"It was not added, and the registry is as it was. To add it anyway, use {flags}."

    def _save(self, *, inline_credentials: bool) -> None:
        with RegistryFile.locked(self._path) as file:
            self._check_name_is_free(file)
            as_tried = file.with_server(self._name, self._entry).registry
            env_file = EnvFile(self._path, self._name)
            without_credentials = env_file.take_credentials(self._entry)
            if inline_credentials:
                file.save(file.with_server(self._name, self._entry))
            else:
                with env_file.saving():
                    edit = file.with_server(self._name, without_credentials)
                    if edit.registry.settings != as_tried.settings:
                        raise TrunklineError(
                            f"The credentials cannot be read back from {env_file.path}. "
                            "Check that file's quotes. Nothing was changed."
                        )
                    file.save(edit)
        if self._last_trial:
            self._last_trial.keep_output(as_tried, self._name)
        created = "" if file.exists else ", which is new"
        print_message(f"Added {self._name} to {self._path}{created}.")
        if env_file.variables and inline_credentials:
            print_message(
                "Warning: the registry now holds a credential. Do not share or commit it."
            )
        elif env_file.variables:
            names = ", ".join(env_file.variables)
            print_message(f"Its credentials are in {env_file.path}, as {names}.")
        for note in env_file.notes:
            print_message(note)
        if folder := self._entry.get("cwd"):
            print_message(f"It runs in {folder}, where its relative paths start (`cwd`).")

    def _show(self, report: ServerReport) -> None:
        name, tools = self._name, report.tools
        if self._awaits_sign_in(report):
            print_message(f"It needs a sign-in. Next, run `trunkline login {name}{self._flag}`.")
            return
        if tools:
            print_tools(tools[:_MAX_SHOWN_TOOLS])
        elif report.row["status"] == "up":
            hint = " --only takes the server's own names, without the prefix."
            print_message(f"Warning: it has no tools.{hint if 'only' in self._entry else ''}")
        if len(tools) > _MAX_SHOWN_TOOLS:
            command = f"trunkline doctor {name}{self._flag}"
            print_message(f"It has {len(tools)} tools. `{command}` lists them all.")
        print_problems(report.row)
