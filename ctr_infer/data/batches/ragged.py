"""Neighbouring samples that differ only in their candidate share one pass over the history.

requests   |a a a a a|b|c c c|       of any size
width 3     a a a                    a long one is cut, and a short one repeats
            a a a'                   its last candidate under a mask
            b b'b'
            c c c
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.samples import Samples
from ctr_infer.schema import Group, Input

WIDEST = 256
HISTORY_COST = 2  # reading a history takes about as long as scoring so many candidates


@dataclass(frozen=True)
class Requests:
    """Request `i` has the samples from `offsets[i]` to `offsets[i + 1]`: `width` at most."""

    samples: Samples
    width: int = 1
    offsets: np.ndarray | None = None  # a width of 1 needs none

    @classmethod
    def of(cls, samples: Samples, name: str, inputs: Sequence[Input]) -> Self:
        """With the width that leaves the least work. The arrays are kept under `name`."""
        keep = samples.store.arrays.keep
        edges = keep(f"{name}/edges", _edges(samples, inputs))
        pairs = [(edges[:-1][c], edges[1:][c]) for c in chunks(len(edges) - 1)]
        widths, work = np.arange(WIDEST, 0, -1), np.zeros(WIDEST)
        history_cost = HISTORY_COST * any(each.group == Group.HISTORY for each in inputs)
        for starts, stops in pairs:
            sizes, counts = np.unique(stops - starts, return_counts=True)
            work += -(-sizes // widths[:, None]) @ counts * (widths + history_cost)
        if len(samples) < 2 or (width := int(widths[work.argmin()])) == 1:
            return cls(samples)

        def cut(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
            pieces = -(-(stops - starts) // width)
            numbers = np.arange(pieces.sum()) - np.repeat(pieces.cumsum() - pieces, pieces)
            return np.repeat(starts, pieces) + numbers * width

        offsets = chain((cut(*each) for each in pairs), [edges[-1:]])
        return cls(samples, width, keep(f"{name}/offsets", offsets))

    def __len__(self) -> int:
        return len(self.samples) if self.offsets is None else len(self.offsets) - 1

    def members(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The samples `[U, width]` of some requests, and a mask that is false for a repeat."""
        if self.offsets is None:
            return chosen[:, None], np.ones((len(chosen), 1), bool)
        places = self.offsets[chosen, None] + np.arange(self.width)
        stop = self.offsets[chosen + 1, None]
        return np.minimum(places, stop - 1), places < stop


def _edges(samples: Samples, inputs: Sequence[Input]) -> Iterator[np.ndarray]:
    """Where each request starts, and where one more would."""
    store = samples.store
    names = [each.column.name for each in inputs if each.group in (Group.USER, Group.CONTEXT)]
    keys = [store.facts[key] for key in ("user", "moment") if key in store.facts]
    yield np.zeros(1)
    for chunk in chunks(len(samples) - 1, 8):
        pairs = slice(chunk.start, chunk.stop + 1)
        rows = samples.rows[pairs]
        shared = [samples.start[pairs], samples.stop[pairs], *(key[rows] for key in keys)]
        differs = np.zeros(len(rows) - 1, bool)
        for values in chain(shared, (store.gather(name, rows) for name in names)):
            bits = values.view(f"u{values.itemsize}")  # so that NaN equals NaN
            differs |= (bits[1:] != bits[:-1]).any(axis=tuple(range(1, bits.ndim)))
            if differs.all():
                break
        yield chunk.start + 1 + np.flatnonzero(differs)
    yield np.array([len(samples)])
