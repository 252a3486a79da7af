"""The flag that every suppliers command takes."""

from typing import Annotated

import typer

DEFAULT_DB = ".trunkline/suppliers.db"

DbOption = Annotated[
    str, typer.Option("--db", metavar="PATH|URL", help="A SQLite file, or a postgresql:// URL.")
]
