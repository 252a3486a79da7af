"""The MCP tools. Their names and arguments are those of the reference filesystem server."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from trunkline_common.errors import Code, Failure
from trunkline_common.server_kit.models import ToolModel
from trunkline_common.server_kit.service import Service
from trunkline_files import folders, limits, reader, writer
from trunkline_files.grep import Grep
from trunkline_files.names import display_name
from trunkline_files.output import Output
from trunkline_files.patterns import compile_exclusions, compile_glob, compile_regex
from trunkline_files.results import MediaResult, TextResult
from trunkline_files.roots import Roots
from trunkline_files.workspace import Workspace, require_file_name

_Path = Annotated[
    str, Field(max_length=limits.MAX_PATH_CHARS, description="Absolute, or relative to a root.")
]
_Pattern = Annotated[str, Field(min_length=1, max_length=limits.MAX_PATTERN_CHARS)]
_Exclusions = Annotated[
    tuple[_Pattern, ...],
    Field(
        max_length=limits.MAX_LIST_ITEMS, description="Globs to leave out: node_modules, **/*.log"
    ),
]
_Encoding = Annotated[
    str | None, Field(max_length=40, description="Only if text is garbled: gbk, cp1252, …")
]
_Offset = Annotated[int, Field(ge=0, description="Entries to skip, for the next page.")]


class Edit(ToolModel, extra="forbid"):
    """One replacement in a call of `edit_file`."""

    oldText: str = Field(min_length=1, description="A passage that occurs once in the file.")
    newText: str = Field(description="What takes its place.")


def build_service(roots: Roots, read_only: bool = False) -> Service:
    service = Service(
        "files",
        instructions="Files under the folders that list_allowed_directories names. "
        "A result that had to leave something out ends with a note on how to get the rest.",
    )
    workspace = Workspace(roots)
    _add_read_tools(service, workspace)
    _add_list_tools(service, workspace)
    _add_search_tools(service, workspace)
    if not read_only:
        _add_write_tools(service, workspace)
    return service


def _add_read_tools(service: Service, workspace: Workspace) -> None:
    @service.tool(effect="read", name="read_file", description="An older name for read_text_file.")
    @service.tool(effect="read")
    def read_text_file(
        path: _Path,
        head: Annotated[int | None, Field(ge=0, description="Only the first N lines.")] = None,
        tail: Annotated[int | None, Field(ge=0, description="Only the last N lines.")] = None,
        startLine: Annotated[int, Field(ge=1, description="First line of a range.")] = 1,
        endLine: Annotated[int | None, Field(ge=1, description="Its last line, included.")] = None,
        startColumn: Annotated[
            int, Field(ge=1, description="First column, to continue a long line.")
        ] = 1,
        encoding: _Encoding = None,
    ) -> TextResult:
        """Read a text file (.md, .txt, .log, .yaml...): all of it, its head, tail or a range."""
        has_range = (startLine, endLine, startColumn) != (1, None, 1)
        if (head and tail) or (has_range and (head or tail)):
            raise Failure(Code.INVALID_ARGUMENT, "Give only one of head, tail and a line range.")
        if endLine is not None and endLine < startLine:
            raise Failure(Code.INVALID_ARGUMENT, "endLine: must not be before startLine.")

        def read(file: Path) -> Output:
            if head:
                return reader.read_head(file, head, encoding)
            if tail:
                return reader.read_tail(file, tail, encoding)
            return reader.read_lines(file, startLine, endLine, startColumn, codec=encoding)

        return TextResult.of(workspace.run(path, read))

    @service.tool(effect="read")
    def read_multiple_files(
        paths: Annotated[list[_Path], Field(min_length=1, max_length=limits.MAX_LIST_ITEMS)],
    ) -> TextResult:
        """Read several text files in one call. One that fails is reported in its place."""
        return TextResult.of(workspace.read_several(paths))

    @service.tool(effect="read")
    def read_media_file(path: _Path) -> MediaResult:
        """Fetch an image, a sound or another binary file, with its MIME type."""
        return MediaResult.of(*workspace.read_media(path))


def _add_list_tools(service: Service, workspace: Workspace) -> None:
    @service.tool(effect="read")
    def list_directory(path: _Path, offset: _Offset = 0) -> TextResult:
        """List the names directly in one folder, each marked [FILE] or [DIR]."""
        return TextResult.of(workspace.run(path, partial(folders.list_names, offset=offset)))

    @service.tool(effect="read")
    def list_directory_with_sizes(
        path: _Path, sortBy: Literal["name", "size"] = "name", offset: _Offset = 0
    ) -> TextResult:
        """List one folder with each file's size, and totals. Sort by size to find the largest."""
        sizes = partial(folders.list_sizes, by_size=sortBy == "size", offset=offset)
        return TextResult.of(workspace.run(path, sizes))

    @service.tool(effect="read")
    def directory_tree(path: _Path, excludePatterns: _Exclusions = ()) -> TextResult:
        """Show a folder and all its subfolders as nested JSON: name, type and children."""
        tree = partial(folders.build_tree, excluded=compile_exclusions(excludePatterns))
        return TextResult.of(workspace.run(path, tree))

    @service.tool(effect="read")
    def get_file_info(path: _Path) -> TextResult:
        """Give the size, times and permissions of a file or folder, without its content."""
        return TextResult.of(workspace.run(path, folders.describe))

    @service.tool(effect="read")
    def list_allowed_directories() -> TextResult:
        """Name the root folders. Every other tool works only inside them."""
        return TextResult(
            content="\n".join(["Allowed directories:", *map(display_name, workspace.roots.folders)])
        )


def _add_search_tools(service: Service, workspace: Workspace) -> None:
    @service.tool(effect="read")
    def search_files(
        path: _Path,
        pattern: Annotated[
            _Pattern, Field(description="A glob: *.md in this folder, **/*.md at any depth.")
        ],
        excludePatterns: _Exclusions = (),
    ) -> TextResult:
        """Find files and folders by name, as full paths. To search what is in them, use grep."""
        matches, excluded = compile_glob(pattern, "pattern"), compile_exclusions(excludePatterns)
        with workspace.resolved_in_all_roots(path) as starts:
            return TextResult.of(folders.find_by_name(starts, matches, excluded))

    @service.tool(effect="read")
    def grep(
        pattern: Annotated[_Pattern, Field(description="A regular expression, in RE2 syntax.")],
        path: _Path = ".",
        glob: Annotated[
            str,
            Field(max_length=limits.MAX_PATTERN_CHARS, description="Only such files: *.{py,md}"),
        ] = "*",
        ignoreCase: bool = False,
        includeIgnored: Annotated[bool, Field(description="Also what git ignores.")] = False,
        encoding: _Encoding = None,
    ) -> TextResult:
        """Find text inside files, as path:line:text. Skips binary and git-ignored files."""
        regex = compile_regex(pattern, ignoreCase)
        matches_glob = compile_glob(glob if "/" in glob else f"**/{glob or '*'}", "glob")
        search = Grep(workspace.roots, regex, matches_glob, includeIgnored, encoding)
        with workspace.resolved_in_all_roots(path) as starts:
            return TextResult.of(search.run(starts))


def _add_write_tools(service: Service, workspace: Workspace) -> None:
    @service.tool(effect="destructive", idempotent=True)
    def write_file(path: _Path, content: str) -> TextResult:
        """Create a text file, or replace all that is in one. To change a part, use edit_file."""
        require_file_name(path, "path")

        def write(file: Path) -> Output:
            return Output(f"Successfully wrote to {path}", writer.write_text(file, content))

        return TextResult.of(workspace.run(path, write))

    @service.tool(effect="destructive")
    def edit_file(
        path: _Path,
        edits: Annotated[list[Edit], Field(max_length=limits.MAX_LIST_ITEMS)],
        dryRun: Annotated[bool, Field(description="Show the diff and change nothing.")] = False,
        encoding: _Encoding = None,
    ) -> TextResult:
        """Replace passages of a text file, in order, and show the diff. All apply, or none."""
        pairs = [(edit.oldText, edit.newText) for edit in edits]
        edit = partial(writer.edit_text, edits=pairs, dry_run=dryRun, codec=encoding)
        return TextResult.of(workspace.run(path, edit))

    @service.tool(effect="write", idempotent=True)
    def create_directory(path: _Path) -> TextResult:
        """Make a folder, and any missing above it. One that exists is left as it is."""
        with workspace.resolved(path) as folder:
            folder.mkdir(parents=True, exist_ok=True)
        return TextResult(content=f"Successfully created directory {path}")

    @service.tool(effect="destructive")
    def move_file(source: _Path, destination: _Path) -> TextResult:
        """Move or rename a file or folder. The destination is its new path, and must be free."""
        note = workspace.move(source, destination)
        return TextResult(content=f"Successfully moved {source} to {destination}", note=note)
