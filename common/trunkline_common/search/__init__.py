"""Keyword search: `words` turns text into terms, and `index` ranks stored documents by them.

Nothing is imported here, so that a search in memory does not load SQLAlchemy.
"""
