"""Rows of a store, each with its history as a slice of one array of events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ctr_infer.data.store import PAD, Store
from ctr_infer.schema import HISTORY_LENGTH, Group, Input

MAX_CANDIDATES = 256

LOG_ORDER = "who, t, row"
USER_NUMBER = "dense_rank() OVER (ORDER BY who)"
LOG_FACTS = {"user": USER_NUMBER, "moment": "dense_rank() OVER (ORDER BY who, t)"}
LIST_FACTS = {"user": USER_NUMBER, "length": "length", "starts_run": "starts_run"}


@dataclass(frozen=True)
class Samples:
    """Sample `i` has the candidates `rows[i]` and the history `events[start[i]:stop[i]]`.

    A model is given only the newest `max_history` of those events.
    """

    store: Store
    rows: np.ndarray  # [S, N], into store
    past: Store
    events: np.ndarray  # into past, ending with PAD
    start: np.ndarray  # [S]
    stop: np.ndarray  # [S]

    @classmethod
    def from_log(cls, store: Store, rows: np.ndarray, is_event: np.ndarray) -> Self:
        """A history is the user's events strictly before the row. The store is in LOG_ORDER."""
        user, moment = store.facts["user"], store.facts["moment"]
        events = np.flatnonzero(is_event)
        start = np.searchsorted(user[events], user[rows])
        stop = np.searchsorted(moment[events], moment[rows])
        return cls(store, rows[:, None], store, np.append(events, PAD), start, stop)

    @classmethod
    def from_lists(cls, store: Store, rows: np.ndarray, past: Store) -> Self:
        """`past` holds the history of each run of rows, in the order of the rows."""
        length = store.facts["length"]
        stop = np.cumsum(length * store.facts["starts_run"])[rows]
        events = np.append(np.arange(len(past)), PAD)
        return cls(store, rows[:, None], past, events, stop - length[rows], stop)

    def __len__(self) -> int:
        return len(self.rows)

    def grouped(self, inputs: Sequence[Input]) -> Self:
        """Lets neighbours that differ only in their candidate share one pass over the history."""
        rows = self.rows[:, 0]
        shared = [self.start, self.stop, self.store.facts["user"][rows]]
        for each in inputs:
            if each.group in (Group.USER, Group.CONTEXT):
                values = self.store.gather(each.column.name, rows)
                shared.append(values.view(f"u{values.itemsize}"))  # so that NaN equals NaN
        differs = np.zeros(len(rows), bool)
        for values in shared:
            differs[1:] |= (values[1:] != values[:-1]).any(axis=tuple(range(1, values.ndim)))
        common = np.gcd.reduce(np.flatnonzero(differs), initial=len(rows))
        n = max(n for n in range(1, MAX_CANDIDATES + 1) if common % n == 0)
        return replace(self, rows=rows.reshape(-1, n), start=self.start[::n], stop=self.stop[::n])

    def inputs(
        self, wanted: Sequence[Input], chosen: np.ndarray, candidates: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Graph inputs for some samples. `candidates`, as catalogue rows, replace their own."""
        rows, stop = self.rows[chosen], self.stop[chosen]
        start = np.maximum(self.start[chosen], stop - self.store.encoding.schema.max_history)
        length = stop - start
        steps = np.arange(length.max(initial=1))
        events = self.events.take(np.where(steps < length[:, None], start[:, None] + steps, PAD))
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
