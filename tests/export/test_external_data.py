"""Graphs too large for protobuf, with the limit lowered so that small ones take their path."""

import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from ctr_infer import InputError, Ranker
from ctr_infer.bench.latency import measure
from ctr_infer.bench.workloads import WORKLOADS
from ctr_infer.layers.batch import Batch
from ctr_infer.runtime.random_inputs import random_inputs


@pytest.mark.parametrize(
    ("bundle", "graph", "data"),
    [
        ("raw_log", "model.onnx", "model.onnx.data"),
        ("raw_log", "encoded_model.onnx", "model.onnx.data"),
        ("portable_table", "model.onnx", "model.onnx.data"),
        ("raw_towers", "item_model.onnx", "item_model.onnx.data"),
    ],
)
def test_tables_lie_in_a_checked_file_where_they_can_be_mapped(bundle, graph, data, request):
    bundle = request.getfixturevalue(bundle)
    tensors = onnx.load(bundle.folder / graph, load_external_data=False).graph.initializer
    places = [{e.key: e.value for e in t.external_data} for t in tensors if t.external_data]
    assert {each["location"] for each in places} == {data}
    assert {int(each["offset"]) % 4096 for each in places} == {0}
    assert bundle.manifest["files"][data]


def test_both_graphs_of_a_raw_bundle_share_one_copy(raw_log, log_run):
    table = log_run.model.embed.item.kinds["category"].table.numpy(force=True).tobytes()
    counts = {each.name: each.read_bytes().count(table) for each in raw_log.folder.glob("*.onnx*")}
    assert counts == {"model.onnx": 0, "encoded_model.onnx": 0, "model.onnx.data": 1}


def test_it_moves_serves_and_is_timed_against_its_stock_graph(raw_log, log_run, tmp_path):
    ranker = Ranker(shutil.copytree(raw_log.folder, tmp_path / "moved ß"))
    inputs = random_inputs(raw_log.inputs, 2, 5, 4, np.random.default_rng(3))
    with torch.no_grad():
        expected = log_run.model.score(Batch.from_inputs(inputs))
    np.testing.assert_allclose(ranker.score_encoded(inputs), expected, rtol=0, atol=1e-5)
    timed = measure(ranker.bundle.folder, replace(WORKLOADS["request"], steps=5), seconds=0.01)
    assert set(timed["latency"]) == {"stock", "unfused", "fused", "ranker"}
    assert timed["largest_difference"] < 1e-5


def test_a_bundle_copied_without_its_data_is_refused_by_name(portable_table, tmp_path):
    shutil.copytree(portable_table.folder, tmp_path / "b", ignore=shutil.ignore_patterns("*.data"))
    with pytest.raises(InputError, match=r"model\.onnx\.data is missing"):
        Ranker(tmp_path / "b")
