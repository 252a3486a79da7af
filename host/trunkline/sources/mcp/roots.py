"""Which roots a server is given: the registry's, its client's, or none."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from trunkline.registry.loader import Registry
from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.channel import QUESTIONS, ClientChannel
from trunkline_common.json_values import Json, as_object
from trunkline_common.protocol.errors import MISSING_REQUIRED_CLIENT_CAPABILITY, RpcError

_LIST = "roots/list"


@dataclass(frozen=True)
class RootsSetting:
    """A server's `roots` setting. Every question from that server goes through here."""

    folders: tuple[Path, ...] | None = None
    of_any_client: bool = False

    @classmethod
    def of(cls, settings: ServerSettings, registry: Registry) -> Self:
        if isinstance(settings.roots, list):
            return cls(tuple(registry.locate(folder).resolve() for folder in settings.roots))
        return cls(of_any_client=settings.roots == "client")

    def capabilities(self, channel: ClientChannel | None) -> Json:
        """The client capabilities that the server is told of."""
        theirs = channel.capabilities if channel else {}
        if self.folders is not None:
            return theirs | {"roots": {}}
        if "roots" in theirs and not self._may_come_from(channel):
            return {name: details for name, details in theirs.items() if name != "roots"}
        return theirs

    def allowed_responses(self, channel: ClientChannel | None, responses: Json) -> Json:
        """Of the answers that a client sent before it was asked, those that may be passed on."""
        if self.folders is None and self._may_come_from(channel):
            return responses
        return {key: one for key, one in responses.items() if "roots" not in as_object(one)}

    async def ask(
        self, channel: ClientChannel | None, questions: dict[str, Json]
    ) -> dict[str, Json]:
        """The answers, from the registry or the client. Raises `RpcError` if there are none."""
        for_roots = [key for key, q in questions.items() if as_object(q).get("method") == _LIST]
        answers: dict[str, Json] = {}
        if self.folders is not None:
            roots = [{"uri": folder.as_uri(), "name": folder.name} for folder in self.folders]
            answers = {key: {"roots": roots} for key in for_roots}
        elif for_roots and channel and QUESTIONS[_LIST] not in self.capabilities(channel):
            message = (
                "it needs roots, which it gets from a stdio client or from its `roots` setting"
            )
            data: Json = {"requiredCapabilities": {"roots": {}}}
            raise RpcError(MISSING_REQUIRED_CLIENT_CAPABILITY, message, data)
        if others := {key: q for key, q in questions.items() if key not in answers}:
            if channel is None:
                message = "it needs input from a person, which cannot be asked for here"
                raise RpcError(MISSING_REQUIRED_CLIENT_CAPABILITY, message)
            answers |= await channel.ask(others)
        return answers

    def _may_come_from(self, channel: ClientChannel | None) -> bool:
        """A root is a path on this machine. A remote caller must not choose what a server opens."""
        return channel is not None and (channel.on_stdio or self.of_any_client)
