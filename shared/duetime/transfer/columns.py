"""Which column of a table is which option, and which go into the payload."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from duetime.errors import InvalidInput
from duetime.model.payload import JsonText, loose_json, payload_text
from duetime.model.request import CHOICE_OPTIONS, JSON_OPTIONS, NAMES_IN_ROWS
from duetime.transfer import look_alikes
from duetime.transfer.cells import read_cell
from duetime.transfer.entries import Fields

_CAMEL_CASE = re.compile(r"[a-z][A-Z]")
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def folded(heading: str) -> str:
    """`Time Zone`, `time_zone` and `timezone` are one heading."""
    return re.sub(r"[\s_\-\ufeff]", "", unicodedata.normalize("NFC", heading)).casefold()


_OPTIONS = {folded(heading): option for option, heading in NAMES_IN_ROWS.items()}
_BY_NAME = {folded(option): option for option in NAMES_IN_ROWS}


@dataclass(frozen=True)
class Choices:
    """What the user said about columns, by their headings."""

    options: Mapping[str, str] = field(default_factory=dict)  # This gives the option for each heading.
    payload: Sequence[str] = ()
    json: Sequence[str] = ()
    ignored: Sequence[str] = ()

    @property
    def named(self) -> list[str]:
        return [*self.options, *self.payload, *self.json, *self.ignored]

    def recognised(self, row: Sequence[str]) -> int:
        """How many of a row's cells are headings that mean something."""
        return len({*map(folded, row)} & {*_OPTIONS, *map(folded, self.named)})


class Columns:
    def __init__(self, header: Sequence[str], choices: Choices) -> None:
        headings = [cell.strip() for cell in header]
        _check_choices(headings, choices)
        chosen = {folded(heading): _BY_NAME[folded(option)] for heading, option in choices.options.items()}
        keys = {folded(heading): heading for heading in (*choices.payload, *choices.json)}
        ignored, as_json = {*map(folded, choices.ignored)}, {*map(folded, choices.json)}

        self.mapping: dict[str, str] = {}  # This tells the user where each column goes.
        self.options: dict[str, int] = {}
        self._members: list[tuple[int, str, bool]] = []
        self._look_alikes: dict[tuple[int, str], list[str]] = {}
        self._unnamed = [position for position, heading in enumerate(headings) if not heading]
        self._width = len(headings)
        for position, heading in enumerate(headings):
            name = folded(heading)
            if name in ignored:
                self.mapping[heading] = "ignored"
            elif heading:
                option = chosen.get(name) or (None if name in keys else _OPTIONS.get(name))
                if option:
                    self._route(heading, option)
                    self.options[option] = position
                if name in keys or not option:
                    key = keys.get(name) or _payload_key(heading)
                    self._route(heading, f"payload.{key}", also=option)
                    self._members.append((position, _quoted(key), name in as_json))
                if not (option or name in keys) and (meanings := look_alikes.meaning_of(name)):
                    self._look_alikes[position, heading] = meanings

    def doubts(self) -> list[str]:
        """A mistyped option would go into the payload, and its task run at the wrong time."""
        unused = [name for name, option in _BY_NAME.items() if option not in self.options]
        return [
            f"The column {heading!r} goes into the payload. If it means {_BY_NAME[close[0]]}, "
            f"pass --column '{_BY_NAME[close[0]]}={heading}'."
            for heading, use in self.mapping.items()
            if use.startswith("payload.") and folded(heading) not in _OPTIONS
            if (close := get_close_matches(folded(heading), unused, n=1, cutoff=0.85))
        ]

    def fields(self, cells: list[str]) -> Fields:
        if len(cells) != self._width or self._unnamed:
            cells = self._fitted(cells)
        fields: Fields = {name: text for name, at in self.options.items() if (text := read_cell(cells[at]))}
        if self._look_alikes:
            look_alikes.check_row(self._look_alikes, cells, fields)
        for name in fields.keys() & CHOICE_OPTIONS:
            fields[name] = fields[name].lower()
        for name in fields.keys() & JSON_OPTIONS:
            fields[name] = _json_value(name, fields[name])
        if self._members:
            fields["payload"] = self._payload(cells, fields.get("payload", "{}"))
        elif "payload" in fields:
            fields["payload"] = loose_json(fields["payload"])
        return fields

    def _route(self, heading: str, use: str, also: str | None = None) -> None:
        for other, uses in self.mapping.items():
            if use in uses.split(" and "):
                raise InvalidInput(
                    f"The columns {other!r} and {heading!r} are both {use}. Rename one, or pass --ignore-column."
                )
        self.mapping[heading] = f"{also} and {use}" if also else use

    def _fitted(self, cells: list[str]) -> list[str]:
        if len(cells) == 1 < self._width:
            raise InvalidInput(f"This line has one cell, and the header has {self._width}. Complete it or remove it.")
        cells = cells + [""] * (self._width - len(cells))
        for position in (*self._unnamed, *range(self._width, len(cells))):
            if cells[position].strip():
                raise InvalidInput(
                    f"Cell {position + 1} has no heading. Name its column, or put quotes around a value "
                    "that holds the separator."
                )
        return cells

    def _payload(self, cells: list[str], given: str) -> JsonText:
        """The payload is put together as text, so that no number is parsed and written again."""
        members = [
            f"{key}:{_json_cell(key, cells[at]) if is_json else _quoted(cells[at].strip())}"
            for at, key, is_json in self._members
        ]
        if given != "{}":
            if not given.startswith("{"):
                raise InvalidInput(
                    "The payload is not a JSON object, so the extra columns cannot join it. Pass --ignore-column."
                )
            own = {*map(_quoted, json.loads(payload_text(JsonText(given))))}
            if shared := own & {key for _, key, _ in self._members}:
                raise InvalidInput(f"{min(shared)} is both a column and a key in the payload. Pass --ignore-column.")
            members[:0] = [given[1:-1]] if own else []
        return JsonText(f"{{{','.join(members)}}}")


def _check_choices(headings: Sequence[str], choices: Choices) -> None:
    for heading in choices.named:
        if folded(heading) not in map(folded, headings):
            raise InvalidInput(f"The file has no column {heading!r}. It has: {', '.join(headings):.500}.")
    for option in choices.options.values():
        if folded(option) not in _BY_NAME:
            raise InvalidInput(f"{option!r} is not an option. Use {', '.join(_OPTIONS.values())}.")


def _payload_key(heading: str) -> str:
    """`Order ID` and `ORDER_ID` are `order_id`, whoever saved the file. `orderId` was chosen, and stays."""
    key = "_".join(unicodedata.normalize("NFC", heading).split())
    return key if _CAMEL_CASE.search(key) else key.lower()


def _json_cell(key: str, cell: str) -> str:
    try:
        return payload_text(JsonText(cell.strip() or "null"))
    except InvalidInput as error:
        raise InvalidInput(f"The column {key}: {error}") from None


def _json_value(name: str, text: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} is not valid JSON: {error}.") from None
    return int(value) if isinstance(value, float) and value.is_integer() else value
