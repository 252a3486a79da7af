"""What a job of the store can do."""

import sqlalchemy as sa

from trunkline.store.approvals import Approvals
from trunkline.store.calls import Calls
from trunkline.store.journal import Journal
from trunkline.store.memories import Memories
from trunkline.store.pins import Pins
from trunkline.store.rates import Rates
from trunkline.store.results import Results
from trunkline.store.runs import Runs
from trunkline.store.servers import Servers
from trunkline.store.workflows import Workflows


class Transaction:
    def __init__(self, conn: sa.Connection) -> None:
        self.conn = conn
        self.calls, self.journal, self.approvals = Calls(conn), Journal(conn), Approvals(conn)
        self.pins, self.results, self.rates = Pins(conn), Results(conn), Rates(conn)
        self.runs, self.memories, self.workflows = Runs(conn), Memories(conn), Workflows(conn)
        self.servers = Servers(conn)
