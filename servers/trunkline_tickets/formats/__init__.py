"""Trackers' exports read as tickets, and tickets written out again."""

from trunkline_tickets.formats.native import write_csv, write_json_lines
from trunkline_tickets.formats.reading import ReadOptions, read_tickets
from trunkline_tickets.formats.skipped import Skipped
from trunkline_tickets.formats.tabular import FIELDS

__all__ = ["FIELDS", "ReadOptions", "Skipped", "read_tickets", "write_csv", "write_json_lines"]
