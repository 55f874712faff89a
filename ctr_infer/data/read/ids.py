"""Ids that a program has written in another way than their source did."""

from collections.abc import Iterable

from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import matches
from ctr_infer.errors import InputError


def settle_ids(table: Relation, name: str) -> None:
    """For a column that is known to hold ids: 44.000 is then 44, and never 44,000."""
    cell = table[name]
    if not table.any(f"contains({cell}, '.') OR contains({cell}, ',')"):
        return
    table.refuse(
        name,
        matches(cell, r"\d[.,]\d+[eE]\+\d+"),
        "is an id that has been rounded as a number. Export the column as text.",
    )
    if not (table.known and table.known.has_printed_ids):
        table.strip_zero_fractions([cell], table.rows_by_file(), "0+")


def refuse_respelt_ids(name: str, new: Iterable[str], known: Iterable[str], most: float) -> None:
    """A spreadsheet drops leading zeros, and every such id would start from nothing.

    The `most` that may be alike by chance are let pass.
    """
    bare = {_bare(each): each for each in new}
    alike = {bare[key]: each for each in (known if bare else ()) if (key := _bare(each)) in bare}
    if len(alike) > most:
        raise InputError(
            f"New values of {name!r} are known ones respelt, such as {min(alike)!r} for "
            f"{alike[min(alike)]!r}. Write them as they were in training, leading zeros included."
        )


def _bare(text: str) -> str:
    return text.lstrip("0").casefold()
