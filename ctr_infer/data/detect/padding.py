"""What history lists hold besides the past: padding, as in `[5, 9, 0, 0]`, or their own row."""

from collections.abc import Container, Mapping
from dataclasses import replace

from ctr_infer.columns.lists import JOINER
from ctr_infer.data.detect.patterns import EXCEPTIONS, MANY
from ctr_infer.data.read.lists import refuse_uneven_lists, split_lists
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import literal
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError

_USUAL = ("0", "-1", "pad", "<pad>", "[pad]")
_AROUND_A_MEMBER = " '\""


def find_padding(
    log: Relation, item: str, lists: Mapping[str, str], items: Container[str] = ()
) -> str | None:
    """An id that fills only the ends of lists of one length, and is no candidate or known item.

    Or else a usual one that is an item too, as 0 is, if it fills those ends far beyond its share.
    """
    members = split_lists(log, item, lists)[item]
    lengths = (
        f"SELECT 1 FROM {log.name} GROUP BY part HAVING min(len({members})) < max(len({members}))"
    )
    if log.db.execute(lengths).fetchall():
        return None
    ids = f"(SELECT DISTINCT {_ids(members)} AS ids FROM {log.name})"
    ends = log.db.execute(f"""
        SELECT id, count(*) FILTER (id = neighbour) AS runs FROM (
            SELECT unnest([ids[1], ids[-1]]) AS id, unnest([ids[2], ids[-2]]) AS neighbour
            FROM {ids})
        WHERE id NOT IN (SELECT {log[item]} FROM {log.name} WHERE {log[item]} IS NOT NULL)
        GROUP BY id QUALIFY lower(id) IN {_USUAL} OR runs = max(runs) OVER () AND runs >= {MANY}
        ORDER BY runs DESC, id""").fetchall()
    for padding in (each for each, _ in ends if each not in items):
        first, last = _span("ids", padding)
        inside = f"SELECT 1 FROM {ids} WHERE list_contains(ids[{first}:{last}], {literal(padding)})"
        if not log.db.execute(f"{inside} LIMIT 1").fetchall():
            return str(padding)
    is_read_as_it_was = log.known and log.known.has_printed_ids
    return None if is_read_as_it_was else _item_as_padding(log, item, members, items)


def _item_as_padding(log: Relation, item: str, members: str, items: Container[str]) -> str | None:
    """Padding comes in a run at one end. A favourite item is as common at the other."""
    lists = replace(log, name=f"(SELECT {_ids(members)} AS ids FROM {log.name})")
    first, last = "ids[1]", "ids[-1]"
    for end, other in (last, first), (first, last):
        query = f"""
            SELECT id, count(*) FILTER (own = id AND other != id) AS filled,
                count(*) FILTER (other = id AND own != id) AS opposite
            FROM (SELECT {end} AS own, {other} AS other FROM {lists.name}),
                (SELECT unnest({list(_USUAL[:2])}) AS id)
            GROUP BY id HAVING filled >= {MANY} AND filled > 5 * opposite + 0.02 * count(*)"""
        for padding, *_ in log.db.execute(query).fetchall():
            if padding in items or log.any(f"{log[item]} = {literal(padding)}"):
                return str(padding)
    return None


def strip_padding(log: Relation, item: str, lists: Mapping[str, str], padding: str) -> None:
    """Rewrites every list without the places where the items' list has `padding`."""
    split = split_lists(log, item, lists)
    if not log.any(f"list_contains({_ids(split[item])}, {literal(padding)})"):
        return
    refuse_uneven_lists(log, item, lists, split)
    real = f"list_transform({_ids(split[item])}, lambda id: id != {literal(padding)})"
    cells = {
        log[
            lists[name]
        ]: f"nullif(array_to_string(list_where({members}, is_event), {literal(JOINER)}), '')"
        for name, members in split.items()
    }
    log.update(cells, f"JOIN (SELECT row, {real} AS is_event FROM {log.name}) USING (row)")
    log.notes.append(f"{padding!r} pads the lists in {lists[item]!r}, and is not an event.")


def strip_any_padding(log: Relation, encoding: Encoding, lists: dict[str, str]) -> None:
    """Training's padding, or else this file's own."""
    item = encoding.schema.item
    known = encoding.schema.markers(item)
    for padding in known or [find_padding(log, item, lists, encoding.catalogue.rows.ids)]:
        if padding:
            strip_padding(log, item, lists, padding)


def refuse_own_item(log: Relation, item: str, lists: Mapping[str, str], is_positive: str) -> None:
    """A history that was cut after its row's event, and not before it, holds the answer."""
    members = split_lists(log, item, lists)[item]
    rows = f"""(
        SELECT {_ids("[events[1], events[-1]]")} AS ends, candidate, y FROM (
            SELECT {members} AS events, {log[item]} AS candidate, {is_positive} AS y
            FROM {log.name}) WHERE len(events) > 0)"""
    first, last = (f"avg(coalesce(ends[{i}] = candidate, false)::INT)" for i in (1, 2))
    count, ends, begins, negatives_begin = replace(log, name=rows).one(
        f"count(*) FILTER (y), {last} FILTER (y), {first} FILTER (y), {first} FILTER (NOT y)"
    )
    begins = begins if (negatives_begin or 0) < 0.5 else 0  # as in a list that runs newest first
    if 2 * count >= MANY and max(begins, ends) >= 1 - EXCEPTIONS:
        raise InputError(
            f"In {log.path}, {lists[item]!r} {'ends' if ends >= begins else 'begins'} with its own "
            f"row's {item!r} on the positives, which gives the label away. Write only the events "
            "before each row."
        )


def _ids(members: str) -> str:
    """Without spaces, quotes, or the `.0` of an array of floats."""
    bare = f"trim(m, {literal(_AROUND_A_MEMBER)})"
    return f"list_transform({members}, lambda m: if(suffix({bare}, '.0'), {bare}[:-3], {bare}))"


def _span(ids: str, padding: str) -> tuple[str, str]:
    """The first and last places that are not padding, or NULL if all are."""
    real = f"list_transform({ids}, lambda id: id != {literal(padding)})"
    return f"list_position({real}, true)", f"(-list_position(list_reverse({real}), true))"
