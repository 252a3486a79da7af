"""Collections, files, documents and passages."""

import sqlalchemy as sa
from alembic import op

from trunkline_common.search.changes import ChangeLog
from trunkline_common.search.index import KeywordIndex

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "knowledge_collections",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("scope", sa.Text, nullable=False),
    )
    op.create_table(
        "knowledge_sources",
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("collection", sa.Text, nullable=False),
    )
    op.create_table(
        "knowledge_files",
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("is_readable", sa.Boolean, nullable=False),
        sa.Column("problems", sa.JSON, nullable=False),
        sa.Index("knowledge_files_by_source", "source"),
    )
    op.create_table(
        "knowledge_glossaries",
        sa.Column("file", sa.Text, primary_key=True),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("entries", sa.JSON, nullable=False),
    )
    op.create_table(
        "knowledge_documents",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("file", sa.Text, nullable=False),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Index("knowledge_documents_by_file", "file"),
        sa.Index("knowledge_documents_by_name", "name", "key"),
    )
    op.create_table(
        "knowledge_passages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("location", sa.Text, nullable=False),
        sa.Column("heading", sa.Text, nullable=False),
        sa.Column("overlap", sa.Integer, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Index("knowledge_passages_by_document", "document", "number"),
        sa.Index("knowledge_passages_by_collection", "collection"),
    )
    KeywordIndex("knowledge_index", {"title": 1, "heading": 1, "text": 1}).create(op.get_bind())
    ChangeLog("knowledge_changes").create(op.get_bind())
