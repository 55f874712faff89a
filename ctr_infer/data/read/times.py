"""Times in text: dates in any usual spelling, Unix times, or numbers that only give an order.

`columns.time` reads a request's, and tests/columns holds the two equal.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ctr_infer.columns.time import (
    BETWEEN_WORDS,
    COMPACT_DATES,
    COMPACT_UNTIL,
    DAY_FIRST,
    EARLIEST_UNIX_TIME,
    MONTH_FIRST,
    SECONDS,
    SERIAL,
    SERIAL_1970,
    SERIAL_DAYS,
    TICKS_PER_SECOND,
    TO_YEAR_FIRST,
    WORDED_FORMATS,
    YEAR_FIRST,
    YEAR_LAST,
)
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.numbers import looks_numeric, parse_numbers
from ctr_infer.data.read.relation import Relation, by_part
from ctr_infer.data.read.sql import literal, matches
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

ORDER_NAMES = ("position", "order", "step", "sequence", "seq")

_PLAIN = r"\d{4}-\d\d-\d\d([ T][0-9:.]+Z?)?"  # cast many times faster than text with a zone
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_SHORT_YEAR = rf"\d\d?[-/. ](\d\d?|{_MONTH})[-/. ]\d\d([ T,].*)?"
_NAMED_MONTH = rf"([a-zA-Z]+,? )?(\d\d?[-. ]+{_MONTH}|{_MONTH}\.? \d\d?)[-,. ]+\d{{4}}"
_ADVICE = "Write times as 2024-01-31 13:45:00."


@dataclass(frozen=True)
class Times:
    sql: str  # DOUBLE: seconds since 1970 if `is_clock`, or else the column's own numbers
    is_clock: bool
    reading: str = ""  # how it was understood, where that is not plain
    notation: str = ""  # as a column has it

    def describe(self, table: Relation, name: str) -> str:
        first, last = table.one(f"min({self.sql}), max({self.sql})")
        if not self.is_clock or first is None:
            return f"{name!r} gives an order, not a clock.{self.reading}"
        return f"{name!r} runs from {_date(first)} to {_date(last)} UTC{self.reading}."


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"


def looks_like_date(cell: str) -> str:
    pattern = f"({YEAR_FIRST}|{YEAR_LAST}|{_NAMED_MONTH}).*|{_SHORT_YEAR}"
    return matches(cell, pattern)


def looks_like_unix_time(cell: str) -> str:
    """From 1998 to 2036, in seconds, or in milli-, micro- or nanoseconds."""
    return matches(cell, r"(9|1\d|20)\d{8}(\d{3}){0,3}([.,]\d+)?")


def parse_times(table: Relation, name: str, schema: Schema, is_clock: bool) -> Times:
    """`is_clock` says that numbers are times, where otherwise their size would decide."""
    readings = table.read_alike(lambda rows: _times(rows, name, schema, is_clock))
    if len({times.is_clock for times in readings.values()}) > 1:
        raise InputError(f"Column {name!r} is a clock in one file and a counter in another.")
    sql = by_part({part: times.sql for part, times in readings.items()})
    reading = "".join(dict.fromkeys(times.reading for times in readings.values()))
    table.notations.update((name, x.notation) for x in readings.values() if x.notation)
    return Times(sql, all(times.is_clock for times in readings.values()), reading)


def _times(table: Relation, name: str, schema: Schema, is_clock: bool) -> Times:
    if _holds_numbers(table, name):
        times = _from_numbers(table, name, schema, is_clock)
    else:
        times = _from_dates(table, name, schema.day_first)
    if times.is_clock:
        sane = f"{times.sql} BETWEEN -3e10 AND 3e10"  # the years 1019 to 2920
        table.refuse(name, f"NOT ({sane})", f"is not a plausible time. {_ADVICE}")
    return times


def _holds_numbers(table: Relation, name: str) -> bool:
    cell = table[name]
    if not table.any(f"NOT {matches(cell, '[0-9]+')}"):
        return table.any(f"{cell} IS NOT NULL")
    dates, numbers = table.one(
        f"count(*) FILTER ({looks_like_date(cell)}), count(*) FILTER ({looks_numeric(cell)})"
    )
    if numbers > dates:
        table.refuse(name, f"NOT {looks_numeric(cell)}", "is not a number, as the other times are.")
    return bool(numbers > dates)


def _from_numbers(table: Relation, name: str, schema: Schema, is_clock: bool) -> Times:
    cell = table[name]
    table.refuse(
        name,
        f"contains({cell}, '+') AND " + matches(cell, r"\d([.,]\d{1,5})?[eE]\+\d+"),
        "has been rounded, as a spreadsheet does. Export the times with all their digits.",
    )
    number = parse_numbers(table, name, schema.decimal)
    table.refuse(name, f"NOT isfinite({number})", "is not a time. Leave the cell empty.")
    if not is_clock and fold(name) in ORDER_NAMES:
        return Times(number, False)
    least, most, small, digits = table.one(
        f"min({number}), max({number}), avg(({number} < {EARLIEST_UNIX_TIME})::INT), "
        f"max(length({cell}))"
    )
    known = table.known.columns if table.known else ()
    could_be_dates = all(x.notation != SECONDS for x in known if fold(x.name) == fold(name))
    if could_be_dates and digits in COMPACT_DATES:
        compact = f"epoch(try_strptime({cell}, '{COMPACT_DATES[digits]}'))"
        fits = f"length({cell}) = {digits} AND {compact} BETWEEN 0 AND {COMPACT_UNTIL}"
        if not table.any(f"{cell} IS NOT NULL AND NOT coalesce({fits}, false)"):
            return Times(compact, True, " (read as year, month, day)", COMPACT_DATES[digits])
    if could_be_dates and SERIAL_DAYS[0] <= least and most < SERIAL_DAYS[1]:
        # A counter may lie in this range too, but it has no fractions and is not called a date.
        if not (is_clock or re.search("date|day", fold(name)) or table.any(f"{number} % 1 != 0")):
            return Times(number, False, " If they are a spreadsheet's dates, format them as such.")
        seconds = f"round(({number} - {SERIAL_1970}) * 86400)"
        return Times(seconds, True, " (read as a spreadsheet's serial dates)", SERIAL)
    if small > 0.5 and not is_clock:
        return Times(number, False)
    units = " ".join(f"WHEN abs({number}) >= {n} THEN {ticks}" for n, ticks in TICKS_PER_SECOND)
    return Times(f"({number} / CASE {units} ELSE 1 END)", True, notation=SECONDS * (small > 0.5))


def _from_dates(table: Relation, name: str, day_first: bool | None) -> Times:
    cell = table[name]
    table.refuse(name, matches(cell, _SHORT_YEAR), f"has a two-digit year. {_ADVICE}")
    by_day, by_month = (_seconds(cell, TO_YEAR_FIRST[x]) for x in (DAY_FIRST, MONTH_FIRST))
    has_year_last = table.any(f"regexp_matches({cell}, {literal(YEAR_LAST)})")
    if has_year_last:
        read_by_day, read_by_month = table.one(f"count({by_day}), count({by_month})")
        if read_by_day != read_by_month:
            day_first = read_by_day > read_by_month
        elif day_first is None:
            table.refuse(
                name,
                f"{by_day} != {by_month}",
                f"could have its day or its month first. {_ADVICE} Or train with day_first = "
                "true or false in a --schema file.",
            )
    seconds = by_day if day_first else by_month
    table.refuse(name, f"{cell} IS NOT NULL AND {seconds} IS NULL", f"is not a time. {_ADVICE}")
    if not has_year_last:
        return Times(seconds, True)
    order = DAY_FIRST if day_first else MONTH_FIRST
    return Times(seconds, True, f" (read with the {order})", order * (day_first is not None))


def _seconds(cell: str, year_last_order: str) -> str:
    """Reorders a date to ISO 8601, which DuckDB casts with its offset; then tries the rest."""
    iso = f"regexp_replace({cell}, {literal(YEAR_LAST)}, '{year_last_order}')"
    iso = rf"regexp_replace({iso}, {literal(YEAR_FIRST)}, '\1-\2-\3')"
    words = f"regexp_replace({iso}, {literal(BETWEEN_WORDS)}, ' ', 'g')"
    words = f"regexp_replace({words}, ' at ', ' ')"
    formats = ", ".join(map(literal, WORDED_FORMATS))
    return f"""epoch(coalesce(
        CASE WHEN {matches(cell, _PLAIN)} THEN try({cell}::TIMESTAMP) END,
        CASE WHEN regexp_matches({iso}, {literal(YEAR_FIRST)})
            THEN try(make_timestamp(epoch_us({iso}::TIMESTAMPTZ))) END,
        make_timestamp(epoch_us(try_strptime({words}, [{formats}])))))"""
