"""The registry's keys for notifications."""

import base64
import binascii
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from trunkline.registry.fields import Section, Text, as_list, is_http_url

EventType = Literal[
    "approval.requested", "approval.decided", "outcome.unknown", "pin.changed", "server.down"
]
_MAKE_A_SECRET = "`echo whsec_$(openssl rand -base64 32)` makes one"
# These take only their own message format, and some answer 200 to anything else.
_CHAT_URLS = {
    "hooks.slack.com/services/": "slack://T.../B.../TOKEN, with the last three parts of the URL",
    "open.feishu.cn/open-apis/bot/": "feishu://TOKEN",
    "open.larksuite.com/open-apis/bot/": "lark://TOKEN",
    "oapi.dingtalk.com/robot/": "dingtalk://TOKEN",
    "qyapi.weixin.qq.com/cgi-bin/webhook/": "wecombot://KEY",
    "discord.com/api/webhooks/": "discord://ID/TOKEN",
}


class NotifySettings(Section):
    """A place that is told of events."""

    url: str
    """An http(s) URL gets signed webhooks. Any other is Apprise's, such as slack://..."""
    secret: Text | None = None
    """The key that signs webhooks: `whsec_` and then base64."""
    events: Annotated[
        list[EventType],
        Field(min_length=1),
        BeforeValidator(as_list, json_schema_input_type=EventType | list[EventType]),
    ] = list(get_args(EventType))
    """Default: all."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if "://" not in (url := url.strip()):
            raise ValueError("must be a URL, such as https://... or slack://...")
        if is_http_url(url):
            try:
                is_valid = urlsplit(url).hostname and urlsplit(url).port != 0 and url.isprintable()
            except ValueError:
                is_valid = False
            if not is_valid:
                raise ValueError("needs a valid host name and port")
            for start, form in _CHAT_URLS.items():
                if url.partition("://")[2].lower().startswith(start):
                    raise ValueError(f"is a chat's URL, which cannot read events. Write {form}")
        return url

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, secret: str | None) -> str | None:
        if secret is not None:
            encoded = secret.strip().removeprefix("whsec_").rstrip("=")
            try:
                key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
            except (binascii.Error, ValueError):
                key = b""
            if not key:
                raise ValueError(f"must be `whsec_` and then base64. {_MAKE_A_SECRET}")
        return secret and secret.strip()

    @model_validator(mode="after")
    def _check_signing(self) -> Self:
        if self.secret and not self.is_webhook:
            raise ValueError("`secret` goes with an http:// or https:// `url`")
        return self

    @property
    def is_webhook(self) -> bool:
        return is_http_url(self.url)
