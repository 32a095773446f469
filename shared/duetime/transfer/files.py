"""Opening a file to import, whichever format it is in."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, islice
from pathlib import PurePath
from typing import BinaryIO

from duetime.errors import InvalidInput
from duetime.model.request import TIMINGS
from duetime.transfer.columns import Choices
from duetime.transfer.date_order import with_iso_dates
from duetime.transfer.entries import Defaults, Entry
from duetime.transfer.json_lines import read_entries
from duetime.transfer.table import HEAD_LINES, Row, Table, csv_rows

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
MAX_LINE_CHARACTERS = 2 * 1024 * 1024

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON_ARRAY = re.compile(r"\[\s*(\{|\]?$)")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    choices: Choices = field(default_factory=Choices)


class TaskFile:
    """Read once, as it is iterated. A fault in the file as a whole raises; one in a row is that row's."""

    def __init__(self, stream: BinaryIO, name: str, reading: Reading, defaults: Defaults) -> None:
        self.mapping: dict[str, str] = {}
        self.notes: list[str] = []
        self._order = reading.date_order
        self._entries: Iterable[Entry] = ()
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)  # type: ignore[type-var]
        if (start := stream.peek(len(_OLD_WORKBOOK))).startswith(_OLD_WORKBOOK):
            raise InvalidInput("The file is an old or password-protected Excel workbook. Save it as .xlsx or as CSV.")
        rows = (
            _workbook_rows(stream, reading, self.notes)
            if start.startswith(_ZIP)
            else self._text_rows(stream, name, reading)
        )
        if rows is not None:
            self._entries = table = Table(rows, reading.choices)
            self._describe(table, defaults)

    def __iter__(self) -> Iterator[Entry]:
        return with_iso_dates(self._entries, self._order)

    def _text_rows(self, stream: BinaryIO, name: str, reading: Reading) -> Iterator[Row] | None:
        """JSON Lines has entries, and no rows."""
        if reading.sheet is not None:
            raise InvalidInput("The file is not a workbook. Drop --sheet.")
        lines = _lines(stream, reading.encoding)
        head = [*islice(lines, HEAD_LINES)]
        first = next(filter(None, map(str.strip, head)), "")
        if _JSON_ARRAY.match(first):
            raise InvalidInput("The file is one JSON array. Put one object on each line: jq -c '.[]' FILE")
        if not (first.startswith("{") or PurePath(name).suffix.lower() in JSON_SUFFIXES):
            return csv_rows(chain(head, lines), reading.choices, reading.delimiter)
        if reading.choices.named or reading.delimiter:
            raise InvalidInput("The file is JSON Lines, which has no columns. Drop the options about them.")
        self._entries = read_entries(chain(head, lines))
        return None

    def _describe(self, table: Table, defaults: Defaults) -> None:
        self.mapping = table.columns.mapping
        if table.header_line > 1:
            self.notes.append(f"The header is on line {table.header_line}. The lines above it are passed over.")
        uses = (use if use == heading else f"{heading} -> {use}" for heading, use in self.mapping.items())
        self.notes += [f"Columns: {', '.join(uses)}", *table.columns.doubts()]
        if not defaults.timing and table.columns.options.keys().isdisjoint(TIMINGS):
            raise InvalidInput(
                f"No column says when to run: line {table.header_line} has {', '.join(self.mapping):.300}. Name one "
                "at, after, cron, every or task:rrule, pick one with --column at=HEADING, or pass --at or --in for all "
                "rows."
            )


def _workbook_rows(stream: BinaryIO, reading: Reading, notes: list[str]) -> Iterator[Row]:
    from duetime.transfer.workbook import workbook_rows  # openpyxl is slow to load.

    return workbook_rows(
        stream if stream.seekable() else io.BytesIO(stream.read()), reading.sheet, reading.choices, notes.append
    )


def _lines(stream: BinaryIO, encoding: str) -> Iterator[str]:
    try:
        codec = codecs.lookup(encoding).name
        text = io.TextIOWrapper(stream, "utf-8-sig" if codec == "utf-8" else codec, newline="")
    except LookupError:
        raise InvalidInput(f"{encoding!r} is not an encoding. Use one such as utf-8, utf-16 or cp1252.") from None
    for number in count(1):
        try:
            line = text.readline(MAX_LINE_CHARACTERS + 1)
        except UnicodeError:
            raise InvalidInput(
                f"The file is not {encoding} text. Save it as CSV in UTF-8, or pass --encoding, such as "
                "cp1252 (Excel's plain CSV in the West) or utf-16 (its Unicode text)."
            ) from None
        if len(line) > MAX_LINE_CHARACTERS:
            raise InvalidInput(f"Line {number} is over the limit of 2 MB. Put one task on each line.")
        if not line:
            return
        yield line
