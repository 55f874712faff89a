"""Times. `data.read.times` reads a file's by the same patterns, in SQL. No zone means UTC.

A column's `notation` is how the training files wrote them, where a value alone may not show that:
one of the four below, or one of COMPACT_DATES.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product
from typing import Any, ClassVar

import numpy as np

from ctr_infer.columns.codec import Codec, Nodes, Shape, with_gaps
from ctr_infer.columns.containers import as_objects, as_plain, is_missing
from ctr_infer.columns.number import SPACES, parse_number
from ctr_infer.schema import NO_TIME

DAY_FIRST, MONTH_FIRST = "day first", "month first"
SERIAL = "serial"  # a spreadsheet's count of days
SECONDS = "seconds"  # since some start, so that a small number is never a date

DAY = 86400
EARLIEST_UNIX_TIME = 10**8  # 1973; smaller numbers are counters
TICKS_PER_SECOND = ((1e17, 10**9), (1e14, 10**6), (1e11, 10**3))
"""Unix times this large are in nano-, micro- or milliseconds: 1e11 seconds is the year 5138."""

COMPACT_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
HOURLY = COMPACT_DATES[10]  # which could be a Unix time, so only the notation makes it a date
COMPACT_UNTIL = 4 * 10**9
"""A number with these digits is a date if it spells one from 1970 to 2096."""

SERIAL_DAYS = (32874, 54789)  # 1990 to 2050
SERIAL_1970 = 25569

YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})\b,?"
TO_YEAR_FIRST = {DAY_FIRST: r"\3-\2-\1", MONTH_FIRST: r"\3-\1-\2"}
BETWEEN_WORDS = f"[,.{SPACES}]+"
_DAYS = ["%Y-%m-%d", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_DAYS += ["%a %d %b %Y", "%A %d %B %Y", "%A %B %d %Y"]
_TIMES_OF_DAY = ("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %z")
WORDED_FORMATS = [day + time for day in _DAYS for time in _TIMES_OF_DAY]

START_TIME = 1_700_000_000  # of examples
_GAPS = [0, 20, 300, 7_200, 200_000]  # seconds between events: within sessions, and between them


def _seconds(value: Any, notation: str = "") -> int:
    if type(value) is int and 10**8 <= value < TICKS_PER_SECOND[-1][0] and notation != HOURLY:
        return value
    value = as_plain(value)
    if is_missing(value) or (isinstance(value, date | np.datetime64) and value != value):
        return NO_TIME
    if isinstance(value, np.datetime64):
        return int(value.astype("datetime64[s]").astype(np.int64))
    if isinstance(value, datetime):
        return math.floor(value.replace(tzinfo=value.tzinfo or UTC).timestamp())
    if isinstance(value, date):
        return _seconds(datetime(value.year, value.month, value.day))
    if isinstance(value, Decimal):
        return _seconds(str(value), notation)
    if isinstance(value, int | float | np.integer | np.floating) and -(2**63) < value < 2**63:
        return _from_number(value, notation)
    if isinstance(value, str) and (seconds := _from_text(value.strip(), notation)) is not None:
        return seconds
    raise ValueError(f"{value!r} is not a time; pass Unix time, a datetime or ISO 8601 text")


def _from_number(number: Any, notation: str) -> int:
    whole = int(number // 1)
    if notation != SECONDS:
        if SERIAL_DAYS[0] <= whole < SERIAL_DAYS[1]:
            return math.floor((float(number) - SERIAL_1970) * DAY + 0.5)
        form = COMPACT_DATES.get(len(text := str(whole)))
        if form and (form != HOURLY or notation == HOURLY):
            with suppress(ValueError):
                if 0 <= (seconds := _seconds(datetime.strptime(text, form))) <= COMPACT_UNTIL:
                    return seconds
    return whole // next((ticks for least, ticks in TICKS_PER_SECOND if abs(whole) >= least), 1)


def _from_text(text: str, notation: str) -> int | None:
    if text.isdecimal() and len(text) < 20:  # as a float, nanoseconds would lose digits
        return _seconds(int(text), notation)
    if "-" in text or "T" in text:
        with suppress(ValueError):
            return _seconds(datetime.fromisoformat(text))
    with suppress(ValueError):
        return _seconds(parse_number(text), notation)
    readings = {
        order: seconds
        for order, year_first in TO_YEAR_FIRST.items()
        if (seconds := _from_date(re.sub(YEAR_LAST, year_first, text))) is not None
    }
    if len(set(readings.values())) > 1 and notation not in readings:
        raise ValueError(f"{text!r} is not a time unless it is known whether the day comes first")
    return readings.get(notation, next(iter(readings.values()), None))


def _from_date(text: str) -> int | None:
    """The year comes first, or the month has a name."""
    text = re.sub(YEAR_FIRST, lambda x: f"{x[1]}-{x[2]:0>2}-{x[3]:0>2}", text)
    with suppress(ValueError):
        iso = re.sub(r"(?<=[ T])(\d:)", r"0\1", re.sub(" (UTC|GMT)$", "", text))
        return _seconds(datetime.fromisoformat(iso))
    words = re.sub(BETWEEN_WORDS, " ", text).replace(" at ", " ", 1)
    for form in WORDED_FORMATS:
        with suppress(ValueError):
            return _seconds(datetime.strptime(words, form))
    return None


class TimeCodec(Codec):
    filler = NO_TIME
    json_schema: ClassVar[dict[str, Any]] = {
        "type": ["number", "string", "null"],
        "description": "Unix time, ISO 8601, or as in the training files.",
    }

    def encode(self, values: Any) -> np.ndarray:
        notation = self.column.notation
        return np.fromiter((_seconds(x, notation) for x in as_objects(values)), int, len(values))

    def random(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        return with_gaps(START_TIME + rng.choice(_GAPS, shape).cumsum(-1), shape, NO_TIME, rng)

    def examples(self, count: int, rng: np.random.Generator) -> list[Any]:
        return (START_TIME + rng.integers(3600, size=count).cumsum()).tolist()

    def in_graph(self, nodes: Nodes, *raw: Any) -> Any:
        """Reads Unix times, and any dates that the training files wrote as whole numbers."""
        (given,) = raw
        known = nodes("Where", nodes("Equal", given, NO_TIME), 0, given)
        size, ticks = nodes("Abs", known), nodes.constant(1)
        for least, finer in reversed(TICKS_PER_SECOND):
            ticks = nodes("Where", nodes("Less", size, int(least)), ticks, finer)
        seconds = nodes("Div", nodes("Sub", given, nodes("Mod", given, ticks)), ticks)
        if not (tables := self._written_dates()):
            return seconds
        days, times_of_day, scale = tables
        parts = (nodes("Div", known, scale), days), (nodes("Mod", known, scale), times_of_day)
        dates = nodes("Add", *(nodes.mapped(*each, default=-COMPACT_UNTIL * 2) for each in parts))
        return nodes("Where", nodes("Less", dates, 0), seconds, dates)

    def _written_dates(self) -> tuple[dict[int, int], dict[int, int], int] | None:
        """The seconds of each day and time of day, by the parts of a `day * scale + time`."""
        notation = self.column.notation
        if notation == SERIAL:
            return {day: (day - SERIAL_1970) * DAY for day in range(*SERIAL_DAYS)}, {0: 0}, 1
        if notation not in COMPACT_DATES.values():
            return None
        starts = range(0, COMPACT_UNTIL, DAY)
        days = {int(f"{datetime.fromtimestamp(each, UTC):%Y%m%d}"): each for each in starts}
        fields = [range(24), range(60), range(60)][: notation.count("%") - 3]
        clocks = [int("0" + "".join(f"{x:02}" for x in each)) for each in product(*fields)]
        times_of_day = dict(zip(clocks, range(0, DAY, DAY // len(clocks)), strict=True))
        return days, times_of_day, 100 ** len(fields)

    def to_raw(self, encoded: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Some recent ones become milliseconds, and some are as in the training files."""
        notation, raw = self.column.notation, encoded.copy()
        recent = np.flatnonzero((encoded >= START_TIME) & (encoded < 2**31))
        raw.flat[recent[::3]] *= 1000
        for place in recent[1::3]:
            if notation == SERIAL:
                raw.flat[place] = raw.flat[place] // DAY + SERIAL_1970
            elif notation in COMPACT_DATES.values():
                raw.flat[place] = datetime.fromtimestamp(raw.flat[place], UTC).strftime(notation)
        return [raw]

    def from_raw(self, *raw: np.ndarray) -> np.ndarray:
        return np.where(raw[0] == NO_TIME, np.array(None), raw[0])
