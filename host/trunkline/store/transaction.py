"""What a job of the store is given."""

import sqlalchemy as sa

from trunkline.store.approvals import ApprovalTable
from trunkline.store.calls import CallTable
from trunkline.store.credentials import CredentialTable
from trunkline.store.exports import ExportTable
from trunkline.store.forms import FormTable
from trunkline.store.journal import JournalTable
from trunkline.store.memories import MemoryTable
from trunkline.store.notifications import NotificationTable
from trunkline.store.pins import PinTable
from trunkline.store.progress import ProgressTable
from trunkline.store.rates import RateTable
from trunkline.store.results import ResultTable
from trunkline.store.runs import RunTable
from trunkline.store.searches import SearchTable
from trunkline.store.servers import ServerTable
from trunkline.store.sessions import SessionTable


class Transaction:
    """One transaction, with the queries on each table."""

    def __init__(self, conn: sa.Connection) -> None:
        self.conn = conn
        self.approvals = ApprovalTable(conn)
        self.calls = CallTable(conn)
        self.credentials = CredentialTable(conn)
        self.exports = ExportTable(conn)
        self.forms = FormTable(conn)
        self.journal = JournalTable(conn)
        self.memories = MemoryTable(conn)
        self.notifications = NotificationTable(conn)
        self.pins = PinTable(conn)
        self.progress = ProgressTable(conn)
        self.rates = RateTable(conn)
        self.results = ResultTable(conn)
        self.runs = RunTable(conn)
        self.searches = SearchTable(conn)
        self.servers = ServerTable(conn)
        self.sessions = SessionTable(conn)
