"""Exported graphs on the kernel library, against PyTorch on the CPU. This needs no CUDA provider.

Each also runs on the CPU's operators, which shows without a GPU that `GraphInTorch` is right.
"""

import functools
import shutil

import numpy as np
import pytest
import torch
from gpu_marks import on_gpu
from graph_in_torch import GraphInTorch
from operator_host import Host
from variety import make

from ctr_infer import ort_library
from ctr_infer.export.graph import to_onnx
from ctr_infer.layers.batch import Batch
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import Column, Kind, Layout, Role, Schema

SCHEMA = Schema(
    Layout.EVENTS,
    (
        Column("user", Role.USER, Kind.CATEGORY, 9),
        Column("item", Role.ITEM, Kind.CATEGORY, 50),
        Column("brand", Role.ITEM, Kind.CATEGORY, 9),
        Column("discount", Role.CANDIDATE, Kind.NUMBER, codes=(-3, 0, 7)),
    ),
    item="item",
    user="user",
)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return Host(shutil.copy(ort_library(), tmp_path_factory.mktemp("library")))


@functools.cache
def exported(variant):
    model = make(variant, SCHEMA).eval()
    return model, to_onnx(model)


@pytest.mark.parametrize("device", ["cpu", on_gpu])
@pytest.mark.parametrize("variant", ["dien", "dien-search", "din", "deepfm"])
def test_a_graph_gives_the_models_scores_and_replays_on_new_requests(host, variant, device):
    model, graph = exported(variant)
    run, rng = GraphInTorch(graph, host, device), np.random.default_rng(0)

    def draw(shape):
        arrays = random_inputs(model.inputs, *shape, rng, ragged=True)
        return {name: torch.from_numpy(each) for name, each in arrays.items()}

    for shape in (3, 5, 20), (4, 200, 30):
        inputs = {name: each.to(device) for name, each in draw(shape).items()}
        (scores,) = run(inputs)
        if device == "cuda":
            with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
                (scores,) = run(inputs)
            for name, each in draw(shape).items():
                inputs[name].copy_(each)
            captured.replay()
        with torch.no_grad():
            expected = model.score(Batch.from_inputs({name: x.cpu() for name, x in inputs.items()}))
        assert expected.std() > 1e-3
        torch.testing.assert_close(scores.cpu(), expected, atol=1e-5, rtol=0)
