"""Public holidays, from the `holidays` library. The functions do not have that, but a table that was made from it."""

import gzip
import json
import warnings
from collections import Counter
from collections.abc import Sequence
from datetime import date
from difflib import get_close_matches
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from duetime.errors import InvalidInput
from duetime.model.calendars import Holidays, packed, unpacked

TABLE_FILE = Path(__file__).with_name("holidays.json.gz")
YEARS = range(2020, 2101)
# Where the library's lunar tables end, it goes on giving the fixed holidays alone. That shows as a lasting fall.
KNOWN_YEARS, MIN_SHARE, LASTING_YEARS = range(2020, 2026), 0.7, 10


class _Known(NamedTuple):
    last_year: int
    dates: str


def holidays_of(codes: Sequence[str]) -> Holidays:
    if not codes:
        return Holidays()
    places = [*map(_look_up, codes)]
    dates = frozenset[date]().union(*(unpacked(place.dates) for place in places))
    return Holidays(codes=tuple(codes), dates=dates, known_until=date(min(p.last_year for p in places), 12, 31))


@cache
def whole_table() -> bytes:
    """What TABLE_FILE holds. It takes some seconds to make."""
    places = {code: _from_library(*place) for code, place in _places().items()}
    distinct = {place: position for position, place in enumerate(dict.fromkeys(places.values()))}
    table = {"codes": {code: distinct[place] for code, place in places.items()}, "places": [*distinct]}
    return gzip.compress(json.dumps(table, separators=(",", ":")).encode(), mtime=0)


def _look_up(code: str) -> _Known:
    has_library = find_spec("holidays") is not None
    known = _places() if has_library else _table()
    if code not in known:
        country = code.partition("-")[0]
        regions = [other for other in known if other.startswith(f"{country}-")]
        close = regions or get_close_matches(code, known, n=1)
        hint = f"Use {', '.join(close):.400}" if close else "Use a country, region or market, as in US, GB-ENG or NYSE"
        raise InvalidInput(f"holidays: {code!r:.80} is not a place whose holidays are known. {hint}.")
    return _from_library(*_places()[code]) if has_library else _table()[code]


@cache
def _table() -> dict[str, _Known]:
    table = json.loads(gzip.decompress(TABLE_FILE.read_bytes()))
    return {code: _Known(*table["places"][position]) for code, position in table["codes"].items()}


@cache
def _places() -> dict[str, tuple[str, str | None]]:
    """Each code that users may give has the library's own code for it, and its region."""
    from holidays import list_supported_countries, list_supported_financial
    from holidays.registry import COUNTRIES, FINANCIAL

    regions = list_supported_countries(include_aliases=False) | list_supported_financial(include_aliases=False)
    return {
        (f"{alias}-{region}" if region else alias).upper(): (code, region)
        for _, code, *aliases in (*COUNTRIES.values(), *FINANCIAL.values())
        for alias in (code, *aliases)
        for region in (None, *regions.get(code, ()))
    }


@cache
def _from_library(code: str, region: str | None) -> _Known:
    from holidays import country_holidays

    with warnings.catch_warnings(action="ignore"):  # It warns of years that it lacks, and those are found below.
        dates = [*country_holidays(code, subdiv=region, years=YEARS)]
    last_year = _from_library(code, None).last_year if region else _last_whole_year(Counter(d.year for d in dates))
    return _Known(last_year, packed(day for day in dates if day.year <= last_year))


def _last_whole_year(counts: Counter[int]) -> int:
    least = MIN_SHARE * median(counts[year] for year in KNOWN_YEARS)
    for position, year in enumerate(YEARS):
        if max(counts[year], mean(counts[later] for later in YEARS[position : position + LASTING_YEARS])) < least:
            return year - 1
    return YEARS[-1]
