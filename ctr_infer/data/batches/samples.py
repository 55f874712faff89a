"""Rows of a store, each with its history as a slice of one array of events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.data.arrays import chunks, places, search, span
from ctr_infer.data.prepare.store import PAD, Store
from ctr_infer.schema import HISTORY_LENGTH, Group, Input


@dataclass(frozen=True)
class Samples:
    """Sample `i` is the row `rows[i]` and the history `events[start[i]:stop[i]]`.

    A model is given only the newest `max_history` of those events. The arrays are kept in the
    store's file, under a `name`.
    """

    store: Store
    rows: np.ndarray  # [S], into store
    past: Store
    events: np.ndarray | None  # into past, ending with PAD; None if they are all its rows
    start: np.ndarray  # [S]
    stop: np.ndarray  # [S]
    has_skips: bool = False  # whether the events are all impressions, or else only the positives

    @classmethod
    def of(
        cls,
        store: Store,
        lists: Store | None,
        name: str,
        chosen: Iterable[np.ndarray],
        last_part: int,
        *,
        has_skips: bool = False,
    ) -> Self:
        """The `chosen` rows with their histories. This is the one rule of what a row may know.

        A row that brings `lists` has those. In a log, which is in LOG_ORDER, it has its user's
        events from strictly before its moment, less the schema's `delay`. Those are the positives
        of the parts up to `last_part`, and with `has_skips` their negatives too.
        """
        keep, facts = store.arrays.keep, store.facts
        rows = keep(f"{name}/rows", chosen)
        if lists is not None:
            return cls._of_lists(store, name, rows, lists)
        if "moment" not in facts or not store.encoding.schema.has_history:
            zeros = np.broadcast_to(np.int64(0), len(rows))
            return cls(store, rows, store, np.array([PAD]), zeros, zeros)

        def is_event(chunk: slice) -> np.ndarray:
            return (facts["part"][chunk] <= last_part) & (has_skips | facts["label"][chunk])

        kind = f"{'impressions' if has_skips else 'positives'} to part {last_part:d}"
        events = keep(kind, chain(places(len(store), is_event), [np.array([PAD])]))

        def firsts(counter: str) -> Iterator[np.ndarray]:
            return (search(facts[counter], facts[counter][rows[c]]) for c in chunks(len(rows)))

        def known_until() -> Iterator[np.ndarray]:
            if not (delay := store.encoding.schema.delay):
                return firsts("moment")
            return (_first_within(facts["t"], facts["user"], delay, x) for x in firsts("moment"))

        start = keep(f"{name}/start in {kind}", (search(events[:PAD], x) for x in firsts("user")))
        stop = keep(f"{name}/stop in {kind}", (search(events[:PAD], x) for x in known_until()))
        return cls(store, rows, store, events, start, stop, has_skips)

    @classmethod
    def _of_lists(cls, store: Store, name: str, rows: np.ndarray, past: Store) -> Self:
        """`past` holds the history of each run of rows, in the order of the rows."""
        length, keep = store.facts["length"], store.arrays.keep

        def running_total() -> Iterator[np.ndarray]:
            totals = np.zeros(1, np.int64)
            for chunk in chunks(len(store)):
                yield (
                    totals := totals[-1]
                    + (length[chunk] * store.facts["starts_run"][chunk]).cumsum()
                )

        ends = keep("list ends", running_total())
        stop = keep(f"{name}/stop", (ends[rows[c]] for c in chunks(len(rows))))
        start = keep(f"{name}/start", (stop[c] - length[rows[c]] for c in chunks(len(rows))))
        return cls(store, rows, past, None, start, stop)

    def __len__(self) -> int:
        return len(self.rows)

    def event_rows(self, width: int = 1) -> Iterator[np.ndarray]:
        """The rows of `past` that are events, in chunks."""
        count = len(self.past) if self.events is None else len(self.events[:PAD])
        return (self.past_rows(span(chunk)) for chunk in chunks(count, width))

    def only(self, chosen: np.ndarray) -> Self:
        rows, start, stop = self.rows[chosen], self.start[chosen], self.stop[chosen]
        return replace(self, rows=rows, start=start, stop=stop)

    def times(self, chosen: slice) -> np.ndarray:
        """In a data set with a clock."""
        return self.store.gather(str(self.store.encoding.schema.time), self.rows[chosen])

    def period(self) -> tuple[int, int]:
        """The oldest and the newest time."""
        times = map(self.times, chunks(len(self)))
        oldest, newest = zip(*((each.min(), each.max()) for each in times), strict=True)
        return int(min(oldest)), int(max(newest))

    def past_items(self, sample: int) -> np.ndarray:
        """Catalogue rows: all the positives of a history, however little a model reads."""
        events = np.arange(self.start[sample], self.stop[sample])
        rows = self.past_rows(events)
        if self.has_skips:
            rate = self.store.encoding.schema.rates[0]
            rows = rows[~rate.is_skip(self.past.gather(str(rate.column), rows))]
        return self.past.item_rows[rows]

    def past_rows(self, events: np.ndarray) -> np.ndarray:
        return events if self.events is None else self.events.take(events)

    def inputs(
        self,
        wanted: Sequence[Input],
        chosen: np.ndarray,
        candidates: np.ndarray | None = None,
        longest: int | None = None,
    ) -> dict[str, np.ndarray]:
        """Graph inputs for the requests of samples `[U, N]`.

        `candidates`, as catalogue rows, take the place of the samples' own. A history has
        its `longest` events at most, and by default the schema's `max_history`.
        """
        rows, start, stop = self.rows[chosen], self.start[chosen[:, 0]], self.stop[chosen[:, 0]]
        longest = longest or self.store.encoding.schema.max_history
        start = np.maximum(start, stop - longest)
        length = stop - start
        steps = np.arange(length.max(initial=1))
        events = self.past_rows(np.where(steps < length[:, None], start[:, None] + steps, PAD))
        inputs = {HISTORY_LENGTH: length}
        slow = dict(self.store.encoding.schema.slow_outcomes) if self.past is self.store else {}
        for each in wanted:
            name = each.column.name
            if each.group == Group.HISTORY:
                inputs[each.name] = self.past.gather(name, events)
            elif each.group != Group.CANDIDATE:
                inputs[each.name] = self.store.gather(name, rows[:, 0])
            elif candidates is None:
                inputs[each.name] = self.store.gather(name, rows)
            else:
                inputs[each.name] = self.store.encoding.catalogue.columns[name][candidates]
            if each.group == Group.HISTORY and name in slow:
                times = self.store.facts["t"]
                is_recent = times[events] >= times[rows[:, :1]] - slow[name]
                codec_of(each.column).blank(inputs[each.name], is_recent)
        return inputs


def _first_within(times: np.ndarray, users: np.ndarray, delay: int, own: np.ndarray) -> np.ndarray:
    """The first row of the same user that is at most `delay` older than each row of `own`."""
    oldest, low, high = times[own] - delay, own.copy(), own.copy()
    open_ = np.flatnonzero((own > 0) & (users[own - 1] == users[own]) & (times[own - 1] >= oldest))
    low[open_] = users.searchsorted(users[own[open_]])
    while len(open_):
        middle = (low[open_] + high[open_]) // 2
        is_within = times[middle] >= oldest[open_]
        high[open_[is_within]] = middle[is_within]
        low[open_[~is_within]] = middle[~is_within] + 1
        open_ = open_[low[open_] < high[open_]]
    return high
