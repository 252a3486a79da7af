"""Reading the exports of trackers as tickets, and writing tickets out again."""

from trunkline_tickets.formats.native import write_csv, write_json_lines
from trunkline_tickets.formats.reader import ReadOptions, read_tickets
from trunkline_tickets.formats.skipped import SkippedRows
from trunkline_tickets.formats.tabular import FIELDS

__all__ = ["FIELDS", "ReadOptions", "SkippedRows", "read_tickets", "write_csv", "write_json_lines"]
