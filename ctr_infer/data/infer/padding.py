"""History lists that were padded to one length, as `[5, 9, 3, 0, 0]`, on either side."""

from collections.abc import Container, Mapping

from ctr_infer.data.infer.patterns import MANY
from ctr_infer.data.read.lists import refuse_uneven_lists, split_lists
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import literal
from ctr_infer.encoding import Encoding
from ctr_infer.encoding.values import JOINER

_USUAL = ("0", "-1", "pad", "<pad>", "[pad]")
_AROUND_A_MEMBER = " '\""


def find_padding(
    log: Relation, item: str, lists: Mapping[str, str], items: Container[str] = ()
) -> str | None:
    """An id that fills only the ends of lists of one length, and is no candidate or known item."""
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
    return None


def strip_padding(log: Relation, item: str, lists: Mapping[str, str], padding: str) -> None:
    """Rewrites every list without the places at its ends where the items' list has `padding`."""
    split = split_lists(log, item, lists)
    if not log.any(f"list_contains({_ids(split[item])}, {literal(padding)})"):
        return
    refuse_uneven_lists(log, item, lists, split)
    first, last = _span(_ids(split[item]), padding)
    cells = {
        log[lists[name]]: f"nullif(array_to_string({members}[a:b], {literal(JOINER)}), '')"
        for name, members in split.items()
    }
    log.update(cells, f"JOIN (SELECT row, {first} AS a, {last} AS b FROM {log.name}) USING (row)")
    log.notes.append(f"{padding!r} pads the lists in {lists[item]!r}, and is not an event.")


def strip_any_padding(log: Relation, encoding: Encoding, lists: dict[str, str]) -> None:
    """Training's padding, or else this file's own."""
    item = encoding.schema.item
    (known,) = (column.missing for column in encoding.schema.columns if column.name == item)
    for padding in known or [find_padding(log, item, lists, encoding.catalogue.rows.ids)]:
        if padding:
            strip_padding(log, item, lists, padding)


def _ids(members: str) -> str:
    """Without spaces, quotes, or the `.0` of an array of floats."""
    bare = f"trim(m, {literal(_AROUND_A_MEMBER)})"
    return f"list_transform({members}, lambda m: if(suffix({bare}, '.0'), {bare}[:-3], {bare}))"


def _span(ids: str, padding: str) -> tuple[str, str]:
    """The first and last places that are not padding, or NULL if all are."""
    real = f"list_transform({ids}, lambda id: id != {literal(padding)})"
    return f"list_position({real}, true)", f"(-list_position(list_reverse({real}), true))"
