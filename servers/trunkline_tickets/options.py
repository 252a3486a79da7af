"""The flag that every tickets command takes."""

from typing import Annotated

import typer

DEFAULT_DB = ".trunkline/tickets.db"

DbOption = Annotated[
    str, typer.Option("--db", metavar="PATH|URL", help="A SQLite file, or a postgresql:// URL.")
]
