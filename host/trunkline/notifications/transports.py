"""One attempt to deliver a notification: as a Standard Webhook, or through Apprise."""

import asyncio
import json
from datetime import UTC, datetime
from typing import Any

import anyio.to_thread
import httpx2
from standardwebhooks import Webhook

from trunkline.notifications.messages import message_for
from trunkline.registry.notify_settings import NotifySettings
from trunkline.store.rows import Notification
from trunkline_common.proxies import DIRECT_TO_LOOPBACK

_WEBHOOK_SECONDS, _APPRISE_SECONDS = 15, 25
_MAX_RETRY_AFTER_SECONDS = 3600


class NotDelivered(Exception):
    """An attempt failed. The message has no part of the URL."""

    def __init__(self, reason: str, retry_after: int = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


async def deliver(notification: Notification, settings: NotifySettings) -> None:
    """Raises `NotDelivered`."""
    seconds = _WEBHOOK_SECONDS if settings.is_webhook else _APPRISE_SECONDS
    try:
        async with asyncio.timeout(seconds):
            if settings.is_webhook:
                await _post(notification, settings)
            else:
                await anyio.to_thread.run_sync(
                    _notify, notification, settings.url, abandon_on_cancel=True
                )
    except TimeoutError:
        raise NotDelivered(f"it did not answer within {seconds} s") from None


def is_apprise_url(url: str) -> bool:
    return _apprise_for(url) is not None


async def _post(notification: Notification, settings: NotifySettings) -> None:
    body, sent = json.dumps(notification.event), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": notification.id,
        "webhook-timestamp": str(int(sent.timestamp())),
    }
    if settings.secret:
        headers["webhook-signature"] = Webhook(settings.secret).sign(notification.id, sent, body)
    try:
        # Making a client loads the system's certificates, which would hold up running calls.
        client = await asyncio.to_thread(
            httpx2.AsyncClient, mounts=DIRECT_TO_LOOPBACK, timeout=None
        )
        async with (
            client,
            client.stream("POST", settings.url, content=body, headers=headers) as answer,
        ):
            status, wait = answer.status_code, answer.headers.get("retry-after", "")
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise NotDelivered(f"it could not be reached ({type(error).__name__})") from None
    if not 200 <= status < 300:
        retry_after = int(wait) if wait.isdecimal() and len(wait) < 10 else 0
        raise NotDelivered(f"it answered HTTP {status}", min(retry_after, _MAX_RETRY_AFTER_SECONDS))


def _notify(notification: Notification, url: str) -> None:
    title, body = message_for(notification.event)
    service = _apprise_for(url)
    if not (service and service.notify(title=title, body=body, body_format="text")):
        raise NotDelivered("Apprise could not send it. LOG_LEVEL=DEBUG shows why")


def _apprise_for(url: str) -> Any:
    import apprise

    service: Any = apprise.Apprise()
    return service if service.add(url) else None
