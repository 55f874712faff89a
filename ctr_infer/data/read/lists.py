"""Sample files hold each row's history as list columns. This turns them into a table of events."""

import re
from collections.abc import Mapping

from ctr_infer.columns.lists import JOINER, QUOTED
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import literal
from ctr_infer.errors import InputError
from ctr_infer.schema import Column, Schema

_AFFIX = "history|hist|sequence|seq"
_LIST_NAME = re.compile(rf"(?:{_AFFIX})(?:[\s_.-]+(.+))?|(.+?)[\s_.-]+(?:{_AFFIX})", re.IGNORECASE)
_SEPARATORS = (JOINER, "|", ",", ";", "^", " ")


def stem(name: str) -> str:
    """What `item_id`, `item_ids` and `items` have in common."""
    return fold(name).removesuffix("s").removesuffix("id").removesuffix("ie").removesuffix("y")


def member(sql: str) -> str:
    """A member of a list, without the spaces and quotes that `['a', 'b']` puts around it."""
    return rf"nullif(regexp_replace(trim({sql}), {literal(QUOTED)}, '\1\2'), '')"


def history_lists(table: Relation, item: str, known: tuple[str, ...] = ()) -> dict[str, str]:
    """Columns named like `hist_item_id` or `items_seq`, by the column whose past they hold."""
    owners = {stem(name): name for name in (*table.columns, *known)} | {"item": item}
    lists = {}
    for name in table.columns:
        match = _LIST_NAME.fullmatch(name)
        if match and fold(name) not in ("seq", "sequence"):
            subject = match[1] or match[2] or item
            lists[owners.get(stem(subject), subject)] = name
    return lists


def split_lists(table: Relation, item: str, lists: Mapping[str, str]) -> dict[str, str]:
    """SQL for the members of each list column, `lists` being as `history_lists` returns it."""
    ids, cells = table[item], table[lists[item]]
    used = (
        each
        for each in _SEPARATORS
        if table.any(f"contains({cells}, {literal(each)})")
        and not table.any(f"contains({ids}, {literal(each)})")
    )
    separator = next(used, JOINER)
    return {name: split_cell(table[column], separator) for name, column in lists.items()}


def split_cell(cell: str, separator: str) -> str:
    """SQL for the members of a list, which may be in brackets."""
    text = rf"nullif(trim(regexp_replace({cell}, '(?s)^\[(.*)\]$', '\1')), '')"
    if separator == " ":
        text = rf"regexp_replace({text}, '\s+', ' ', 'g')"
    return f"string_split({text}, {literal(separator)})"


def refuse_uneven_lists(
    log: Relation, item: str, lists: Mapping[str, str], split: Mapping[str, str]
) -> None:
    problem = f"is not as long as that row's list in {lists[item]!r}."
    for name, members in split.items():
        log.refuse(lists[name], f"len({members}) != coalesce(len({split[item]}), 0)", problem)


def refuse_foreign_ids(rows: Relation, past: Relation, column: Column) -> None:
    """A history's ids and the candidates' share one vocabulary, so some must be the same."""
    candidates, events = (
        f"SELECT DISTINCT {table[column.name]} AS id FROM {table.name} WHERE id IS NOT NULL"
        for table in (rows, past)
    )
    shared, fewest, candidate, event = rows.db.execute(f"""
        SELECT count(a.id || b.id), least(count(a.id), count(b.id)), max(a.id), max(b.id)
        FROM ({candidates}) a FULL JOIN ({events}) b ON a.id = b.id""").fetchall()[0]
    if fewest >= 10 and shared < 0.01 * fewest:
        raise InputError(
            f"In {rows.path}, {column.history!r} has ids such as {event!r:.40}, but "
            f"{column.name!r} has others, such as {candidate!r:.40}. Write them alike or, if they "
            "do differ, list the columns in a --schema file."
        )


def declared_lists(schema: Schema) -> dict[str, str]:
    return {column.name: column.history for column in schema.columns if column.history}


def unnest_lists(
    log: Relation, rows: Relation, item: str, lists: Mapping[str, str], max_history: int
) -> Relation:
    """The newest events of each history in `rows`, as text, numbered by `step` within a `row`.

    Sets `length` in `rows`. A run of rows that share a history stores it once.
    """
    split = split_lists(log, item, lists)
    length = f"coalesce(len({split[item]}), 0)"
    refuse_uneven_lists(log, item, lists, split)
    lengths = f"(SELECT row, least({length}, {max_history}) AS n FROM {log.name})"
    rows.update({"length": "n"}, f"JOIN {lengths} USING (row)")

    columns = {name: f"c{i}" for i, name in enumerate(split)}
    newest = [f"{member(f'unnest({split[n]}[-length:])')} AS {c}" for n, c in columns.items()]
    past = log.derive(
        "past_text",
        f"""SELECT row, runs.part, unnest(range(length)) AS step, {", ".join(newest)}
            FROM {log.name} JOIN (
                SELECT row, part, length FROM {rows.name} WHERE starts_run AND length > 0
            ) runs USING (row)""",
        columns,
    )
    past.strip_zero_fractions(list(columns.values()), zeros="0+")
    return past
