"""One attempt to deliver a notification: as a Standard Webhook, or through Apprise."""

import asyncio
import json
import logging
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from functools import cache
from typing import Any

import httpx2
from standardwebhooks import Webhook

from trunkline.notifications.messages import message_for
from trunkline.notifications.url_mask import UrlMask
from trunkline.registry.notify_settings import NotifySettings
from trunkline.store.rows import Notification
from trunkline_common.proxies import DIRECT_TO_LOOPBACK

_WEBHOOK_SECONDS, _APPRISE_SECONDS = 15, 25
_MAX_RETRY_AFTER_SECONDS = 3600
_MAX_REASON_CHARS = 300

_url_mask = UrlMask()
"""There is one for the process, as the loggers are the process's."""


class NotDelivered(Exception):
    """An attempt failed. The message has no secret part of the URL."""

    def __init__(self, reason: str, retry_after: int = 0) -> None:
        super().__init__(_url_mask.text(reason)[:_MAX_REASON_CHARS].rstrip(". "))
        self.retry_after = retry_after


async def deliver(notification: Notification, entries: list[NotifySettings]) -> None:
    """The entries have the same URL. Raises `NotDelivered`."""
    settings = entries[0]
    _url_mask.add(settings)
    seconds = _WEBHOOK_SECONDS if settings.is_webhook else _APPRISE_SECONDS
    try:
        async with asyncio.timeout(seconds):
            if settings.is_webhook:
                secrets = [one.secret for one in entries if one.secret]
                await _post(notification, settings.url, secrets)
            else:
                await _in_daemon_thread(lambda: _notify(notification, settings.url))
    except NotDelivered:
        raise
    except TimeoutError:
        raise NotDelivered(f"it did not answer within {seconds} s") from None
    except Exception as error:  # a library may raise anything for an odd URL, proxy or answer
        raise NotDelivered(f"{type(error).__name__}: {error}".rstrip(": ")) from None


def is_apprise_url(url: str) -> bool:
    try:
        _url_mask.add(NotifySettings(url=url))
        return _apprise_for(url) is not None
    except Exception:  # each of its many services parses URLs in its own way
        return False


async def _post(notification: Notification, url: str, secrets: list[str]) -> None:
    body, sent = json.dumps(notification.event), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": notification.id,
        "webhook-timestamp": str(int(sent.timestamp())),
    }
    if secrets:
        signatures = (Webhook(one).sign(notification.id, sent, body) for one in secrets)
        headers["webhook-signature"] = " ".join(dict.fromkeys(signatures))
    # Loading the system's certificates would hold up running calls.
    verify = await asyncio.to_thread(_ssl_context)
    async with (
        httpx2.AsyncClient(mounts=DIRECT_TO_LOOPBACK, timeout=None, verify=verify) as client,
        client.stream("POST", url, content=body, headers=headers) as answer,
    ):
        status, wait = answer.status_code, answer.headers.get("retry-after", "")
    if not 200 <= status < 300:
        retry_after = int(wait) if wait.isdecimal() and len(wait) < 10 else 0
        raise NotDelivered(f"it answered HTTP {status}", min(retry_after, _MAX_RETRY_AFTER_SECONDS))


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _in_daemon_thread(work: Callable[[], None]) -> None:
    """A process does not exit while a thread of a pool still waits for a receiver."""
    done = Future[None]()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, name="notification", daemon=True).start()
    await asyncio.wrap_future(done)


def _notify(notification: Notification, url: str) -> None:
    title, body = message_for(notification.event)
    if (service := _apprise_for(url)) is None:
        raise NotDelivered("Apprise does not accept the URL")
    with service.notify(
        title=title, body=body, body_format="text", log_level=logging.WARNING
    ) as result:
        if not result:
            # `logs` holds a lock until it is read to its end.
            reasons = [entry.message for entry in result.logs()]
            raise NotDelivered(reasons[0] if reasons else "Apprise could not send it")


def _apprise_for(url: str) -> Any:
    import apprise

    library: Any = apprise
    # Without `async_mode` and a timeout of its own, Apprise uses no pool of threads.
    asset = library.AppriseAsset(http_redirects=False, async_mode=False, service_timeout=0)
    service = library.Apprise(asset=asset)
    return service if service.add(url) else None
