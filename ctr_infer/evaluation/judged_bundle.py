"""A bundle as something that scores or lists, with the later file as it reads it."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import logit

from ctr_infer.data import Split
from ctr_infer.data.batches.item_statistics import ItemStatistics
from ctr_infer.data.batches.ragged import Requests
from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.data.requests.eval_data import EvalData, read_eval_data
from ctr_infer.data.requests.reading import Files
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.evaluation import baselines
from ctr_infer.evaluation.lists import DEPTH, padded, reranked
from ctr_infer.evaluation.predictions import Outcomes, predict
from ctr_infer.evaluation.queries import Lister, Queries, Scorer
from ctr_infer.limits import CANDIDATES
from ctr_infer.reporter import Reporter
from ctr_infer.runtime.bundle import FINGERPRINTS
from ctr_infer.runtime.bundle_runner import BundleRunner
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.schema import FIRST_ID, Group, Role
from ctr_infer.storage.arrays import Arrays

NEAREST = 1e-7  # to 0 or 1 that a float32 probability is believed


@dataclass(frozen=True)
class JudgedBundle:
    """Bundles number the file's rows alike, but each has a catalogue of its own."""

    name: str
    model: BundleRunner
    rows: EvalData

    @classmethod
    def read(cls, name: str, model: BundleRunner, files: Files, folder: Path) -> Self:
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

    @cached_property
    def items(self) -> ItemStatistics | None:
        """Of the earlier rows that the bundle could have learnt."""
        return self.rows.item_statistics()

    def inputs(self, queries: Queries) -> Arrays:
        """The graph's. Candidates that are not the samples' own have only what a catalogue has."""
        bundle, absent = self.model.bundle, {}
        for each in bundle.inputs if queries.candidates is not None else ():
            if each.group == Group.CANDIDATE and each.column.role != Role.ITEM:
                (missing,) = self.encoding.encode(each.column.name, [None])
                absent[each.name] = np.full(queries.items.shape + missing.shape, missing)
        inputs = queries.inputs([x for x in bundle.inputs if x.name not in absent]) | absent
        return {name: inputs[name] for name in bundle.input_names}

    def scores(self, queries: Queries) -> Arrays:
        outputs = self.model.run_encoded(self.inputs(queries))
        return {label: outputs[name] for label, name in self.encoding.schema.outputs.items()}

    def predict(
        self,
        scorers: dict[str, Scorer],
        chosen: np.ndarray,
        negative_rate: float,
        reporter: Reporter,
    ) -> dict[str, Outcomes]:
        """For the `chosen` samples, in order. A request's rows share a pass over its history."""
        requests = Requests.of(self.samples.only(chosen), "scored", self.model.bundle.inputs)
        split = Split(requests, negative_rate=negative_rate)
        found = predict(scorers, split, reporter=reporter)
        own, is_chance = found[self.name], self.model.bundle.manifest["scores"] == "probability"
        for label, each in own.items():
            logits = logit(each.logits.astype(float).clip(NEAREST, 1 - NEAREST))
            own[label] = replace(
                each, logits=logits if is_chance else each.logits, is_only_order=not is_chance
            )
        return found

    def listers(self, ranker: Self | None, *, only_new: bool) -> dict[str, Lister]:
        """Under the bundle's own rule about repeats, unless `only_new` items are wanted.

        A ranker puts in order what counting proposes. A retriever has lists of its own, which
        the `ranker` may then put in order.
        """
        model, keep_seen = self.model, self.model.bundle.repeats and not only_new
        if not isinstance(model, Retriever):
            assert self.items
            proposed = baselines.proposals(baselines.listers(self.items, keep_seen=keep_seen))
            return {self.name: reranked(proposed, self.scores)}

        @lru_cache(1)
        def shortlists(queries: Queries) -> np.ndarray:
            inputs, most = self.inputs(queries), CANDIDATES if ranker else DEPTH
            found = model.encoded_shortlists(inputs, queries.pasts, most, keep_seen=keep_seen)
            return padded(found, max(DEPTH, *map(len, found)))

        found: dict[str, Lister] = {self.name: lambda queries: shortlists(queries)[:, :DEPTH]}
        if ranker:
            found[f"{self.name} + {ranker.name}"] = reranked(
                shortlists, partial(ranker._scores_for, self)
            )
        return found

    def _scores_for(self, owner: Self, queries: Queries) -> Arrays:
        """Of candidates from the `owner`'s catalogue."""
        items = queries.items.copy()
        distinct, places = np.unique(items[items >= FIRST_ID], return_inverse=True)
        if len(distinct):
            ids = owner.encoding.catalogue.rows.ids.take(distinct - FIRST_ID)
            items[items >= FIRST_ID] = self.encoding.item_rows(ids)[places]
        return self.scores(Queries(self.samples, queries.members, items))
