"""The flag that every knowledge command takes."""

from typing import Annotated

import typer

DEFAULT_DB = ".trunkline/knowledge.db"

DbOption = Annotated[
    str, typer.Option("--db", metavar="PATH|URL", help="A SQLite file, or a postgresql:// URL.")
]
