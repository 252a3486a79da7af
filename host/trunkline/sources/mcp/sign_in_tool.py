"""The tool that stands in for a personal server's tools while a person lacks its credentials."""

from typing import TYPE_CHECKING

from trunkline.registry.source_settings import SourceSettings, ToolSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.listings import Listing
from trunkline.sources.mcp.personal_server import Account
from trunkline.sources.refusals import SIGN_IN_DETAIL, SIGN_IN_TOOL
from trunkline.sources.request import ToolRequest
from trunkline.sources.result import Result, text_block
from trunkline.sources.source import ToolSource
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json

if TYPE_CHECKING:
    from trunkline.sources.mcp.sign_in import SignIn

_TOOL_SETTINGS = ToolSettings(effect="read", approve=False, always=True, timeout=120)
_CODE = {"type": "string", "description": "The code that the user's browser showed, if any."}


class SignInTool(ToolSource[ToolRequest]):
    """A source with one tool, which signs the person in or says which secret they must set."""

    def __init__(self, account: Account) -> None:
        settings = SourceSettings(prefix=account.prefix, tools={SIGN_IN_TOOL: _TOOL_SETTINGS})
        super().__init__(account.name, settings, account.shared)
        self._account = self.signs_in_to = account
        self._started: SignIn | None = None
        self.listing = Listing([_definition(account)])

    async def list_tools(self) -> None:
        """Its one tool is fixed."""

    async def review_pins(self) -> None:
        """Its definition is the host's own."""

    async def call(self, request: ToolRequest) -> Result:
        refusal, channel = self._account.refusal, request.channel
        if refusal and (channel is None or SIGN_IN_DETAIL not in refusal.details):
            raise Failure(refusal.code, refusal.message, **refusal.details)
        if refusal is None or channel is None:
            return self._signed_in()
        if code := request.arguments.get("code"):
            await self._sign_in.finish(code)
            return self._signed_in()
        with request.monitor.waiting_for_person():
            if can_open_links(channel) and await self.sign_in_client(channel):
                return self._signed_in()
        link, needs_code = await self._sign_in.start(channel, self._gateway_url)
        then = "call this tool again with the code that it shows" if needs_code else "continue"
        text = f"Ask the user to open this link and sign in to {self.name}. Then {then}.\n{link}"
        return Result({"content": [text_block(text)]})

    async def sign_in_client(self, channel: ClientChannel) -> bool:
        """For a client that `can_open_links`. Returns whether the person signed in."""
        return await self._sign_in.in_client(channel, self._gateway_url)

    async def close(self) -> None:
        if self._started:
            self._started.close()

    @property
    def _sign_in(self) -> "SignIn":
        from trunkline.sources.mcp.sign_in import SignIn

        if self._started is None:
            settings, person = self._account.server_settings, self._account.person
            self._started = SignIn(self.name, settings, self.shared.credentials, person)
        return self._started

    @property
    def _gateway_url(self) -> str | None:
        return self._account.server.registry.settings.gateway.url

    def _signed_in(self) -> Result:
        text = f"The user is signed in to {self.name}, and its tools can be used."
        return Result({"content": [text_block(text)]})


def can_open_links(channel: ClientChannel) -> bool:
    return "url" in channel.capabilities.get("elicitation", {})


def _definition(account: Account) -> Json:
    about = f" ({text})" if (text := account.settings.description) else ""
    has_code = account.server_settings.signs_in_per_person
    return {
        "name": SIGN_IN_TOOL,
        "description": (
            f"The tools of {account.name}{about} need the user's own credentials. Call this when "
            "the user wants one of them. It signs them in, or says what they must do."
        ),
        "inputSchema": {"type": "object", "properties": {"code": _CODE} if has_code else {}},
    }
