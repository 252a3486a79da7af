"""The ways in which a document, an operation or an argument cannot be used."""


class DocumentError(Exception):
    """A document cannot be read. The message names it, and the cause."""


class MissingDocument(DocumentError):
    """There is no such file, or the URL answers that there is no such document."""


class FetchFailed(DocumentError):
    """A URL gave no document, and may give one later."""


class UnusableOperation(Exception):
    """One operation cannot be a tool. The message says why."""


class UnsendableValue(Exception):
    """An argument fits its schema, but HTTP cannot carry it unchanged. The message says why."""
