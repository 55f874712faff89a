"""What a retrieval bundle has besides the user's graph: item vectors, and any item tower."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctr_infer.export.retrieval.index import write_index
from ctr_infer.export.source import Source
from ctr_infer.export.verify.cases import synthetic_cases
from ctr_infer.export.verify.compare import first_outputs, verify, with_scores
from ctr_infer.layers.batch import Batch
from ctr_infer.models import Model, RetrievalModel
from ctr_infer.models.probe import evaluating
from ctr_infer.runtime.bundle import ITEM_MODEL, ITEM_TEST_VECTORS
from ctr_infer.schema import ITEM_VECTOR, Group, Input, Role
from ctr_infer.storage.arrays import save_arrays
from ctr_infer.storage.staging import Stage
from ctr_infer.training.objectives.catalogue import catalogue_vectors, retrievable

REAL_ITEMS = 1024  # on which the item tower is checked, besides synthetic ones


class ItemTower(Model):
    """From every item column as candidates `[U, N]` to vectors `[U, N, D]`."""

    outputs = (ITEM_VECTOR,)

    def __init__(self, model: RetrievalModel) -> None:
        super().__init__(model.schema, model.settings)
        self.model = model

    @property
    def inputs(self) -> tuple[Input, ...]:
        read = {each.column for each in super().inputs}
        columns = self.schema.with_role(Role.ITEM)
        return tuple(Input(Group.CANDIDATE, column) for column in columns if column in read)

    def forward(self, batch: Batch) -> Tensor:
        return self.model.served_item_vectors(batch.candidate)


def write_items(source: Source, stage: Stage) -> dict[str, Any]:
    """Indexes them, verifies any item graph, and returns what the manifest says of both."""
    model = source.model
    assert isinstance(model, RetrievalModel)
    with evaluating(model), torch.no_grad():
        vectors = catalogue_vectors(model, source.encoding).numpy()
    users = np.concatenate(first_outputs(model, source.rows))
    rows = np.asarray(retrievable(model, source.encoding))
    description = {"index": write_index(stage.folder, vectors, rows, users) | {"users": "real"}}
    if model.has_item_tower:
        description["item_model"] = _verify_tower(
            ItemTower(model), source, rows[-REAL_ITEMS:], stage
        )
    return description


def _verify_tower(
    tower: ItemTower, source: Source, rows: np.ndarray, stage: Stage
) -> dict[str, Any]:
    vectors = with_scores(tower, synthetic_cases(tower.inputs, 0))
    catalogue = source.encoding.catalogue.columns
    real = {each.name: catalogue[each.column.name][rows][None] for each in tower.inputs}
    cases = vectors | with_scores(tower, {"catalogue": real})
    errors = verify(stage.folder / ITEM_MODEL, (), cases, stage.scratch)
    save_arrays(stage.folder / ITEM_TEST_VECTORS, vectors)
    return {"inputs": list(real), "export_error": errors["unfused"]}
