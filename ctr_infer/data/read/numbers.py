"""Numbers and weights in text. Each function checks a column and returns SQL for it."""

from collections.abc import Sequence

from ctr_infer.data.read.relation import Relation, by_part
from ctr_infer.data.read.sql import literal, matches
from ctr_infer.encoding.values import USUAL_MARKERS, numeric_markers

_NOT_FINITE = "(?i:nan|inf|infinity)"
_DIGITS_AND_MARKS = rf"[-+]?([0-9.,]*[0-9]\.?([eE][-+]?[0-9]+)?%?|{_NOT_FINITE})"


def _pattern(decimal: str) -> str:
    """A number with this decimal mark, and perhaps the other mark between its thousands."""
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+"
    digits = rf"({whole})({point}[0-9]*)?|{point}[0-9]+"
    return rf"[-+]?(({digits})([eE][-+]?[0-9]+)?%?|{_NOT_FINITE})"


def _bare(cell: str) -> str:
    """Without a currency sign or spaces between thousands, and with (5) or 5- as -5."""
    plain = rf"regexp_replace({cell}, '[\p{{Sc}}\p{{Zs}}''\x{{2019}}]', '', 'g')"
    plain = f"replace({plain}, '\N{MINUS SIGN}', '-')"
    plain = rf"regexp_replace({plain}, '^\((.+)\)$|^(.+)-$', '-\1\2')"
    return f"if({matches(cell, '-?[0-9.]+')}, {cell}, {plain})"


def looks_numeric(cell: str) -> str:
    return matches(_bare(cell), _DIGITS_AND_MARKS)


def parse_numbers(
    table: Relation, name: str, decimal: str | None, markers: Sequence[str] = ()
) -> str:
    """DOUBLE, and NULL for a marker."""
    readings = table.read_alike(lambda rows: _numbers(rows, name, decimal, markers))
    number = by_part(readings)
    for marker in numeric_markers(markers):
        number = f"nullif({number}, {marker!r})"
    return number


def _numbers(table: Relation, name: str, decimal: str | None, markers: Sequence[str]) -> str:
    """One decimal mark must fit the whole column."""
    cell = table[name]
    is_marker = f"{cell} IN ({', '.join(map(literal, (*markers, *USUAL_MARKERS)))})"
    if table.any(is_marker):
        cell = f"(CASE WHEN NOT {is_marker} THEN {cell} END)"
    if not table.any(f"NOT {matches(cell, '-?[0-9]+')}"):
        return f"{cell}::DOUBLE"
    text = _bare(cell)
    mark = _decimal_mark(table, name, text, decimal)
    decimal = mark or "."
    table.refuse(
        name,
        f"NOT {matches(text, _pattern(decimal))}",
        f"is not a number with the decimal mark {decimal!r}. Mend it, or train with it as "
        "--missing.",
    )
    if mark:
        table.decimal_marks.add(mark)
    group = "," if decimal == "." else "."
    digits = f"replace(replace(rtrim({text}, '%'), '{group}', ''), ',', '.')"
    return f"({digits}::DOUBLE / if(suffix({text}, '%'), 100, 1))"


def _decimal_mark(table: Relation, name: str, text: str, usual: str | None) -> str | None:
    """The mark that the values show, or else the `usual` one. None if they have no marks."""
    as_point, as_comma = matches(text, _pattern(".")), matches(text, _pattern(","))
    only_point, only_comma, points, commas, whole = table.one(f"""
        count(*) FILTER ({as_point} AND NOT {as_comma}),
        count(*) FILTER ({as_comma} AND NOT {as_point}),
        bool_or(contains({text}, '.')), bool_or(contains({text}, ',')),
        bool_or({matches(text, "-?[0-9]+")})""")
    if not (points or commas):
        return None
    if usual and bool(only_point) == bool(only_comma):
        return usual
    if only_point or only_comma:
        return "." if only_point >= only_comma else ","
    # Every mark now has three digits after it. A program that writes three decimals writes them
    # for every value, whereas thousands marks leave small numbers bare.
    semicolons = any(each.file.text and each.file.text.delimiter == ";" for each in table.sources)
    if commas or (points and (whole or semicolons)):
        table.refuse(
            name,
            f"regexp_matches({text}, '[.,]') AND {as_point}",
            "could have a decimal mark or a thousands mark. Write numbers without thousands "
            'marks, or train with decimal = "." or "," in a --schema file.',
        )
    return "."


def parse_weights(table: Relation, name: str, decimal: str | None) -> str:
    weight = parse_numbers(table, name, decimal)
    usable = f"coalesce({weight} BETWEEN 0 AND 1e30, false)"
    table.refuse(name, f"NOT {usable}", "is not a weight. Weights are numbers from 0 up.")
    return weight
