"""A person's own secrets and sign-ins, limited to the servers that they may use."""

from dataclasses import dataclass
from typing import Literal

from trunkline.catalog.names import plain_name
from trunkline.guard.permissions import Actor
from trunkline.runtime.runtime import Runtime
from trunkline.sources.credentials import SIGN_IN, SecretRow
from trunkline.sources.mcp.personal_server import Account
from trunkline.sources.refusals import SIGN_IN_DETAIL, SIGN_IN_TOOL


@dataclass(frozen=True)
class ServerSignIn:
    """A server that the person signs in to with their own account."""

    server: str
    description: str
    state: Literal["signed-in", "signed-out", "expired"]


async def usable_accounts(runtime: Runtime, actor: Actor) -> dict[str, Account]:
    """By server. These are the ones whose tool for signing in the person would be shown."""
    principal = actor.principal
    return {
        name: source
        for name, source in (await runtime.catalogs.of(actor.person)).sources.items()
        if isinstance(source, Account)
        and principal.has_any_scope_on(source)
        and not principal.deny_list.match(*_sign_in_names(source))
    }


def _sign_in_names(account: Account) -> list[str]:
    prefixes = [account.prefix, *(alias.prefix for alias in account.base.aliases)]
    return [plain_name(prefix, SIGN_IN_TOOL) for prefix in prefixes]


async def list_secrets(runtime: Runtime, actor: Actor) -> list[SecretRow]:
    """Those that they have set, and those that their servers need."""
    usable = await usable_accounts(runtime, actor)
    rows = await runtime.credentials.secrets_of(actor.person)
    for row in rows:
        row["servers"] = [server for server in row["servers"] if server in usable]
    return [row for row in rows if row["servers"] or row["status"] != "missing"]


async def refusing_servers(runtime: Runtime, actor: Actor) -> set[str]:
    """The servers that, as far as this process knows, do not take the secrets that are all set."""
    unset = [row for row in await list_secrets(runtime, actor) if row["status"] != "set"]
    return {
        name
        for name, account in (await usable_accounts(runtime, actor)).items()
        if account.refusal and SIGN_IN_DETAIL not in account.refusal.details
    }.difference(*(row["servers"] for row in unset))


async def list_sign_ins(runtime: Runtime, actor: Actor) -> list[ServerSignIn]:
    stored = (await runtime.credentials.of(actor.person)).values
    sign_ins: list[ServerSignIn] = []
    for name, account in (await usable_accounts(runtime, actor)).items():
        settings, refusal = account.server_settings, account.refusal
        if not settings.signs_in_per_person or account.server.disabled_reason:
            continue
        key, state = (SIGN_IN, settings.url or ""), "signed-in"
        if key not in stored:
            state = "signed-out"
        elif stored[key] is None or (refusal and SIGN_IN_DETAIL in refusal.details):
            state = "expired"
        sign_ins.append(ServerSignIn(name, settings.description, state))
    return sign_ins
