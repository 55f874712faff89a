"""The baseline: the same model as other libraries deploy it, one row for each candidate."""

from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnxruntime import InferenceSession

from ctr_infer.export.graph import add_functions
from ctr_infer.runtime.session import open_session
from ctr_infer.schema import Group
from ctr_infer.storage.arrays import Arrays


def stock_session(model: Path, threads: int, device: str = "cpu") -> InferenceSession:
    """`model` with each fused operator in its fastest standard form for independent rows."""
    stock = ir.load(model)
    add_functions(stock, stock=True)
    graph = ir.to_proto(stock).SerializeToString()
    return open_session(
        graph, threads=threads, fused=False, device=device, data_folder=model.parent
    )


def as_rows(inputs: Arrays) -> Arrays:
    """`U` users with `N` candidates as `U * N` users with one: the history repeated for each."""
    own = {name: each for name, each in inputs.items() if name.startswith(f"{Group.CANDIDATE}.")}
    users, candidates = next(iter(own.values())).shape[:2]
    return {
        name: each.reshape(users * candidates, 1, *each.shape[2:])
        if name in own
        else np.repeat(each, candidates, axis=0)
        for name, each in inputs.items()
    }
