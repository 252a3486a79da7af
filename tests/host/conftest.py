import pytest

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
