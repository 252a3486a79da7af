"""The results of screening names.

The docstrings of plain `BaseModel` classes are part of a tool's definition. If they change, a host
that pins definitions asks a person to accept the tool again.
"""

import datetime
from typing import Literal

from pydantic import BaseModel, Field

from trunkline_common.server_kit.models import ToolModel

ScreeningStatus = Literal["match", "clear", "stale", "not_screened"]


class Clearance(ToolModel):
    """A person's decision that a name is not the listed party."""

    by: str
    asked_by: str | None
    at: datetime.datetime
    reason: str


class Match(BaseModel):
    """An entry of a watchlist whose name, or one of whose aliases, is like the name given."""

    name: str = Field(description="As listed.")
    score: float = Field(description="How alike the names are, up to 1. Not a probability.")
    list: str
    alias: str | None = Field(description="The entry's alias that matched, if its name did not.")
    weak_alias: bool
    explanation: str
    details: str = Field(description="The list's own reference, programme or reason.")
    screened_name: str
    entry: str
    cleared: Clearance | None = Field(description="Set if a person ruled this match out.")


class Edition(BaseModel):
    """A watchlist that is loaded, and how far its silence on the name can be trusted."""

    name: str
    date: datetime.date = Field(description="The day of import, unless age_known.")
    age_known: bool
    stale: bool
    comparable: bool = Field(description="False if the name could not be compared in full.")
    sample: bool = Field(description="True if the list is made up.")


class Screening(BaseModel):
    """The result for one name."""

    status: ScreeningStatus = Field(description="Only `clear` clears the name.")
    matches: list[Match]
    summary: str
    lists: list[Edition]


class NameResult(ToolModel):
    """The result for one of several names."""

    name: str
    status: ScreeningStatus = Field(description="Only `clear` clears the name.")
    matches: list[Match]
    summary: str


class NamesScreening(ToolModel):
    """The results for several names, in the order given."""

    summary: str
    counts: dict[ScreeningStatus, int]
    results: list[NameResult]
    lists: list[Edition]


class SupplierResult(NameResult):
    """The result for a supplier's name and alias."""

    id: str


class SuppliersScreening(ToolModel):
    """One page of the suppliers that have matches, with counts over all suppliers."""

    summary: str
    total: int
    counts: dict[ScreeningStatus, int]
    sample: bool
    results: list[SupplierResult]
    lists: list[Edition]
    next_cursor: str | None


class ClearanceChange(ToolModel):
    """The result of clearing a match, or of undoing that."""

    name: str
    list: str
    listed_name: str
    entry: str
    cleared: bool
    by: str
    asked_by: str | None = None
    at: datetime.datetime
    reason: str
