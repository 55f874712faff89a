"""Rows of a store, each with its history as a slice of one array of events."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from ctr_infer.data.arrays import chunks, places, search
from ctr_infer.data.prepare.store import PAD, Store
from ctr_infer.schema import HISTORY_LENGTH, Group, Input

MOST_GROUPED = 256  # candidates that share one pass over a history


@dataclass(frozen=True)
class Samples:
    """Sample `i` has the candidates `rows[i]` and the history `events[start[i]:stop[i]]`.

    A model is given only the newest `max_history` of those events. The arrays are kept in the
    store's file, under a `name`.
    """

    store: Store
    rows: np.ndarray  # [S, N], into store
    past: Store
    events: np.ndarray | None  # into past, ending with PAD; None if they are all its rows
    start: np.ndarray  # [S]
    stop: np.ndarray  # [S]

    @staticmethod
    def find_events(store: Store, name: str, is_event: Callable[[slice], np.ndarray]) -> np.ndarray:
        """The `events` of a log, given a test for a slice of its rows."""
        return store.arrays.keep(
            f"{name}/events", chain(places(len(store), is_event), [np.array([PAD])])
        )

    @classmethod
    def from_log(cls, store: Store, name: str, rows: np.ndarray, events: np.ndarray) -> Self:
        """A history is the user's events strictly before the row. The store is in LOG_ORDER."""

        def events_before(counter: np.ndarray) -> Iterator[np.ndarray]:
            for chunk in chunks(len(rows)):
                yield search(events[:PAD], search(counter, counter[rows[chunk]]))

        start = store.arrays.keep(f"{name}/start", events_before(store.facts["user"]))
        stop = store.arrays.keep(f"{name}/stop", events_before(store.facts["moment"]))
        return cls(store, rows[:, None], store, events, start, stop)

    @classmethod
    def from_lists(cls, store: Store, name: str, rows: np.ndarray, past: Store) -> Self:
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
        return cls(store, rows[:, None], past, None, start, stop)

    @classmethod
    def without_history(cls, store: Store, rows: np.ndarray) -> Self:
        zeros = np.broadcast_to(np.int64(0), len(rows))
        return cls(store, rows[:, None], store, None, zeros, zeros)

    def __len__(self) -> int:
        return len(self.rows)

    def past_rows(self, events: np.ndarray) -> np.ndarray:
        return events if self.events is None else self.events.take(events)

    def grouped(self, inputs: Sequence[Input]) -> Self:
        """Lets neighbours that differ only in their candidate share one pass over the history."""
        names = [each.column.name for each in inputs if each.group in (Group.USER, Group.CONTEXT)]
        common = len(self)
        for chunk in chunks(len(self) - 1, 8):
            pairs = slice(chunk.start, chunk.stop + 1)
            rows = self.rows[pairs, 0]
            shared = [self.start[pairs], self.stop[pairs], self.store.facts["user"][rows]]
            differs = np.zeros(len(rows) - 1, bool)
            for values in chain(shared, (self.store.gather(name, rows) for name in names)):
                bits = values.view(f"u{values.itemsize}")  # so that NaN equals NaN
                differs |= (bits[1:] != bits[:-1]).any(axis=tuple(range(1, bits.ndim)))
            common = np.gcd.reduce(chunk.start + 1 + np.flatnonzero(differs), initial=common)
            if common == 1:
                break
        n = max(n for n in range(1, MOST_GROUPED + 1) if common % n == 0)
        return replace(
            self, rows=self.rows.reshape(-1, n), start=self.start[::n], stop=self.stop[::n]
        )

    def inputs(
        self, wanted: Sequence[Input], chosen: np.ndarray, candidates: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Graph inputs for some samples. `candidates`, as catalogue rows, replace their own."""
        rows, stop = self.rows[chosen], self.stop[chosen]
        start = np.maximum(self.start[chosen], stop - self.store.encoding.schema.max_history)
        length = stop - start
        steps = np.arange(length.max(initial=1))
        events = self.past_rows(np.where(steps < length[:, None], start[:, None] + steps, PAD))
        inputs = {HISTORY_LENGTH: length}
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
        return inputs
