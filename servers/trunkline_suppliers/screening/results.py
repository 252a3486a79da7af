"""What screening a name returns."""

import datetime

from pydantic import BaseModel, Field


class Match(BaseModel):
    name: str = Field(description="As listed.")
    score: float = Field(description="How alike the names are, up to 1. Not a probability.")
    list: str
    explanation: str
    details: str = Field(description="The list's own reference, programme or reason.")


class Edition(BaseModel):
    name: str
    date: datetime.date
    stale: bool


class Screening(BaseModel):
    matches: list[Match]
    lists: list[Edition] = Field(description="Those searched. If empty, nothing was checked.")
