"""One user's 256 candidates in onnxruntime, against the exports of peers' models of the same size.

    python -m benchmarks.tables.latency [SECONDS]

There are 26 categories of 10,000 ids, half of them the user's. DeepCTR-Torch's models are given
our weights, and must give our scores. torch-rechub's are other functions of the same size.
"""

import io
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, nn
from torch_rechub.basic.features import SparseFeature
from torch_rechub.models import ranking

from benchmarks.peers import import_deepctr
from benchmarks.report import print_markdown
from ctr_infer.bench.timing import Contender, alternate, machine
from ctr_infer.export.graph import to_onnx
from ctr_infer.models import MODELS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.runtime.session import open_session
from ctr_infer.schema import Column, Kind, Layout, Role, Schema
from ctr_infer.storage.arrays import Arrays

FIELDS, IDS, WIDTH, CANDIDATES, REQUESTS = 26, 10_000, 16, 256, 64
HIDDEN, MAPS, CROSS_LAYERS = [256, 128], [32, 32], 3  # our defaults
NAMES = [f"c{i}" for i in range(FIELDS)]
ROLES = [Role.USER] * (FIELDS // 2) + [Role.CANDIDATE] * (FIELDS // 2)
SCHEMA = Schema(
    Layout.TABLE,
    tuple(Column(name, role, Kind.CATEGORY, IDS) for name, role in zip(NAMES, ROLES, strict=True)),
)


def deepctr_twin(name: str, ours: Any) -> nn.Module:
    deepctr = import_deepctr()
    features = [deepctr.inputs.SparseFeat(each, IDS, WIDTH) for each in NAMES]
    if name == "dcn":
        twin = deepctr.models.DCN([], features, CROSS_LAYERS, dnn_hidden_units=HIDDEN)
        twin.crossnet.kernels.copy_(ours.cross.project.weight[:-1, :, None])
        twin.crossnet.bias.copy_(ours.cross.bias[:, :, None])
        out = torch.cat([ours.cross.project.weight[-1:], ours.mlp.layers[-1].weight], 1)
    else:
        if name == "deepfm":
            twin = deepctr.models.DeepFM(features, features, dnn_hidden_units=HIDDEN)
        else:
            twin = deepctr.models.xDeepFM(features, features, HIDDEN, MAPS, False, "linear")
            twin.cin_linear.weight.copy_(ours.out.weight)
            for weight, layer in zip(ours.cin.weights, twin.cin.conv1ds, strict=True):
                layer.weight.copy_(weight.flatten(1)[:, :, None])
                layer.bias.zero_()
        _copy_tables(ours.linear, twin.linear_model.embedding_dict)
        out = ours.mlp.layers[-1].weight
    _copy_tables(ours.embed, twin.embedding_dict)
    dense = [layer for layer in ours.mlp.layers[:-1] if isinstance(layer, nn.Linear)]
    for source, target in zip(dense, twin.dnn.linears, strict=True):
        target.load_state_dict(source.state_dict())
    twin.dnn_linear.weight.copy_(out)
    twin.out.bias.copy_(ours.bias)
    return twin


def _copy_tables(ours: nn.Module, theirs: nn.ModuleDict) -> None:
    for name, table in zip(NAMES, torch.cat(list(ours.parameters())).split(IDS), strict=True):
        theirs[name].weight.copy_(table)


class Rechub(nn.Module):
    """Takes a column for each argument, as torch-rechub's own exporter has it."""

    def __init__(self, name: str) -> None:
        super().__init__()
        features, mlp = [SparseFeature(each, IDS, WIDTH) for each in NAMES], {"dims": HIDDEN}
        if name == "dcn":
            self.model = ranking.DCN(features, CROSS_LAYERS, mlp)
        else:
            self.model = ranking.DeepFM(features, features, mlp)

    def forward(self, *columns: Tensor) -> Tensor:
        return self.model(dict(zip(NAMES, columns, strict=True)))


def as_columns(request: Arrays) -> Arrays:
    """The user's values repeated for each candidate, which is not timed."""
    return {key.partition(".")[2]: np.resize(each, CANDIDATES) for key, each in request.items()}


def as_matrix(request: Arrays) -> Arrays:
    return {"x": np.column_stack(list(as_columns(request).values())).astype(np.float32)}


def exported(module: nn.Module, example: Arrays) -> bytes:
    """With the number of candidates fixed, which can only help it."""
    file, arguments = io.BytesIO(), tuple(map(torch.from_numpy, example.values()))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), arguments, file, input_names=list(example), dynamo=False)
    return file.getvalue()


def contender(graph: bytes, requests: list[Arrays]) -> Contender:
    session = open_session(graph, threads=1, fused=True)  # which peers' graphs do not use
    return lambda number: session.run(None, requests[number % REQUESTS])[0].ravel()


def random_requests() -> list[Arrays]:
    rng = np.random.default_rng(0)
    return [random_inputs(SCHEMA.inputs(), 1, CANDIDATES, 0, rng) for _ in range(REQUESTS)]


def contenders(name: str) -> dict[str, Contender]:
    torch.manual_seed(0)
    ours, requests = MODELS[name](SCHEMA, MODELS[name].Settings()), random_requests()
    for parameter in ours.parameters():
        parameter.normal_(0, 0.05)

    def peer(module: nn.Module, reshape: Callable[[Arrays], Arrays]) -> Contender:
        return contender(exported(module, reshape(requests[0])), list(map(reshape, requests)))

    found = {
        "ctr-infer": contender(ir.to_proto(to_onnx(ours)).SerializeToString(), requests),
        "DeepCTR-Torch": peer(deepctr_twin(name, ours), as_matrix),
    }
    np.testing.assert_allclose(found["DeepCTR-Torch"](1), found["ctr-infer"](1), atol=1e-5)
    return found if name == "xdeepfm" else found | {"torch-rechub": peer(Rechub(name), as_columns)}


@torch.no_grad()
def main(seconds: float) -> None:
    print(", ".join(machine().values()), "\n")
    libraries, rows = ["ctr-infer", "DeepCTR-Torch", "torch-rechub"], []
    for name in ("deepfm", "dcn", "xdeepfm"):
        times = alternate(contenders(name), seconds)
        cells = {key: f"{each.median_ms:.3f} ({each.p99_ms:.3f})" for key, each in times.items()}
        ours, *theirs = (each.median_ms for each in times.values())
        rows.append(
            [name, *(cells.get(key, "") for key in libraries), f"{min(theirs) / ours:.2f}x"]
        )
    print_markdown(["Median (p99), ms", *libraries, "Against the faster"], rows)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 3)
