"""What `--label` and `--where` say, and which rows meet their tests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctr_infer.data.read.numbers import parse_numbers
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import literal
from ctr_infer.errors import InputError
from ctr_infer.schema import Label, Schema

_OPERATOR = re.compile("[<>]=?|==?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WHOLE = r"^(-?\d+)[.,]0+$"  # 1.0 is the class 1
_SHOWN = 12
_FORMS = {
    "--label": "Write COLUMN, 'COLUMN=click|buy' or 'COLUMN>=4', perhaps after NAME:.",
    "--where": "Write COLUMN, 'COLUMN=click|buy', 'COLUMN!=remove' or 'COLUMN>=4'.",
}


def read_labels(log: Relation, specs: Sequence[str]) -> tuple[Label, ...]:
    """The labels, with their columns in the files' spelling."""
    labels = tuple(_label(log, spec, "--label") for spec in specs)
    for label in labels:
        log.require(label.column, "Choose one with --label.")
    names = [label.name for label in labels]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two labels are called {twice!r}. Name each, as in --label 'NAME:...'.")
    return labels


def read_filter(log: Relation, spec: str) -> tuple[Label, bool]:
    """A test of `--where`, whose column the files may lack, and whether rows must fail it."""
    return _label(log, spec, "--where"), "!=" in spec


def _label(log: Relation, spec: str, flag: str) -> Label:
    readings = list(_readings(spec.replace("!=", "=", 1) if flag == "--where" else spec))
    name, column, test = next((each for each in readings if log.find(each[1])), readings[-1])
    column = log.find(column) or column
    if test:
        operator, operand = parts_of_test(test)
        values = [each.strip() for each in operand.split("|")]
        if not (all(values) if operator == "=" else _NUMBER.fullmatch(operand)):
            raise InputError(f"{flag} cannot take {spec!r}. {_FORMS[flag]}")
        test = operator + "|".join(values)
    return Label(name or column, column, test)


def _readings(spec: str) -> Iterator[tuple[str, str, str]]:
    """Each way to part a name, a column and a test: a column's own name may have `:` or `=`."""
    for end in reversed([*(each.start() for each in _OPERATOR.finditer(spec)), len(spec)]):
        yield "", spec[:end].strip(), spec[end:]
        name, colon, column = spec[:end].partition(":")
        if colon:
            yield name.strip(), column.strip(), spec[end:]


def parts_of_test(test: str) -> tuple[str, str]:
    operator = _OPERATOR.findall(test)[0]
    return operator.replace("==", "="), test.removeprefix(operator).strip()


def parse_label(table: Relation, label: Label, schema: Schema) -> str:
    """SQL that is true for the table's positives. An empty cell meets no test."""
    if not label.test:
        return _two_classes(table, label.column)
    operator, operand = parts_of_test(label.test)
    if operator == "=":
        values = ", ".join(_plain(literal(each)) for each in operand.split("|"))
        return f"coalesce({_plain(table[label.column])} IN ({values}), false)"
    number = parse_numbers(table, label.column, schema.decimal, schema.missing)
    is_met = f"{number} {operator} {float(operand)!r}::DOUBLE AND NOT isnan({number})"
    return f"coalesce({is_met}, false)"


def check_values(table: Relation, label: Label) -> None:
    """A value that is misspelt, in the flag or in the file, would quietly make negatives."""
    if not label.test.startswith("="):
        return
    cell = table[label.column]
    values = f"(SELECT {cell} AS v, count(*) AS n FROM {table.name} WHERE v IS NOT NULL GROUP BY v)"
    positives = {value: _plain(literal(value)) for value in label.test[1:].split("|")}
    wanted = ", ".join(positives.values())
    others, *counts = replace(table, name=values).one(
        f"min_by(v, (-n, v), {_SHOWN}) FILTER ({_plain('v')} NOT IN ({wanted})), "
        + ", ".join(f"count_if({_plain('v')} = {each})" for each in positives.values())
    )
    shown = f"{', '.join(map(repr, others)):.300}" if others else "only empty cells"
    if absent := [value for value, count in zip(positives, counts, strict=True) if not count]:
        raise InputError(
            f"No row of {table.path} has {absent[0]!r} in {label.column!r}. Its other rows have "
            f"{shown}."
        )
    table.notes.append(f"The negatives of {label.spec!r} have {shown}.")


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
