"""The schema as users read it, edit it and pass it back: schema.toml, or config.toml's part."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ctr_infer.data.read.formats.toml import read_toml, toml_text
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Kind, Role, Schema

KEYS = ("user", "item", "time", "weight")

_SETTINGS = dict.fromkeys(KEYS, str) | {
    "label": list,
    "quantity": str,
    "decimal": str,
    "day_first": bool,
}
_CHOICES = {"window": int, "item_separator": str} | dict.fromkeys(
    ("repeats", "has_skips", "keeps_copies", "folds"), bool
)
_TABLES = {"columns": dict, "ignored": list}
_COLUMN_FIELDS = {"role": str, "kind": str, "missing": list, "separator": str, "history": str}
_PREAMBLE = """\
# Edit this file and pass it back with --schema. Only what is under [columns] reaches a model.
#   role: user, item, candidate (of one row), context (of a request) or history (known afterwards)
#   kind: category, number (with missing = ["-1"]), list (with separator = "|"), time, vector,
#         weighted (a list like a:0.5|b:2) or history (a user's further list of items)
# The list of ignored columns is a reminder, and has no effect.
"""


@dataclass(frozen=True)
class SchemaFile:
    """What a file declares. Keys that it leaves out are inferred, and so are `columns`."""

    keys: Mapping[str, str] = field(default_factory=dict)
    columns: tuple[Column, ...] = ()
    decimal: str | None = None
    day_first: bool | None = None
    labels: tuple[str, ...] | None = None  # as --label takes them
    quantity: str | None = None
    choices: Mapping[str, Any] = field(default_factory=dict)  # other fields of `Schema`
    vouches: bool = True  # for its columns, which are otherwise checked for leaks

    def settled_by(self, schema: Schema) -> Self:
        """A declaration that leaves nothing of the schema to be inferred."""
        return replace(
            self,
            keys={key: getattr(schema, key) or "" for key in KEYS},
            columns=schema.columns,
            labels=tuple(label.spec for label in schema.labels),
            quantity=schema.quantity or "",
            choices=_choices(schema),
            vouches=True,
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        whole = read_toml(path)
        fields = whole.get("schema", whole)
        try:
            if isinstance(fields.get("label"), str):
                fields["label"] = [fields["label"]]
            _check_types(fields, _SETTINGS | _CHOICES | _TABLES)
            _check_choice("decimal", fields.get("decimal", "."), (".", ","))
            if fields.get("window", 1) < 1:
                raise ValueError("window must be 1 or more")
            columns = tuple(_column(*each) for each in fields.get("columns", {}).items())
        except ValueError as error:
            raise InputError(f"{path}: {error}.") from None
        keys, choices = ({k: fields[k] for k in each if k in fields} for each in (KEYS, _CHOICES))
        labels = tuple(map(str, filter(None, fields["label"]))) if "label" in fields else None
        others = {key: fields.get(key) for key in ("decimal", "day_first", "quantity")}
        return cls(keys, columns, labels=labels, choices=choices, vouches=fields is whole, **others)


def _choices(schema: Schema) -> dict[str, Any]:
    return {key: value for key in _CHOICES if (value := getattr(schema, key)) is not None}


def _column(name: str, fields: Any) -> Column:
    try:
        if not isinstance(fields, dict):
            raise ValueError('expected { role = "...", kind = "..." }')
        _check_types(fields, _COLUMN_FIELDS)
        _check_choice("role", fields.get("role"), list(map(str, Role)))
        _check_choice("kind", fields.get("kind"), list(map(str, Kind)))
        if fields.get("separator") == "":
            raise ValueError("separator is empty")
    except ValueError as error:
        raise ValueError(f"column {name!r}: {error}") from None
    return Column.from_dict(
        {**fields, "name": name, "missing": map(str, fields.get("missing", ()))}
    )


def _check_types(fields: Mapping[str, Any], types: Mapping[str, type]) -> None:
    for key, value in fields.items():
        _check_choice("a key", key, types)
        if not isinstance(value, types[key]):
            raise ValueError(f"{key} must be a {types[key].__name__}, not {value!r}")


def _check_choice(what: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{what} is {value!r}, but must be one of {', '.join(map(repr, choices))}")


def schema_table(schema: Schema) -> dict[str, Any]:
    """All that `SchemaFile.read` needs in order to infer nothing."""
    specs = [label.spec for label in schema.labels]
    columns = {
        column.name: {
            "role": column.role,
            "kind": column.kind,
            "missing": column.missing or None,
            "separator": column.separator if column.kind.is_list else None,
            "history": column.history,
        }
        for column in schema.columns
    }
    return {
        **SchemaFile().settled_by(schema).keys,
        "label": specs if len(specs) > 1 else "".join(specs),
        "quantity": None if specs else schema.quantity or "",
        "decimal": schema.decimal,
        "day_first": schema.day_first,
        **_choices(schema),
        "ignored": schema.ignored or None,
        "columns": columns,
    }


def to_toml(schema: Schema) -> str:
    """Only how to read the columns, so that it suits other logs of the same shape."""
    table = {key: each for key, each in schema_table(schema).items() if key not in _CHOICES}
    return _PREAMBLE + toml_text(table, inline="columns")
