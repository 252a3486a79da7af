"""The current tables of the knowledge store. `migrations/` creates them."""

import sqlalchemy as sa

from trunkline_common.database import UtcDateTime
from trunkline_common.search.changes import ChangeLog
from trunkline_common.search.index import KeywordIndex

metadata = sa.MetaData()

collections = sa.Table(
    "knowledge_collections",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("scope", sa.Text, nullable=False),
)

# The folders and files that were named to `index`.
sources = sa.Table(
    "knowledge_sources",
    metadata,
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("collection", sa.Text, nullable=False),
)

# The target of each path that was named to `index`, with links followed. See links.py.
source_names = sa.Table(
    "knowledge_source_names",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("target", sa.Text, nullable=False),
)

# The inode of the folder at each path of a source. See scans.py.
folders = sa.Table(
    "knowledge_folders",
    metadata,
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("machine", sa.Text, nullable=False),
    sa.Column("inodes", sa.JSON, nullable=False),
)

files = sa.Table(
    "knowledge_files",
    metadata,
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("is_readable", sa.Boolean, nullable=False),
    sa.Column("problems", sa.JSON, nullable=False),
    sa.Column("read_at", UtcDateTime),
    sa.Index("knowledge_files_by_source", "source"),
)

glossaries = sa.Table(
    "knowledge_glossaries",
    metadata,
    sa.Column("file", sa.Text, primary_key=True),
    sa.Column("collection", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("entries", sa.JSON, nullable=False),
)

documents = sa.Table(
    "knowledge_documents",
    metadata,
    # A hash of the file's path and the record's id, so that a URI stays valid after an edit.
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("file", sa.Text, nullable=False),
    sa.Column("collection", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Index("knowledge_documents_by_file", "file"),
    sa.Index("knowledge_documents_by_name", "name", "key"),
)

passages = sa.Table(
    "knowledge_passages",
    metadata,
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

# These rows stay when a file or a source is deleted. See restrictions.py.
restriction_records = sa.Table(
    "knowledge_marks",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("value", sa.Text, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("collection", sa.Text, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Index("knowledge_marks_by_path", "path"),
)

# One row if `remove-sample` was run, so that the sample is not indexed again unasked.
sample_removals = sa.Table(
    "knowledge_sample_removals", metadata, sa.Column("removed_at", UtcDateTime, primary_key=True)
)

index = KeywordIndex("knowledge_index", {"title": 1, "heading": 1, "text": 1})
changes = ChangeLog("knowledge_changes")
