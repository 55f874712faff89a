"""Finds the history among columns that are not named as one, by the ids that they hold."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ctr_infer.data.detect.patterns import MANY, determined_by
from ctr_infer.data.detect.profiles import in_batches, sampled
from ctr_infer.data.read.lists import history_lists, member, split_lists, stem
from ctr_infer.data.read.names import fold
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.source_types import SourceType
from ctr_infer.data.read.sql import literal, matches, stacked
from ctr_infer.errors import InputError

HEAD_ROWS = 10_000
_SAMPLE_ROWS = 3000

_OF_THE_PAST = re.compile(
    "hist|seq|past|prev|recent|last|clicked|viewed|watched|bought|purchas|liked"
)
_LIST_SUFFIX = re.compile(r"(.+?)[\s_.-]*list", re.IGNORECASE)
_WORD = r"[^\x02|,;^ .'\"\[\]]+"
_ONE_VALUE = r"[^\x02|,;^ ]*|\d{1,3}([, .]\d{3})*([.,]\d+)?|\d+,\d+"


def find_history_lists(log: Relation, item: str, known: tuple[str, ...] = ()) -> dict[str, str]:
    """As `history_lists`, and failing that `click_history`, or `item_id_list` with its siblings.

    Of several such lists, the longest is the main history.
    """
    named = history_lists(log, item, known)
    if item in named:
        return _without_further(log, item, named, known)
    suffixed = {m[1]: name for name in log.columns if (m := _LIST_SUFFIX.fullmatch(name))}
    own = [name for subject, name in suffixed.items() if stem(subject) in (stem(item), "item")]
    taken = {name for subject, name in named.items() if subject in known or _has_ids(log, subject)}
    suspects = {*own, *_mention_items(log, item)} - taken
    found = [x for x in log.columns if x in suspects and lists_items(log, item, x, x in own)]
    likely = [name for name in found if name in own]
    likely = likely or [name for name in found if _OF_THE_PAST.search(fold(name))]
    if not found:
        return {}
    if not likely:
        raise InputError(
            f"{log.path} has lists of items in {' and '.join(map(repr, found))}. Call "
            f"the history 'hist_{item}' or, if there is none, list the columns in a --schema file."
        )
    main = max(likely, key=lambda name: log.one(f"sum(strlen({log[name]}))")[0] or 0)
    owners = {stem(name): name for name in (*log.columns, *known)}
    others = {owners.get(stem(subject), subject): name for subject, name in suffixed.items()}
    lists = {k: name for k, name in (others | named).items() if name != main}
    lists = _without_further(log, item, lists | {item: main}, known)
    split = split_lists(log, item, lists)
    return {
        name: lists[name]
        for name, members in split.items()
        if not log.any(f"coalesce(len({members}), 0) != coalesce(len({split[item]}), 0)")
    }


def _without_further(
    log: Relation, item: str, lists: dict[str, str], known: tuple[str, ...]
) -> dict[str, str]:
    """Keeps what describes the main history's events. `purchase_history` has events of its own."""
    alone = [x for x in lists if x != item and x not in known and not _has_ids(log, x)]
    split = split_lists(log, item, lists) if alone else {}

    def differs(name: str, events: str) -> float:
        """The share of rows in which it has another number of these events than the main one."""
        own, main = (
            f"coalesce(len(list_filter({split[x]}, lambda m: {events})), 0)" for x in (name, item)
        )
        return float(log.one(f"count_if({own} != {main}) / greatest(count(*), {MANY})")[0] or 0)

    def is_further(name: str) -> bool:
        if (uneven := differs(name, "true")) > 0.5:
            return True
        if not uneven:  # both may be padded to one length, as a list of ratings may be too
            members = replace(log, name=f"(SELECT unnest({split[name]}) AS m FROM {log.name})")
            is_varied = members.one("count(DISTINCT m)")[0] >= MANY
            uneven = is_varied * differs(name, "trim(m) NOT IN ('0', '-1', '0.0', '-1.0')")
        return uneven > 0.1 and lists_items(log, item, lists[name])

    return {x: lists[x] for x in lists if x not in alone or not is_further(x)}


def _mention_items(log: Relation, item: str) -> Iterator[str]:
    """The few columns worth a closer look: some cell has several words, and one is an item's."""

    def words(cell: str) -> str:
        return f"unnest(regexp_extract_all({cell}, {literal(_WORD)}))"

    sample, ids = sampled(log, _SAMPLE_ROWS), f"(SELECT {log[item]} AS id FROM {log.name})"
    for batch in in_batches([name for name in log.columns if name != item]):
        cells = stacked(sample.name, [log[name] for name in batch])
        several = f"FROM {cells} WHERE NOT {matches('v', _ONE_VALUE)}"
        if log.db.execute(f"{several} LIMIT 1").fetchall():
            found = log.db.execute(f"""
                SELECT DISTINCT k FROM (SELECT k, {words("v")} AS word {several})
                WHERE word IN (SELECT {words("id")} FROM (SELECT DISTINCT id FROM {ids}))""")
            yield from (batch[k] for (k,) in found.fetchall())


def _has_ids(log: Relation, name: str) -> bool:
    """`shop_history` is the past of `shop`, but `click_history` is not that of a 0/1 `click`."""
    return bool(log.one(f"count(DISTINCT {log.get(name)})")[0] > 2)


def lists_items(
    log: Relation,
    item: str,
    name: str,
    is_named_after_items: bool = False,
    *,
    has_slates: bool = True,
) -> bool:
    """Tags may be numbered as items are, but they are few, or the candidate's own."""
    head = replace(log, name=f"(FROM {log.name} WHERE {log[name]} IS NOT NULL LIMIT {HEAD_ROWS})")
    if name == item or not head.any(f"NOT {matches(log[name], _ONE_VALUE)}"):
        return False
    each = member(f"unnest(list_distinct({split_lists(head, item, {item: name})[item]}))")
    if log.source_type(name) == SourceType.FLOATS:
        each = rf"regexp_replace({each}, '\.0$', '')"
    query = f"""(
        SELECT id, count(*) FILTER (id = candidate) AS own, count(*) AS n,
            id IN (SELECT {log[item]} FROM {log.name}) AS is_item,
            id IN (SELECT {log[item]} FROM {head.name}) AS is_here
        FROM (SELECT {log[item]} AS candidate, {each} AS id FROM {head.name})
        WHERE id IS NOT NULL GROUP BY id)"""
    share, covered, own = replace(log, name=query).one(
        "coalesce(sum(n) FILTER (is_item) / sum(n), 0), count(*) FILTER (is_here), sum(own)"
    )
    rows, items = head.one(f"count(*), count(DISTINCT {log[item]})")
    is_slate = has_slates and (own or 0) > 0.95 * rows  # the candidates that were shown together
    enough = items * (0.1 if _OF_THE_PAST.search(fold(name)) else 0.5)
    is_of_items = is_named_after_items or (share > 0.5 and covered > enough)
    return is_of_items and not is_slate and not determined_by(log, log[item], [name])[name]
