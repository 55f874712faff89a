"""A new log, read as an earlier run read its own."""

from dataclasses import replace

from ctr_infer.columns.lists import overwrite
from ctr_infer.data.arrays import chunks
from ctr_infer.data.detect.keys import USUAL_NAMES, stated, stated_labels, unused_columns
from ctr_infer.data.options import DataOptions
from ctr_infer.data.read.ids import refuse_respelt_ids
from ctr_infer.data.read.labels import read_labels
from ctr_infer.data.read.relation import Relation, fold
from ctr_infer.data.read.schema_file import KEYS, SchemaFile
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import FIRST_ID, Kind, Role, Schema

_WHY = "The run in --init-from was trained with it."
_ADVICE = "Leave that out, or train without --init-from."


def check_same_meaning(
    log: Relation, schema: Schema, options: DataOptions, declared: SchemaFile
) -> None:
    """The flags of the earlier run may be repeated, but not changed."""
    for key in KEYS:
        name, said = getattr(schema, key) or "", stated(key, options, declared)
        if said is not None and fold(said) != fold(name):
            raise InputError(f"The earlier run has --{key} {name!r}, not {said!r}. {_ADVICE}")
    for name in schema.keys:
        log.require(name, _WHY)
    specs, own = stated_labels(options, declared), [label.spec for label in schema.labels]
    if specs is not None and read_labels(log, specs) != read_labels(log, own):
        before, now = (" and ".join(map(repr, each or [""])) for each in (own, specs))
        raise InputError(f"The earlier run has --label {before}, not {now}. {_ADVICE}")
    if options.max_history not in (None, schema.max_history):
        raise InputError(f"The earlier run has --max-history {schema.max_history}. {_ADVICE}")
    _check_columns(schema, options, declared)

    lists = {fold(column.history) for column in schema.columns if column.history}
    known = lists | set(map(fold, schema.ignored))
    new = [name for name in unused_columns(log, schema, schema.columns) if fold(name) not in known]
    is_open = not schema.label and specs is None
    if is_open and (label := log.find(*USUAL_NAMES["label"])) in new:
        raise InputError(
            f"{log.path} has {label!r}, but the earlier run had no label. Count every row as a "
            "positive with --label '', or train without --init-from."
        )
    if new:
        log.notes.append(f"Ignored, as the earlier run did not have them: {', '.join(new)}.")


def _check_columns(schema: Schema, options: DataOptions, declared: SchemaFile) -> None:
    own = {fold(column.name): column for column in schema.columns}
    said: list[tuple[str, Role | None, Kind | None]] = []
    said += [(each.name, each.role, each.kind) for each in declared.columns]
    said += [(name, None, Kind.CATEGORY) for name in options.categories if fold(name) in own]
    said += [(name, Role.USER, None) for name in options.user_columns if fold(name) in own]
    for name, role, kind in said:
        column = own.get(fold(name))
        if not column or role not in (None, column.role) or kind not in (None, column.kind):
            raise InputError(f"The earlier run did not read {name!r} in this way. {_ADVICE}")
    for name in options.ignore:
        if fold(name) in own:
            raise InputError(f"The earlier run did not ignore {name!r}. {_ADVICE}")
    unknown = {fold(c.name) for c in schema.with_role(Role.HISTORY)} | {*map(fold, schema.ignored)}
    for name in options.known_before:
        if fold(name) in unknown:
            raise InputError(f"The earlier run has no --known-before {name!r}. {_ADVICE}")
    if new := set(map(str, options.missing)) - set(schema.missing):
        raise InputError(f"The earlier run has no --missing {min(new)!r}. {_ADVICE}")


def in_locale_of(schema: Schema, *tables: Relation | None) -> Schema:
    """Semicolons go with decimal commas. Against that, training's mark cannot settle 1.382."""
    files = [source.file for table in tables if table for source in table.sources]
    delimiters = {file.text.delimiter if file.text else "," for file in files}
    is_foreign = (";" if schema.decimal == "." else ",") in delimiters - {*schema.delimiters}
    return replace(schema, decimal=None) if is_foreign else schema


def with_earlier_items(grown: Encoding, earlier: Encoding) -> Encoding:
    """Adds the earlier catalogue. Items that it only listed may since have entered the table."""
    old, item = earlier.catalogue, earlier.schema.item
    grown = grown.with_many_items(old.rows.ids, [])
    columns = grown.catalogue.columns
    for chunk in chunks(len(old.rows.ids), 8):
        rows = grown.item_rows(old.rows.ids[chunk])
        for name in columns.keys() - {item}:
            columns[name] = overwrite(columns[name], rows, old.columns[name][FIRST_ID:][chunk])
    return grown


def describe_growth(grown: Encoding, earlier: Encoding) -> str:
    counts = (
        f"{name} {len(vocabulary) - len(earlier.vocabularies[name]):,}"
        for name, vocabulary in grown.vocabularies.items()
    )
    return f"Ids new since the earlier run: {', '.join(counts) or 'none'}."


def refuse_respelt_vocabularies(grown: Encoding, earlier: Encoding) -> None:
    for name, vocabulary in grown.vocabularies.items():
        known = earlier.vocabularies[name].ids
        new = vocabulary.ids[len(known) : len(known) + 1000]
        refuse_respelt_ids(name, new, known, most=max(2, len(new) / 2))
