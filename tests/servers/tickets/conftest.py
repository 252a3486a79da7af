import json

import pytest

from trunkline_common.server_kit.caller import LOCAL
from trunkline_tickets.formats import ReadOptions, SkippedRows, read_tickets
from trunkline_tickets.store import TicketStore


class Importer:
    """A ticket store, and a folder of exports to import into it."""

    def __init__(self, store, folder):
        self.store, self.folder = store, folder

    def __call__(self, files, same_tracker=None, **options):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (self.folder / name).write_text(text, encoding="utf-8")
        paths = [self.folder / name for name in files]
        return self.store.load(
            read_tickets(paths, ReadOptions(**options), SkippedRows()), same_tracker
        )

    def titles(self):
        return {ticket.key: ticket.title for ticket in self.store.dump()}

    def get(self, key="OPS-1"):
        return self.store.get(LOCAL, key)

    def bodies(self, key="OPS-1"):
        return [comment.body for comment in self.get(key).comments]


@pytest.fixture
def load(db, tmp_path):
    with TicketStore.open(db, "off") as store:
        yield Importer(store, tmp_path)
