"""What `--label` says, and which rows are its positives."""

import re
from collections.abc import Iterator, Sequence

from ctr_infer.data.read.numbers import parse_numbers
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import literal
from ctr_infer.errors import InputError
from ctr_infer.schema import Label, Schema

_OPERATOR = re.compile("[<>]=?|==?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WHOLE = r"^(-?\d+)[.,]0+$"  # 1.0 is the class 1
_FORMS = "Write COLUMN, 'COLUMN=click|buy' or 'COLUMN>=4', perhaps after NAME:."


def read_labels(log: Relation, specs: Sequence[str]) -> tuple[Label, ...]:
    """The labels, with their columns in the files' spelling."""
    labels = tuple(_label(log, spec) for spec in specs)
    names = [label.name for label in labels]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two labels are called {twice!r}. Name each, as in --label 'NAME:...'.")
    return labels


def _label(log: Relation, spec: str) -> Label:
    readings = list(_readings(spec))
    name, column, test = next((each for each in readings if log.find(each[1])), readings[-1])
    column = log.require(column, "Choose one with --label.")
    if test:
        operator, operand = _parts(test)
        values = [each.strip() for each in operand.split("|")]
        if not (all(values) if operator == "=" else _NUMBER.fullmatch(operand)):
            raise InputError(f"--label cannot take {spec!r}. {_FORMS}")
        test = operator + "|".join(values)
    return Label(name or column, column, test)


def _readings(spec: str) -> Iterator[tuple[str, str, str]]:
    """Each way to part a name, a column and a test: a column's own name may have `:` or `=`."""
    for end in reversed([*(each.start() for each in _OPERATOR.finditer(spec)), len(spec)]):
        yield "", spec[:end].strip(), spec[end:]
        name, colon, column = spec[:end].partition(":")
        if colon:
            yield name.strip(), column.strip(), spec[end:]


def _parts(test: str) -> tuple[str, str]:
    operator = _OPERATOR.findall(test)[0]
    return operator.replace("==", "="), test.removeprefix(operator).strip()


def parse_label(table: Relation, label: Label, schema: Schema) -> str:
    """SQL that is true for the table's positives. An empty cell meets no test."""
    if not label.test:
        return _two_classes(table, label.column)
    operator, operand = _parts(label.test)
    if operator == "=":
        values = ", ".join(_plain(literal(each)) for each in operand.split("|"))
        return f"coalesce({_plain(table[label.column])} IN ({values}), false)"
    number = parse_numbers(table, label.column, schema.decimal, schema.missing)
    is_met = f"{number} {operator} {float(operand)!r}::DOUBLE AND NOT isnan({number})"
    return f"coalesce({is_met}, false)"


def refuse_absent_values(table: Relation, label: Label) -> None:
    """A misspelt value among several would quietly turn its rows into negatives."""
    if not label.test.startswith("="):
        return
    cell = table[label.column]
    for value in label.test[1:].split("|"):
        if not table.any(f"{_plain(cell)} = {_plain(literal(value))}"):
            raise InputError(
                f"No row of {table.path} has {value!r} in {label.column!r}. "
                f"It has {', '.join(map(repr, commonest(table, label.column))):.300}."
            )


def commonest(table: Relation, name: str, count: int = 10) -> list[str]:
    query = f"""
        SELECT {table[name]} AS v FROM {table.name} WHERE v IS NOT NULL
        GROUP BY v ORDER BY count(*) DESC, v LIMIT {count:d}"""
    return [value for (value,) in table.db.execute(query).fetchall()]


def _plain(cell: str) -> str:
    return rf"regexp_replace(lower(nfc_normalize({cell})), '{_WHOLE}', '\1')"


def _two_classes(table: Relation, name: str) -> str:
    cell = table[name]
    if not table.any(f"NOT coalesce({cell} IN ('0', '1'), false)"):
        return f"({cell} = '1')"
    cell = _plain(cell)
    advice = (
        "Labels are 0/1, -1/1 or true/false, unless --label says which values are positives, as "
        f"in {name + '=yes'!r} or {name + '>=4'!r}."
    )
    usable = f"coalesce({cell} IN ('0', '1', '-1', 'true', 'false'), false)"
    table.refuse(name, f"NOT {usable}", f"is not a label. {advice}")
    if table.any(f"{cell} = '0'"):
        table.refuse(name, f"{cell} = '-1'", f"is a third class beside 0. {advice}")
    return f"({cell} IN ('1', 'true'))"
