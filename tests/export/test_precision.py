import copy

import numpy as np
import pytest

from ctr_infer import (
    DataOptions,
    InputError,
    Ranker,
    TrainingOptions,
    export_run,
    load_run,
    train_and_export,
)


def test_int16_moves_scores_a_little_and_records_how_much(run_of, dien, export_again, tmp_path):
    bundle = export_again(run_of("dien"), dien, tmp_path / "fast", precision="int16")
    request = {
        "history": {"item_id": list(range(1, 21))},
        "candidates": {"item_id": list(range(1, 65))},
    }
    exact = Ranker(dien.folder).score(**request)
    assert 0 < np.abs(Ranker(bundle.folder).score(**request) - exact).max() < 1e-4
    np.testing.assert_allclose(
        Ranker(bundle.folder, fused=False).score(**request), exact, atol=1e-5
    )
    errors = bundle.manifest["export_error"]
    assert errors["unfused"] < errors["fused"] < bundle.manifest["tolerance"] == 1e-4


def test_int16_applies_to_the_mlp_of_a_table_model(run_of, tmp_path):
    manifest = export_run(run_of("deepfm"), tmp_path / "fast", precision="int16").manifest
    assert manifest["int16_operators"] == ["DenseRelu"]
    assert manifest["export_error"]["unfused"] < manifest["export_error"]["fused"] < 1e-4


def test_a_head_that_int16_cannot_hold_stays_in_fp32(run_of, tmp_path):
    # Unit 0 is a large constant, which the next bias takes away again. It uses up the range of
    # that layer's inputs.
    run = copy.deepcopy(run_of("dien"))
    first, dice, _, second, *_ = run.model.head.layers
    first.weight.data[0], first.bias.data[0], dice.alpha.data[0] = 0, 2.0**10, 1
    second.weight.data[:, 0] = 2.0**-7
    second.bias.data -= 2.0**3
    manifest = export_run(run, tmp_path / "fast", precision="int16").manifest
    assert manifest["int16_operators"] == ["DotAugru"]


def test_int16_is_refused_for_weights_that_it_cannot_hold(run_of, tmp_path):
    # Unit 0 never leaves zero, so huge weights on it change nothing in fp32. In fixed point they
    # use up the range, and leave none for the weights that matter.
    run = copy.deepcopy(run_of("dien"))
    cell, hidden = run.model.evolve, run.model.evolve.weight_hh.shape[1]
    for parameter in cell.weights:
        parameter.data[2 * hidden] = 0
    cell.weight_hh.data[2 * hidden + 1 :, 0] = 1e5
    with pytest.raises(InputError, match="leave out --precision int16"):
        export_run(run, tmp_path / "fast", precision="int16")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("dien", {"precision": "int16", "portable": True}, "--portable"),
        ("dien", {"precision": "int8"}, "fp32 or int16"),
    ],
)
def test_a_precision_that_cannot_apply_is_refused(run_of, tmp_path, model, options, message):
    with pytest.raises(InputError, match=message):
        export_run(run_of(model), tmp_path / "bundle", **options)


def test_a_refused_export_keeps_the_training(small_log, tmp_path):
    (tmp_path / "m-run").mkdir()
    options = {"options": TrainingOptions(epochs=1, threads=1), "precision": "int16"}
    with pytest.raises(InputError, match=r"this model has none.*--checkpoint .*m-run-1"):
        train_and_export("fm", tmp_path / "m", DataOptions(data=small_log), **options)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["m-run", "m-run-1"]
    assert load_run(tmp_path / "m-run-1").manifest["model"] == "fm"
