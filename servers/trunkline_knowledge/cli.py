"""The `trunkline-knowledge` command."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trunkline_common.command import new_app, run
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.search.options import EmbeddingsOption, EmbeddingsUrlOption, embeddings_from
from trunkline_common.server_kit.options import DEFAULT_HOST, HostOption, HttpOption, TokensOption
from trunkline_common.store_copy import copy_command
from trunkline_common.terminal import printable
from trunkline_knowledge.options import DEFAULT_DB, DbOption

if TYPE_CHECKING:
    from trunkline_common.search.index import KeywordIndex
    from trunkline_knowledge.indexing import Report

MAX_NAMED_DOCUMENTS = 10

app = new_app("Documents that models search and cite over MCP.")


@app.command()
def serve(
    db: DbOption = DEFAULT_DB,
    seed: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Index this first, if the index is empty.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch/--no-watch", help="Follow changes to all that was indexed.")
    ] = True,
    embeddings: EmbeddingsOption = None,
    embeddings_url: EmbeddingsUrlOption = None,
    http: HttpOption = None,
    host: HostOption = DEFAULT_HOST,
    tokens: TokensOption = None,
) -> None:
    """Serve the index, on stdio unless --http is given."""
    from trunkline_knowledge.library import Library

    with Library.open(db, embeddings_from(embeddings, embeddings_url)) as library:
        # Several processes may all find it empty. Writes take turns, and a repeat changes nothing.
        if seed and library.is_empty():
            _tell(library.indexer.sync(library.indexer.add([seed])))
        if watch:
            library.follow()
        library.start()
        from trunkline_knowledge.server import service_for

        service_for(library).serve(http, host, tokens)


@app.command()
def index(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Default: all that was indexed before."),
    ] = None,
    db: DbOption = DEFAULT_DB,
    collection: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: the one they are already in, or general."),
    ] = None,
    scope: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Only holders of knowledge:NAME see the collection. With read, every reader does.",
        ),
    ] = None,
    embeddings: EmbeddingsOption = None,
    embeddings_url: EmbeddingsUrlOption = None,
) -> None:
    """Index folders and files. Run again, it follows edits and deletions."""
    from trunkline_knowledge.library import Library

    if not paths and (collection or scope):
        raise UsageError("Name the folders or files that belong to the collection.")
    with Library.open(db, embeddings_from(embeddings, embeddings_url)) as library:
        indexer = library.indexer
        if not (sources := indexer.add(paths, collection, scope) if paths else indexer.sources()):
            raise UsageError("Nothing was indexed before. Name a folder or file.")
        report = indexer.sync(sources)
        _tell(report)
        documents, passages = library.size()
        print(
            f"Files: {report.read:,} read, {report.unchanged:,} unchanged, "
            f"{report.unreadable:,} unreadable, {report.removed:,} removed. "
            f"The index has {documents:,} documents in {passages:,} passages.",
            flush=True,
        )
        if report.unreadable and not report.read + report.unchanged:
            raise TrunklineError("No file could be read.")
        library.embed()
        _tell_missing_vectors(library.without_vector())


@app.command()
def forget(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", show_default=False)],
    db: DbOption = DEFAULT_DB,
) -> None:
    """Take folders or files that were indexed out of the index.

    They stay on disk. What was restricted is restricted again if it is indexed again.
    """
    from trunkline_knowledge.library import Library

    with Library.open(db) as library:
        report = library.indexer.forget(paths)
    _tell(report)
    print(f"Files: {report.removed:,} removed.")


def _tell(report: "Report") -> None:
    for line in (*report.problems, *report.notes, *report.kept):
        print(printable(line), file=sys.stderr)
    if report.kept:
        widen = "trunkline-knowledge index PATH --collection general --scope read"
        print(f"To open one to every reader: {widen}", file=sys.stderr)


def _tell_missing_vectors(counts: Counter[str]) -> None:
    if not counts:
        return
    names = ", ".join(sorted(counts)[:MAX_NAMED_DOCUMENTS])
    if len(counts) > MAX_NAMED_DOCUMENTS:
        names += f" and {len(counts) - MAX_NAMED_DOCUMENTS:,} more documents"
    print(
        f"Passages with no vector: {counts.total():,}, in {printable(names)}. "
        "Only keywords find them. Run `index` again to embed them.",
        file=sys.stderr,
    )


def _index() -> "KeywordIndex":
    from trunkline_knowledge.tables import index

    return index


app.command()(copy_command("knowledge", __file__, _index))


def main() -> None:
    run(app)
