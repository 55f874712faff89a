"""The baseline: the same model as other libraries deploy it, one row for each candidate."""

from pathlib import Path

import numpy as np
import onnx
from onnxruntime import InferenceSession

from ctr_infer.export.functions import stock_function
from ctr_infer.runtime.session import open_session
from ctr_infer.schema import Group
from ctr_infer.storage.arrays import Arrays


def stock_graph(model: Path) -> onnx.ModelProto:
    """`model` with each fused operator in its fastest standard form for independent rows."""
    proto = onnx.load(model, load_external_data=False)
    for function in proto.functions:
        function.CopyFrom(stock_function(function.name))
    return proto


def stock_session(model: Path, threads: int, device: str = "cpu") -> InferenceSession:
    graph = stock_graph(model).SerializeToString()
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
