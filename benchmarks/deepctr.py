"""DeepCTR-Torch's DIN and DIEN, at our models' sizes and on our encoded rows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers import import_deepctr
from ctr_infer.bench.stock import as_rows
from ctr_infer.schema import HISTORY_LENGTH, Role, Schema
from ctr_infer.storage.arrays import Arrays


def make_model(name: str, schema: Schema, steps: int, width: int = 18, cell: str = "AUGRU") -> Any:
    """With its default attention."""
    deepctr, items = import_deepctr(), schema.with_role(Role.ITEM)
    columns = [deepctr.inputs.SparseFeat(each.name, each.size, width) for each in items]
    for each in items:
        field = deepctr.inputs.SparseFeat(
            f"hist_{each.name}", each.size, width, embedding_name=each.name
        )
        columns.append(deepctr.inputs.VarLenSparseFeat(field, steps, length_name="length"))
    names = [each.name for each in items]
    if name == "din":
        return deepctr.models.DIN(columns, names, dnn_hidden_units=(200, 80))
    return deepctr.models.DIEN(columns, names, gru_type=cell, dnn_hidden_units=(200, 80))


def features(model: Any, inputs: Arrays, schema: Schema) -> Tensor:
    """Our graph's inputs as its one matrix."""
    rows = as_rows(inputs)
    parts = {"length": rows[HISTORY_LENGTH][:, None]}
    for name in (each.name for each in schema.with_role(Role.ITEM)):
        parts |= {name: rows[f"candidate.{name}"], f"hist_{name}": rows[f"history.{name}"]}
    padded = (
        np.pad(parts[key], [(0, 0), (0, stop - start - parts[key].shape[1])])
        for key, (start, stop) in model.feature_index.items()
    )
    return torch.from_numpy(np.hstack(list(padded))).float()
