"""Numbers and weights in text. Each function checks a column and returns SQL for it.

`columns.number` reads a request's, and tests/columns holds the two equal.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from ctr_infer.columns.number import (
    GROUPING,
    NEGATIVE,
    NOT_FINITE,
    SPACED_DIGITS,
    SPACED_THOUSANDS,
    USUAL_MARKERS,
    number_pattern,
    numeric_markers,
)
from ctr_infer.data.read.relation import Part, Relation, by_part
from ctr_infer.data.read.source_types import SourceType
from ctr_infer.data.read.sql import literal, matches, stacked

_DIGITS_AND_MARKS = rf"[-+]?([0-9.,]*[0-9]\.?([eE][-+]?[0-9]+)?%?|{NOT_FINITE})"
_PLAIN = r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?"
_NOT_THOUSANDS = r"-?([0-9]+{0}([0-9][0-9]?|[0-9]{{4,}})|(0|[0-9]{{4,}}){0}[0-9]{{3}})"
_EXAMPLES = {
    "1": "-?[0-9]+",
    "1.5": _NOT_THOUSANDS.format(r"\."),
    "1,5": _NOT_THOUSANDS.format(","),
    "1.382": r"-?[1-9][0-9]{0,2}\.[0-9]{3}",
}


def _bare(cell: str) -> str:
    """Without a currency sign or spaces between thousands, and with (5) or 5- as -5."""
    decoration = literal(rf"[\p{{Sc}}{GROUPING}]")
    plain = f"regexp_replace({cell}, {decoration}, '', 'g')"
    plain = f"replace({plain}, '\N{MINUS SIGN}', '-')"
    plain = rf"regexp_replace({plain}, {literal(NEGATIVE)}, '-\1\2')"
    is_apart = f"regexp_matches({cell}, {literal(SPACED_DIGITS)})"
    is_several = f"{is_apart} AND NOT {matches(cell, SPACED_THOUSANDS)}"  # as 728 90 is
    return f"if({matches(cell, '-?[0-9.,]+')} OR {is_several}, {cell}, {plain})"


def looks_numeric(cell: str) -> str:
    return matches(_bare(cell), _DIGITS_AND_MARKS)


class _Spelling(NamedTuple):
    """Some cells of a column that are written alike."""

    part: Part
    marker: str  # the cell, if it stands for a missing number in any column
    rows: int
    is_plain: bool  # it can be cast as it is
    is_whole: bool
    marks: str  # those that it has
    fits: str  # those that can be its decimal mark


def parse_numbers(
    table: Relation, name: str, decimal: str | None, markers: Sequence[str] = ()
) -> str:
    """DOUBLE, and NULL for a marker."""
    return parse_number_columns(table, {name: markers}, decimal)[name]


def parse_number_columns(
    table: Relation, markers: Mapping[str, Sequence[str]], decimal: str | None
) -> dict[str, str]:
    """As `parse_numbers` for each column that `markers` names, in one pass over the rows."""
    numbers = {}
    for name, spellings in _survey(table, markers).items():
        parse = partial(
            _numbers, name, spellings, (*filter(None, markers[name]), *USUAL_MARKERS), decimal
        )
        numbers[name] = by_part(table.read_alike(parse))
        for marker in numeric_markers(markers[name]):
            numbers[name] = f"nullif({numbers[name]}, {marker!r})"
    return numbers


def _survey(table: Relation, markers: Mapping[str, Sequence[str]]) -> dict[str, list[_Spelling]]:
    """Cells of the usual forms are counted as one example, so that few need a closer look."""
    if not markers:
        return {}
    words = ", ".join(map(literal, sorted({*USUAL_MARKERS, *chain(*markers.values())})))
    examples = " ".join(f"WHEN {matches('v', form)} THEN '{x}'" for x, form in _EXAMPLES.items())
    marks, fits = (
        " || ".join(f"if({test(mark)}, '{mark}', '')" for mark in ".,")
        for test in (
            lambda x: f"contains(bare, '{x}')",
            lambda x: matches("bare", number_pattern(x)),
        )
    )
    cells = stacked(table.name, [table[name] for name in markers], "part")
    found = table.db.execute(f"""
        SELECT k, part, marker, sum(n), {matches("example", _PLAIN)},
            {matches("bare", "-?[0-9]+")}, {marks}, {fits}
        FROM (
            SELECT *, {_bare("example")} AS bare FROM (
                SELECT k, part, if(v IN ({words}), v, '') AS marker,
                    CASE {examples} ELSE v END AS example, count(*) AS n
                FROM {cells} GROUP BY ALL))
        GROUP BY ALL""").fetchall()
    spellings: list[list[_Spelling]] = [[] for _ in markers]
    for k, *fields in found:
        spellings[k].append(_Spelling(*fields))
    return dict(zip(markers, spellings, strict=True))


def _numbers(
    name: str,
    spellings: Sequence[_Spelling],
    markers: Sequence[str],
    decimal: str | None,
    table: Relation,
) -> str:
    """One decimal mark must fit the whole column."""
    cell, own = table[name], [each for each in spellings if each.part in table.parts]
    if used := sorted({each.marker for each in own}.intersection(markers)):
        cell = f"(CASE WHEN {cell} NOT IN ({', '.join(map(literal, used))}) THEN {cell} END)"
    own = [each for each in own if each.marker not in markers]
    text = _bare(cell)
    mark = _decimal_mark(table, name, own, text, decimal)
    decimal = mark or "."
    if not all(decimal in each.fits for each in own):
        table.refuse(
            name,
            f"NOT {matches(text, number_pattern(decimal))}",
            f"is not a number with the decimal mark {decimal!r}. Mend it, or train with it as "
            "--missing.",
        )
    if mark:
        table.notations.add((name, mark))
    if decimal == "." and all(each.is_plain for each in own):
        return f"{cell}::DOUBLE"
    group = "," if decimal == "." else "."
    digits = f"replace(replace(rtrim({text}, '%'), '{group}', ''), ',', '.')"
    return f"({digits}::DOUBLE / if(suffix({text}, '%'), 100, 1))"


def _decimal_mark(
    table: Relation, name: str, spellings: Sequence[_Spelling], text: str, usual: str | None
) -> str | None:
    """The mark that the values show, or else the `usual` one. None if they have no marks."""
    if not (marks := "".join(each.marks for each in spellings)):
        return None
    only_point, only_comma = (sum(x.rows for x in spellings if x.fits == mark) for mark in ".,")
    files = [source.file for source in table.sources if source.part in table.parts]
    if "," not in marks and all(not x.text and x.type_of(name) == SourceType.FLOAT for x in files):
        return "."
    if usual and bool(only_point) == bool(only_comma):
        return usual
    if only_point or only_comma:
        return "." if only_point >= only_comma else ","
    # Every mark now has three digits after it. A program that writes three decimals writes them
    # for every value, whereas thousands marks leave small numbers bare.
    semicolons = any(each.file.text and each.file.text.delimiter == ";" for each in table.sources)
    if "," in marks or semicolons or any(each.is_whole for each in spellings):
        table.refuse(
            name,
            f"regexp_matches({text}, '[.,]') AND {matches(text, number_pattern('.'))}",
            "could have a decimal mark or a thousands mark. Write numbers without thousands "
            'marks, or train with decimal = "." or "," in a --schema file.',
        )
    return "."


def parse_weights(table: Relation, name: str, decimal: str | None) -> str:
    weight = parse_numbers(table, name, decimal)
    usable = f"coalesce({weight} BETWEEN 0 AND 1e30, false)"
    table.refuse(name, f"NOT {usable}", "is not a weight. Weights are numbers from 0 up.")
    return weight
