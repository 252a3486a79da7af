"""Following `$ref` within a document, and into the documents beside it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import urldefrag, urljoin

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from trunkline.sources.openapi.errors import DocumentError, FetchFailed, UnusableOperation
from trunkline_common.json_values import Json, as_object, is_array, is_object

_MAX_CHAIN = 50
_NO_RESOLVER = Registry[Any]().resolver()


class ReferenceResolver:
    """The targets of one document's references. Another document is read when first needed."""

    def __init__(self, root: Json, uri: str, read: Callable[[str], object]) -> None:
        """`read` parses the document at a URI. It raises `DocumentError` if it may not, too."""
        self._root, self._uri, self._read = root, uri, read
        self._documents: dict[str, object] = {uri: root}
        self._targets: dict[str, object] = {}

    def target(self, reference: str) -> object:
        """Raises `UnusableOperation`, or `FetchFailed` if it is not known whether there is one."""
        if reference not in self._targets:
            self._targets[reference] = self._look_up(reference)
        return self._targets[reference]

    def resolve(self, node: object) -> Json:
        """An object that may be a reference. Keys beside a `$ref` override those of its target."""
        found = as_object(node)
        for _ in range(_MAX_CHAIN):
            if not isinstance(reference := found.get("$ref"), str):
                return found
            beside = {key: value for key, value in found.items() if key != "$ref"}
            if not is_object(target := self.target(reference)):
                raise UnusableOperation(f"the reference {self._short(reference)} is to no object")
            found = target | beside
        raise UnusableOperation(f"the reference {self._short(found['$ref'])} leads to itself")

    def _look_up(self, reference: str) -> object:
        try:
            uri, fragment = urldefrag(urljoin(self._uri, reference))
            if fragment and not fragment.startswith("/"):
                return self._anchors(uri)[fragment]
            document = Resource[Any].opaque(self._document(uri))
            return document.pointer(fragment, _NO_RESOLVER).contents
        except FetchFailed:
            raise
        except DocumentError as error:
            problem = f"cannot be followed: {error}"
        except (Unresolvable, LookupError, ValueError, TypeError):
            problem = "points to nothing"
        raise UnusableOperation(f"the reference {self._short(reference)} {problem}")

    def _document(self, uri: str) -> object:
        if uri not in self._documents:
            try:
                self._documents[uri] = self._schemas_by_id.get(uri) or self._read_other(uri)
            except DocumentError as error:
                self._documents[uri] = error
        if isinstance(document := self._documents[uri], DocumentError):
            raise document.with_traceback(None)
        return document

    def _read_other(self, uri: str) -> object:
        """Its references are made absolute, so that a part can be read without its file."""
        document = self._read(uri)
        for node in _objects(document):
            if isinstance(reference := node.get("$ref"), str):
                node["$ref"] = urljoin(uri, reference)
        return document

    def _anchors(self, uri: str) -> dict[str, Json]:
        nodes = _objects(self._document(uri))
        return {node["$anchor"]: node for node in nodes if isinstance(node.get("$anchor"), str)}

    @cached_property
    def _schemas_by_id(self) -> dict[str, Json]:
        schemas = as_object(as_object(self._root.get("components")).get("schemas")).values()
        return {
            urljoin(self._uri, schema["$id"]): schema
            for schema in map(as_object, schemas)
            if isinstance(schema.get("$id"), str)
        }

    def _short(self, reference: str) -> str:
        folder = self._uri.rpartition("/")[0]
        return reference.removeprefix(self._uri).removeprefix(f"{folder}/")[:200]


def _objects(document: object) -> Iterator[Json]:
    waiting = [document]
    while waiting:
        node = waiting.pop()
        if is_object(node):
            yield node
            waiting += node.values()
        elif is_array(node):
            waiting += node
