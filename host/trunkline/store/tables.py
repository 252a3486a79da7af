"""The host's tables as they are today. Their history is in `migrations/`."""

import sqlalchemy as sa

from trunkline_common.database import UtcDateTime

metadata = sa.MetaData()


def _texts(*names: str, key: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, primary_key=key) for name in names]


# A write's entry in the journal is its row in the record, so the two cannot disagree.
calls = sa.Table(
    "host_calls",
    metadata,
    *_texts("id", key=True),
    sa.Column("started", UtcDateTime),
    *_texts("principal", "person", "tool", "status", "tool_call_id", "server", "effect"),
    *_texts("answer", "note", "approval_id", "run_id"),
    sa.Column("parent", sa.Text, doc="The call that made this one."),
    sa.Column("client", sa.Text, doc="The program that made it, by its own word."),
    *_texts("relation", "earlier_call"),
    sa.Column("waits_for", sa.Text, doc="The call whose unknown outcome made this one's unknown."),
    sa.Column("history", sa.JSON(none_as_null=True), doc="Only for a write that got no answer."),
    sa.Column("arguments", sa.JSON),
    sa.Column("duration_ms", sa.Float),
    sa.Column("attempts", sa.Integer),
    sa.Column("holds", sa.Text, doc="The write's fingerprint, while its outcome is open."),
    *_texts("replay_key", "retry_key", "batch", "clock", "idempotency_value"),
    sa.Column("write", sa.Text, doc="In a run: the same for each try of one write."),
    sa.Column("follows", sa.Text, doc="The write that this one was held behind, or sends again."),
    sa.Column("arrived", UtcDateTime, doc="When its message reached the host."),
    sa.Column("ended", UtcDateTime, doc="When its caller was given an outcome."),
    sa.Column("lease", UtcDateTime),
    sa.Column("result", sa.JSON(none_as_null=True), doc="Whole, for a replay."),
    sa.Column("predates_persons", sa.Boolean, doc="Anyone in its role may have made this write."),
    sa.Column("position", sa.BigInteger, doc="In the export. Null again when the call changes."),
)

exports = sa.Table(
    "host_exports",
    metadata,
    sa.Column("id", sa.Text, primary_key=True, doc="Tells this store's cursors from another's."),
    sa.Column("last_position", sa.BigInteger),
)

approvals = sa.Table(
    "host_approvals",
    metadata,
    *_texts("id", key=True),
    *_texts("fingerprint", "tool_key", "principal", "person", "tool", "summary", "status"),
    sa.Column("arguments", sa.JSON),
    *(sa.Column(name, UtcDateTime) for name in ("asked", "expires", "decided", "standing_until")),
    sa.Column("changed", UtcDateTime, doc="When it was last decided or withdrawn."),
    *_texts("decided_by", "withdrawn_by", "reason", "call_id"),
)

forms = sa.Table(
    "host_forms",
    metadata,
    *_texts("id", key=True),
    *_texts("person", "principal", "tool", "key", "request", "arguments", "approval_id"),
    *(sa.Column(name, UtcDateTime) for name in ("updated", "lease")),
    sa.Column("result", sa.JSON(none_as_null=True)),
)

credentials = sa.Table(
    "host_credentials",
    metadata,
    *_texts("person", "kind", "name", key=True),
    sa.Column("encrypted", sa.Text),
    *(sa.Column(name, UtcDateTime) for name in ("updated", "expires")),
)

notifications = sa.Table(
    "host_notifications",
    metadata,
    *_texts("id", key=True),
    sa.Column("destination", sa.Text, doc="A digest of its URL."),
    sa.Column("once", sa.Text, doc="The same for an event that several processes may find."),
    sa.Column("event", sa.JSON),
    sa.Column("created", UtcDateTime),
    sa.Column("attempts", sa.Integer),
    sa.Column("due", UtcDateTime, doc="When it may next be sent. Null once that is over."),
)

pins = sa.Table(
    "host_pins",
    metadata,
    *_texts("server", "tool", key=True),
    *_texts("digest", "accepted_by"),
    sa.Column("definition", sa.JSON),
    sa.Column("accepted", UtcDateTime),
    sa.Column("pending", sa.Boolean, doc="A new tool that nobody has accepted yet."),
)

servers = sa.Table(
    "host_servers",
    metadata,
    *_texts("id", key=True),
    *_texts("name", "prefix", "connection", "address"),
    sa.Column("formers", sa.JSON),
    sa.Column("merged_with", sa.JSON, doc="The ids that were ever served as one with it."),
)

results = sa.Table(
    "host_results",
    metadata,
    *_texts("handle", key=True),
    sa.Column("stored", UtcDateTime),
    *_texts("person", "text", "tool"),
)

sessions = sa.Table(
    "host_sessions",
    metadata,
    *_texts("id", key=True),
    *_texts("person", "principal"),
    sa.Column("data", sa.JSON),
    sa.Column("expires", UtcDateTime),
)

rates = sa.Table(
    "host_rates", metadata, *_texts("person", key=True), sa.Column("full_at", sa.Double)
)

runs = sa.Table(
    "host_runs",
    metadata,
    *_texts("id", key=True),
    *_texts("conversation", "principal", "person", "goal", "state", "parent", "driver"),
    *(sa.Column(name, UtcDateTime) for name in ("started", "updated", "lease")),
    sa.Column("stop_requested", UtcDateTime, doc="When its person asked for it to be stopped."),
    sa.Column("data", sa.Text, doc="All that the agent needs to continue, as JSON."),
)

moves = sa.Table(
    "host_moves",
    metadata,
    *_texts("run_id", key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    *_texts("source", "target", "why"),
    sa.Column("at", UtcDateTime),
    *(sa.Column(name, sa.Integer) for name in ("ms", "tokens")),
)

memories = sa.Table(
    "host_memories",
    metadata,
    *_texts("id", key=True),
    *_texts("principal", "person", "text", "source", "project"),
    *(sa.Column(name, UtcDateTime) for name in ("time", "used")),
    sa.Column("version", sa.Integer),
)

workflows = sa.Table(
    "host_workflows",
    metadata,
    *_texts("id", key=True),
    *_texts("data", "owner", "fingerprint", "clock"),
    sa.Column("keyed", sa.Boolean),
    *(sa.Column(name, UtcDateTime) for name in ("updated", "arrived", "ended", "lease")),
    sa.Column("finished", sa.Boolean, doc="The same call has nothing left to continue."),
    sa.Column("kept_until", UtcDateTime, doc="Until then it can continue, however old it is."),
)

code_calls = sa.Table(
    "host_code_calls",
    metadata,
    *_texts("progress_id", key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("data", sa.Text, doc="A call of code that has not ended, with its result, as JSON."),
)

searches = sa.Table(
    "host_searches",
    metadata,
    *_texts("id", key=True),
    *_texts("person", "client", "run_id", "query"),
    sa.Column("searched", UtcDateTime),
    sa.Column("seen", UtcDateTime, doc="The start of the last call that was compared with it."),
    sa.Column("open_until", UtcDateTime, doc="Null once no further call can teach it."),
    sa.Column("found", sa.JSON, doc="The tools in its result."),
    sa.Column("tools", sa.JSON, doc="The tools that were then called."),
    sa.Column("taught", UtcDateTime, doc="When `tools` last changed. Null while it is empty."),
    sa.Column("vector", sa.LargeBinary),
)
