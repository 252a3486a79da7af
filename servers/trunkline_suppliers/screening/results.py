"""The result of screening a name.

These docstrings are part of the tool's definition. If they change, a host that pins definitions
asks a person to accept the tool again.
"""

import datetime
from typing import Literal

from pydantic import BaseModel, Field

ScreeningStatus = Literal["match", "clear", "stale", "not_screened"]


class Match(BaseModel):
    """An entry of a watchlist whose name, or one of whose aliases, is like the name given."""

    name: str = Field(description="As listed.")
    score: float = Field(description="How alike the names are, up to 1. Not a probability.")
    list: str
    alias: str | None = Field(description="The entry's alias that matched, if its name did not.")
    weak_alias: bool
    explanation: str
    details: str = Field(description="The list's own reference, programme or reason.")


class Edition(BaseModel):
    """A watchlist that is loaded, and how far its silence on the name can be trusted."""

    name: str
    date: datetime.date = Field(description="The day of import, unless age_known.")
    age_known: bool
    stale: bool
    comparable: bool = Field(description="False if the name could not be compared in full.")


class Screening(BaseModel):
    """The result for one name."""

    status: ScreeningStatus = Field(description="Only `clear` clears the name.")
    matches: list[Match]
    summary: str
    lists: list[Edition]
