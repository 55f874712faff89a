"""Embedding tables in fp16 and int8."""

import copy

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from sklearn.metrics import roc_auc_score

from ctr_infer import InputError, Ranker, Retriever, export_run
from ctr_infer.export.passes.rounding import RoundedTable
from ctr_infer.layers.batch import Batch


@pytest.mark.parametrize("width", [1, 2, 6, 7, 18, 64])
def test_int8_is_three_times_smaller_and_one_outlier_spoils_no_other_row(width):
    table = np.random.default_rng(0).normal(0, 0.1, (5000, width)).astype(np.float32)
    table[0], table[1], table[2, 0] = 0, 1e-30, -5
    rounded = RoundedTable.of(table, "int8")
    values = rounded.values()
    assert table.nbytes >= 3 * rounded.nbytes
    assert not values[:2].any()
    assert values[2, 0] == pytest.approx(-5, rel=0.01)
    assert (values - table)[3:].std() < 0.004  # even steps up to 5 would give 0.011


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("width", [1, 8])
def test_zeros_stay_zeros_and_what_cannot_be_held_is_refused(precision, width):
    table = np.zeros((3, width), np.float32)
    assert not RoundedTable.of(table, precision).values().any()
    for table[1, 0] in (np.nan, -1e6):
        with pytest.raises(InputError, match="leave out --embedding-precision"):
            RoundedTable.of(table, precision)


@pytest.mark.parametrize(("bundle", "ratio"), [("portable_table", 3), ("raw_table", 2)])
def test_every_table_is_still_small_once_onnxruntime_has_optimised(
    bundle, ratio, request, tmp_path
):
    bundle = request.getfixturevalue(bundle)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "as-run.onnx"), 3
    onnxruntime.InferenceSession(bundle.encoded_path, options, ["CPUExecutionProvider"])
    tensors = onnx.load(tmp_path / "as-run.onnx", load_external_data=False).graph.initializer
    assert max(np.prod(t.dims) for t in tensors if t.data_type == t.FLOAT) < 80
    tables = bundle.manifest["embeddings"]
    assert tables["fp32_bytes"] == (3000 + 80 + 24 + 7) * (8 + 1) * 4
    assert tables["fp32_bytes"] >= ratio * tables["bytes"]


@pytest.mark.parametrize(("bundle", "most"), [("portable_table", 1e-2), ("raw_table", 5e-4)])
def test_the_manifest_has_the_auc_of_both_models(bundle, most, table_run, request):
    bundle = request.getfixturevalue(bundle)
    ((inputs, labels, weights),) = table_run.validation_rows()
    with torch.no_grad():
        exact = table_run.model.score(Batch.from_inputs(inputs)).numpy()
    served = Ranker(bundle.folder).score_encoded(inputs)
    assert 1e-5 < np.abs(served - exact).max() < most
    assert bundle.manifest["export_error"]["unfused"] < 1e-5
    for key, scores in ("fp32_auc", exact), ("auc", served):
        auc = roc_auc_score(labels.ravel(), scores.ravel(), sample_weight=weights.ravel())
        assert bundle.manifest["embeddings"][key] == pytest.approx(auc)


def test_the_kernels_still_run_and_the_runs_model_is_left_alone(run, dien, tmp_path):
    before = copy.deepcopy(run.model.state_dict())
    bundle = export_run(run, tmp_path / "bundle", embedding_precision="int8")
    torch.testing.assert_close(run.model.state_dict(), before, rtol=0, atol=0)
    assert bundle.manifest["export_error"]["fused"] < 1e-5
    tables = bundle.manifest["embeddings"]
    saved = dien.model_path.stat().st_size - bundle.model_path.stat().st_size
    assert saved == pytest.approx(tables["fp32_bytes"] * (1 - 20 / 72), rel=0.1)


def test_retrieval_reports_how_many_of_the_best_items_stay(raw_towers, run_of):
    run, retriever = run_of("two-tower"), Retriever(raw_towers.folder)
    rows = np.load(raw_towers.folder / "item_rows.npy")
    items = {name: torch.as_tensor(a[rows]) for name, a in run.encoding.catalogue.columns.items()}
    batches, tables = run.validation_sample(), raw_towers.manifest["embeddings"]
    with torch.no_grad():
        users = torch.cat([run.model(Batch.from_inputs(each)) for each in batches])
        exact = (users @ run.model.served_item_vectors(items).T).numpy()
    users = np.concatenate([retriever.score_encoded(each) for each in batches])
    served = users @ np.load(raw_towers.folder / "item_vectors.npy").T
    pairs = zip(np.argsort(-exact), np.argsort(-served), strict=True)
    kept = [np.isin(before[:10], after[:10]).mean() for before, after in pairs]
    assert tables["overlap@10"] == pytest.approx(np.mean(kept[: tables["users"]]), abs=1e-3)
    assert 0.9 < tables["overlap@10"] < 1
