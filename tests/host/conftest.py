from datetime import datetime, timedelta

import pytest

from identity import running_issuer
from ledger import Ledger
from loopback import serving
from oauth_provider import Provider
from workspace import Workspace


@pytest.fixture
def space(tmp_path, monkeypatch):
    monkeypatch.delenv("TRUNKLINE_REGISTRY", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    workspace = Workspace(tmp_path)
    yield workspace
    workspace.close()


@pytest.fixture
def both_stores(space, db):
    if isinstance(db, str):
        space.defaults["store"] = db


@pytest.fixture
def ledger():
    with Ledger() as server:
        yield server


@pytest.fixture
async def issuer():
    async with running_issuer() as issuer:
        yield issuer


@pytest.fixture
async def provider(space, monkeypatch):
    for variable in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(variable, str(space.folder / "home"))
    monkeypatch.setenv("BROWSER", "true")
    provider = Provider()
    async with serving(provider) as provider.origin:
        provider.servers = {"crm": {"url": f"{provider.origin}/mcp", "oauth": True}}
        yield provider


@pytest.fixture
def advance(monkeypatch):
    """Moves the clock of the hosts in this process on by so many seconds."""

    ahead = [timedelta()]

    def advance(seconds):
        ahead[0] += timedelta(seconds=seconds)

    monkeypatch.setattr("trunkline.store.rows._clock", lambda zone: datetime.now(zone) + ahead[0])
    return advance
