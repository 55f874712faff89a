"""A bundle, with the later file as it reads it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.data.requests.eval_data import EvalData, read_eval_data
from ctr_infer.data.requests.reading import Files
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.evaluation.ranks import NOTHING
from ctr_infer.runtime.bundle import FINGERPRINTS
from ctr_infer.runtime.served import Served
from ctr_infer.schema import FIRST_ID, UNKNOWN, Group, Role
from ctr_infer.storage.arrays import Arrays


@dataclass(frozen=True)
class Contender:
    """Contenders number the file's rows alike, but each has a catalogue of its own."""

    name: str
    model: Served
    rows: EvalData

    @classmethod
    def read(cls, name: str, model: Served, files: Files, folder: Path) -> Self:
        """Refuses rows that the bundle was trained on."""
        bundle, trained = model.bundle, None
        if FINGERPRINTS in bundle.manifest["files"]:
            trained = TrainedRows.from_json((bundle.folder / FINGERPRINTS).read_bytes())
        rows = read_eval_data(files, bundle.encoding, bundle.inputs, trained, folder)
        if share := rows.trained_share:
            raise InputError(
                f"{name} was trained on about {max(share, 0.01):.0%} of the rows of {files.data}, "
                "so they cannot judge it. Give rows that were kept out of its training file."
            )
        if share is None:
            why = "the bundle has no record of its rows"
            if trained and trained.has_hashes:
                why = "they are too few, or lack a user or another column"
            rows.notes.append(f"Could not check whether {name} was trained on these rows: {why}.")
        return cls(name, model, rows)

    @property
    def samples(self) -> Samples:
        return self.rows.samples

    @property
    def encoding(self) -> Encoding:
        return self.samples.store.encoding

    def pasts(self, chosen: np.ndarray) -> list[np.ndarray]:
        return list(map(self.samples.past_items, chosen.tolist()))

    def inputs(self, members: np.ndarray, candidates: np.ndarray | None = None) -> Arrays:
        """The graph's, for samples `[U, N]`. Other `candidates` have only what a catalogue has."""
        bundle, absent = self.model.bundle, {}
        if candidates is not None:
            candidates = np.where(candidates == NOTHING, UNKNOWN, candidates)
            for each in bundle.inputs:
                if each.group == Group.CANDIDATE and each.column.role != Role.ITEM:
                    (missing,) = self.encoding.encode(each.column.name, [None])
                    absent[each.name] = np.full(candidates.shape + missing.shape, missing)
        wanted = [each for each in bundle.inputs if each.name not in absent]
        inputs = self.samples.inputs(wanted, members, candidates) | absent
        return {name: inputs[name] for name in bundle.input_names}

    def own_items(self, items: np.ndarray, owner: "Contender") -> np.ndarray:
        """Rows of this catalogue, for those of the `owner`'s."""
        if owner is self:
            return items
        items, is_item = items.copy(), items >= FIRST_ID
        distinct, places = np.unique(items[is_item], return_inverse=True)
        if len(distinct):
            ids = owner.encoding.catalogue.rows.ids.take(distinct - FIRST_ID)
            items[is_item] = self.encoding.item_rows(ids)[places]
        return items
