"""The MCP tools. Their names and arguments are those of the reference filesystem server."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.service import Service
from trunkline_files import limits, listing, reading, writing
from trunkline_files.grep import Grep
from trunkline_files.names import shown
from trunkline_files.output import Output
from trunkline_files.patterns import compile_exclusions, compile_glob, compile_regex
from trunkline_files.results import Media, Text
from trunkline_files.roots import Roots
from trunkline_files.workspace import Workspace, require_file_name

_Path = Annotated[
    str, Field(max_length=limits.PATH_CHARS, description="Absolute, or relative to a root.")
]
_Pattern = Annotated[str, Field(min_length=1, max_length=limits.PATTERN_CHARS)]
_Exclusions = Annotated[
    tuple[_Pattern, ...],
    Field(max_length=limits.LIST_ITEMS, description="Globs to leave out: node_modules, **/*.log"),
]
_Encoding = Annotated[
    str | None, Field(max_length=40, description="Only if text is garbled: gbk, cp1252, …")
]
_Offset = Annotated[int, Field(ge=0, description="Entries to skip, for the next page.")]


class Edit(BaseModel, extra="forbid"):
    oldText: str = Field(min_length=1, description="A passage that occurs once in the file.")
    newText: str = Field(description="What takes its place.")


def build_service(roots: Roots, read_only: bool = False) -> Service:
    service = Service(
        "files",
        instructions="Files under the folders that list_allowed_directories names. "
        "A result that had to leave something out ends with a note on how to get the rest.",
    )
    workspace = Workspace(roots)
    _add_reading(service, workspace)
    _add_listing(service, workspace)
    _add_searching(service, workspace)
    if not read_only:
        _add_writing(service, workspace)
    return service


def _add_reading(service: Service, workspace: Workspace) -> None:
    @service.tool(effect="read", name="read_file", description="An older name for read_text_file.")
    @service.tool(effect="read")
    def read_text_file(
        path: _Path,
        head: Annotated[int | None, Field(ge=0, description="Only the first N lines.")] = None,
        tail: Annotated[int | None, Field(ge=0, description="Only the last N lines.")] = None,
        startLine: Annotated[int, Field(ge=1, description="First line of a range.")] = 1,
        endLine: Annotated[int | None, Field(ge=1, description="Its last line, included.")] = None,
        startColumn: Annotated[int, Field(ge=1, description="To go on in a cut line.")] = 1,
        encoding: _Encoding = None,
    ) -> Text:
        """Read one text file in any common encoding: all of it, its head, its tail or a range."""
        ranged = (startLine, endLine, startColumn) != (1, None, 1)
        if bool(head) + bool(tail) + ranged > 1:
            raise Failure(Code.INVALID_ARGUMENT, "Give only one of head, tail and a line range.")
        if endLine is not None and endLine < startLine:
            raise Failure(Code.INVALID_ARGUMENT, "endLine: must not be before startLine.")

        def read(file: Path) -> Output:
            if head:
                return reading.read_head(file, head, encoding)
            if tail:
                return reading.read_tail(file, tail, encoding)
            return reading.read_lines(file, startLine, endLine, startColumn, codec=encoding)

        return Text.of(workspace.run(path, read))

    @service.tool(effect="read")
    def read_multiple_files(
        paths: Annotated[list[_Path], Field(min_length=1, max_length=limits.LIST_ITEMS)],
    ) -> Text:
        """Read several text files in one call. One that fails is reported in its place."""
        return Text.of(workspace.read_several(paths))

    @service.tool(effect="read")
    def read_media_file(path: _Path) -> Media:
        """Fetch an image, a sound or another binary file, with its MIME type."""
        return Media.of(*workspace.read_media(path))


def _add_listing(service: Service, workspace: Workspace) -> None:
    @service.tool(effect="read")
    def list_directory(path: _Path, offset: _Offset = 0) -> Text:
        """List the names directly in one folder, each marked [FILE] or [DIR]."""
        return Text.of(workspace.run(path, partial(listing.list_names, offset=offset)))

    @service.tool(effect="read")
    def list_directory_with_sizes(
        path: _Path, sortBy: Literal["name", "size"] = "name", offset: _Offset = 0
    ) -> Text:
        """List one folder with each file's size, and totals. Sort by size to find the largest."""
        sizes = partial(listing.list_sizes, by_size=sortBy == "size", offset=offset)
        return Text.of(workspace.run(path, sizes))

    @service.tool(effect="read")
    def directory_tree(path: _Path, excludePatterns: _Exclusions = ()) -> Text:
        """Show a folder and all its subfolders as nested JSON: name, type and children."""
        tree = partial(listing.tree, excluded=compile_exclusions(excludePatterns))
        return Text.of(workspace.run(path, tree))

    @service.tool(effect="read")
    def get_file_info(path: _Path) -> Text:
        """Give the size, times and permissions of a file or folder, without its content."""
        return Text.of(workspace.run(path, listing.describe))

    @service.tool(effect="read")
    def list_allowed_directories() -> Text:
        """Name the root folders. Every other tool works only inside them."""
        return Text(
            content="\n".join(["Allowed directories:", *map(shown, workspace.roots.folders)])
        )


def _add_searching(service: Service, workspace: Workspace) -> None:
    @service.tool(effect="read")
    def search_files(
        path: _Path,
        pattern: Annotated[
            _Pattern, Field(description="A glob: *.md in this folder, **/*.md at any depth.")
        ],
        excludePatterns: _Exclusions = (),
    ) -> Text:
        """Find files and folders by name, as full paths. To search what is in them, use grep."""
        matches, excluded = compile_glob(pattern, "pattern"), compile_exclusions(excludePatterns)
        with workspace.at_each(path) as folders:
            return Text.of(listing.find(folders, matches, excluded))

    @service.tool(effect="read")
    def grep(
        pattern: Annotated[_Pattern, Field(description="A regular expression, in RE2 syntax.")],
        path: _Path = ".",
        glob: Annotated[
            str, Field(max_length=limits.PATTERN_CHARS, description="Only such files: *.{py,md}")
        ] = "*",
        ignoreCase: bool = False,
        includeIgnored: Annotated[bool, Field(description="Also what git ignores.")] = False,
        encoding: _Encoding = None,
    ) -> Text:
        """Find text inside files, as path:line:text. Skips binary and git-ignored files."""
        regex = compile_regex(pattern, ignoreCase)
        wanted = compile_glob(glob if "/" in glob else f"**/{glob or '*'}", "glob")
        search = Grep(workspace.roots, regex, wanted, includeIgnored, encoding)
        with workspace.at_each(path) as starts:
            return Text.of(search.run(starts))


def _add_writing(service: Service, workspace: Workspace) -> None:
    @service.tool(effect="destructive", idempotent=True)
    def write_file(path: _Path, content: str) -> Text:
        """Create a text file, or replace all that is in one. To change a part, use edit_file."""
        require_file_name(path, "path")

        def write(file: Path) -> Output:
            return Output(f"Successfully wrote to {path}", writing.write_text(file, content))

        return Text.of(workspace.run(path, write))

    @service.tool(effect="destructive")
    def edit_file(
        path: _Path,
        edits: Annotated[list[Edit], Field(max_length=limits.LIST_ITEMS)],
        dryRun: Annotated[bool, Field(description="Show the diff and change nothing.")] = False,
        encoding: _Encoding = None,
    ) -> Text:
        """Replace passages of a text file, in order, and show the diff. All apply, or none."""
        pairs = [(edit.oldText, edit.newText) for edit in edits]
        edit = partial(writing.edit_text, edits=pairs, dry_run=dryRun, codec=encoding)
        return Text.of(workspace.run(path, edit))

    @service.tool(effect="write", idempotent=True)
    def create_directory(path: _Path) -> Text:
        """Make a folder, and any missing above it. One that exists is left as it is."""
        with workspace.at(path) as folder:
            folder.mkdir(parents=True, exist_ok=True)
        return Text(content=f"Successfully created directory {path}")

    @service.tool(effect="destructive")
    def move_file(source: _Path, destination: _Path) -> Text:
        """Move or rename a file or folder. The destination is its new path, and must be free."""
        note = workspace.move(source, destination)
        return Text(content=f"Successfully moved {source} to {destination}", note=note)
