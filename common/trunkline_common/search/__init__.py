"""One search engine for tools, tickets and documents.

- `hybrid` searches a collection in SQL by keywords and by meaning. A server starts there.
- `words` turns text into terms, and `index` ranks stored documents by them.
- `settings` names a model, and `embedder` turns text into vectors with it.
- `glossary` adds an organisation's own terms to a query, and `fusion` combines rankings.

Nothing is imported here, so that a search in memory does not load SQLAlchemy.
"""
