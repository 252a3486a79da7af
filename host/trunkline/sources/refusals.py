"""What a person is told when they lack the credentials for a server, with what to do."""

import shlex

from trunkline.registry.locations import KEY_VARIABLE
from trunkline_common.errors import Code, Failure

SIGN_IN_DETAIL = "sign_in"
"""In a failure's details: the server that the caller must sign in to."""
SECRET_DETAIL = "needs_secret"
"""In a failure's details: the name of the secret that the caller must set."""
SIGN_IN_TOOL = "trunkline_sign_in"


def missing_secret(server: str, person: str, name: str) -> Failure:
    return _denied(
        f"The server {server} needs the secret {name}, and {person} has not set it.",
        _set_advice(person, name),
        {SECRET_DETAIL: name},
    )


def rejected_secrets(server: str, person: str, names: list[str], reason: str) -> Failure:
    return _denied(
        f"The server {server} did not accept the secret {', '.join(names)} of {person}: {reason}.",
        _set_advice(person, names[0]),
        {SECRET_DETAIL: names[0]},
    )


def unusable_in_header(server: str, person: str, name: str) -> Failure:
    return _denied(
        f"The server {server} gets the secret {name} in a header, which can carry only one line "
        f"of ASCII. That of {person} has other characters.",
        _set_advice(person, name),
        {SECRET_DETAIL: name},
    )


def unreadable_credential(server: str, person: str, secret: str | None) -> Failure:
    """With no `secret`, it is the person's sign-in."""
    what = f"secret {secret}" if secret else "sign-in"
    return _denied(
        f"The server {server} needs the {what} of {person}, which was encrypted with another key. "
        f"Every process needs the same {KEY_VARIABLE}.",
        _set_advice(person, secret) if secret else _sign_in_advice(server, person),
        {SECRET_DETAIL: secret} if secret else {SIGN_IN_DETAIL: server},
    )


def sign_in_needed(server: str, person: str, *, again: bool = False) -> Failure:
    problem = f"{person} must sign in to the server {server}{' again' if again else ''}."
    return _denied(problem, _sign_in_advice(server, person), {SIGN_IN_DETAIL: server})


def _set_advice(person: str, name: str) -> str:
    return f"run `trunkline secrets set {name}{_person_option(person)}`"


def _sign_in_advice(server: str, person: str) -> str:
    return (
        f"run `trunkline login {shlex.quote(server)}{_person_option(person)}`. "
        f"In an IDE, this server's tool {SIGN_IN_TOOL} does the same"
    )


def _person_option(person: str) -> str:
    return "" if person == "local" else f" --person {shlex.quote(person)}"


def _denied(problem: str, advice: str, details: dict[str, str]) -> Failure:
    return Failure(Code.PERMISSION_DENIED, f"{problem} The user must {advice}.", **details)
