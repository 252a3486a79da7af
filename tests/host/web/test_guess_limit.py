"""Guessing tokens at the gateway."""

import secrets
from types import SimpleNamespace

import httpx2
import pytest

from identity import URL, whoami
from trunkline.registry.loader import load_registry
from trunkline.web import guess_limit
from trunkline.web.access import AccessMiddleware
from trunkline.web.guess_limit import GUESSES_IN_ALL, GUESSES_PER_ADDRESS, GuessLimit
from trunkline_common.errors import UsageError

LONG = secrets.token_urlsafe()
PRINCIPALS = {name: {"token": name} for name in ("ide", "new")} | {"strong": {"token": LONG}}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(guess_limit, "time", clock)
    return clock


def gateway(space, principals=PRINCIPALS, **settings):
    space.configure({}, principals=principals, gateway=settings)
    registry = load_registry(space.registry)
    access = AccessMiddleware(whoami, lambda: registry, "127.0.0.1", 80)

    async def ask(token, peer="192.0.2.1", forwarded=None):
        headers = {"Authorization": f"Bearer {token}".strip()}
        headers |= {"X-Forwarded-For": forwarded} if forwarded else {}
        transport = httpx2.ASGITransport(access, client=(peer, 1))
        async with httpx2.AsyncClient(transport=transport) as client:
            ask.last = await client.post("http://127.0.0.1/mcp", headers=headers)
        return ask.last.status_code

    return ask


async def use_up_guesses(ask, **where):
    statuses = [await ask(f"guess-{n}", **where) for n in range(GUESSES_PER_ADDRESS + 1)]
    assert statuses == [401] * GUESSES_PER_ADDRESS + [429]


async def test_a_guesser_waits_and_cannot_tell_a_right_token_meanwhile(space, clock):
    ask = gateway(space)
    await use_up_guesses(ask)
    wrong = ask.last
    assert (await ask("new"), ask.last.text) == (429, wrong.text)
    assert ask.last.headers["retry-after"] == wrong.headers["retry-after"] == "6"
    assert [await ask(secrets.token_urlsafe()), await ask("")] == [429, 401]
    assert await ask("new", peer="192.0.2.2") == 200
    clock.seconds += 6
    assert [await ask("new"), await ask("more"), await ask("and more")] == [200, 401, 429]


async def test_a_guesser_behind_the_same_proxy_locks_out_nobody_who_works(space, issuer):
    principals = PRINCIPALS | {"staff": {"claims": {"groups": "it-*"}}}
    ask = gateway(space, principals, issuer={"url": issuer.url, "audience": URL})
    assert await ask("ide", forwarded="198.51.100.1") == 200
    await use_up_guesses(ask, forwarded="198.51.100.9")
    assert await ask("ide", forwarded="198.51.100.1") == await ask(LONG) == 200
    assert [await ask(issuer.token()), await ask(issuer.token(exp=1))] == [200, 401]
    for claimed in ("198.51.100.9", "198.51.100.1, 198.51.100.9", "198.51.100.7"):
        assert await ask("ide", forwarded=claimed) == await ask("a.b.c", forwarded=claimed) == 429


@pytest.mark.parametrize(
    ("guesser", "same", "other"),
    [
        ("198.51.100.9", "203.0.113.5, 198.51.100.9:443, 10.0.0.2", "198.51.100.9, 198.51.100.1"),
        ("2001:db8::1", "[2001:db8::2]:443", "2001:db8:0:1::1"),
        ("::ffff:198.51.100.9", "198.51.100.9", "::ffff:198.51.100.1"),
        ("unknown", "198.51.100.1, other text", "198.51.100.1"),
    ],
)
async def test_a_trusted_proxy_tells_its_callers_apart(space, guesser, same, other):
    ask = gateway(space, trusted_proxies="10.0.0.0/8")
    await use_up_guesses(ask, peer="10.0.0.1", forwarded=guesser)
    assert await ask("new", peer="10.0.0.1", forwarded=same) == 429
    assert await ask("new", peer="10.0.0.1", forwarded=other) == 200


async def test_a_client_that_repeats_an_old_token_uses_up_only_its_own_tries(space):
    ask = gateway(space)
    assert [await ask("old") for _ in range(12)] == [401] * 10 + [429] * 2
    assert [await ask("new"), await ask("typo")] == [200, 401]


def test_many_addresses_share_one_limit_and_cannot_grow_its_memory():
    limit = GuessLimit()
    scopes = [{"headers": [], "client": (f"10.0.{n // 250}.{n % 250}", 1)} for n in range(2000)]
    waits = [limit.note_wrong(scope, "guess") for scope in scopes]
    assert waits.count(0) == GUESSES_IN_ALL
    assert len(limit._full_at) == 2 * GUESSES_IN_ALL + 1


def test_a_proxy_must_be_an_address(space):
    with pytest.raises(UsageError, match="IP address"):
        gateway(space, trusted_proxies=["proxy.example.com"])
