"""A file to be scored, read with a trained model's encoding. No row is dropped or moved."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ctr_infer.columns.lists import JOINER
from ctr_infer.data.arrays import chunks
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.options import MEMORY, Data
from ctr_infer.data.read.sql import literal, mapped, rows_of
from ctr_infer.data.requests.layout import Purpose
from ctr_infer.data.requests.reading import Files, read_requests
from ctr_infer.data.requests.unknown_ids import describe_unknown_ids
from ctr_infer.encoding import Encoding
from ctr_infer.schema import Group, Input, input_names


@dataclass(frozen=True)
class ScoringRows:
    notes: list[str]
    kept: Iterator[tuple[str, ...]]  # each row's cells in the columns to keep, if there are any
    _requests: Requests
    _inputs: Sequence[Input]

    def __len__(self) -> int:
        return len(self._requests.samples)

    def batches(self, rows: int) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
        """Graph inputs for about `rows` rows at a time, and a mask that picks their scores."""
        requests, step = self._requests, max(1, rows // self._requests.width)
        for start in range(0, len(requests), step):
            members, mask = requests.members(np.arange(start, min(start + step, len(requests))))
            inputs = requests.samples.inputs(self._inputs, members)
            yield {name: inputs[name] for name in input_names(self._inputs)}, mask


def read_for_scoring(
    path: Data,
    encoding: Encoding,
    inputs: Collection[str],
    folder: Path,
    *,
    keep: Sequence[str] = (),
    history: Data | None = None,
    items: Data | None = None,
    users: Data | None = None,
    memory: float = MEMORY,
) -> ScoringRows:
    """`inputs` names the graph's inputs; the files need only the columns behind those."""
    wanted = [each for each in encoding.schema.inputs() if each.name in inputs]
    is_sequential = any(each.group == Group.HISTORY for each in wanted)
    files = Files(path, history if is_sequential else None, items, users, memory=memory)
    with read_requests(files, encoding, wanted, Purpose.SCORE, Path(folder), keep) as read:
        samples, notes = read.samples(wanted), read.rows.notes
        texts = (f"replace(coalesce({read.kept[x]}, ''), {literal(JOINER)}, '|')" for x in keep)
        query = f"SELECT {', '.join(texts)} FROM {read.kept.name} ORDER BY row"
        kept = mapped(read.kept.db, query, Path(folder, "kept.arrow")) if keep else pa.table({})
    empty = sum(np.sum(samples.start[c] == samples.stop[c]) for c in chunks(len(samples)))
    if empty and read.layout.is_log:
        notes.append(f"{empty:,} of {len(samples):,} rows have an empty history.")
    notes.append(describe_unknown_ids(samples, wanted))
    return ScoringRows(notes, rows_of(kept), Requests.of(samples, "scored", wanted), wanted)
