import pytest

from receiver import Receiver, receiving


@pytest.fixture
def receiver(space):
    """Unless a test gives its own `notify`, it gets every event."""
    with receiving(Receiver()) as server:
        space.defaults["notify"] = [{"url": server.url}]
        yield server


@pytest.fixture
def other():
    with receiving(Receiver()) as server:
        yield server


@pytest.fixture(autouse=True)
def quick_polling(monkeypatch):
    monkeypatch.setattr("trunkline.notifications.dispatcher._POLL_SECONDS", 0.03)
