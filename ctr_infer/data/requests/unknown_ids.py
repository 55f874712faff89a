"""How much of a file the model has never seen."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.samples import Samples
from ctr_infer.limits import MAX_MEMBERS
from ctr_infer.schema import PADDING, UNKNOWN, Group, Input


def describe_unknown_ids(samples: Samples, wanted: Sequence[Input]) -> str:
    shares = []
    for each in wanted:
        if each.column.kind.has_vocabulary:
            counts = np.zeros(2, np.int64)
            for ids in map(codec_of(each.column).indices, _all_ids(samples, each)):
                counts += [np.count_nonzero(ids == UNKNOWN), np.count_nonzero(ids != PADDING)]
            shares.append(f"{each.name} {counts[0] / (counts[1] or 1):.1%}")
    return f"Unknown ids: {', '.join(shares) or 'none'}."


def _all_ids(samples: Samples, wanted: Input) -> Iterator[np.ndarray]:
    name, width = wanted.column.name, prod(codec_of(wanted.column).shape(MAX_MEMBERS))
    if wanted.group != Group.HISTORY:
        return (samples.store.gather(name, samples.rows[c]) for c in chunks(len(samples), width))
    return (samples.past.gather(name, rows) for rows in samples.event_rows(width))
