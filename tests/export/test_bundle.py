"""What a bundle holds, and that none appears unless it is right."""

import errno
import json
import shutil
import tomllib

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from variety import SEQUENCE_MODELS

from ctr_infer import Bundle, InputError, Ranker, export_run, ort_library
from ctr_infer.export import bundle as writer
from ctr_infer.export.verify import compare as verify
from ctr_infer.layers.batch import Batch
from ctr_infer.runtime.random_inputs import random_inputs


def plain_session(bundle, library=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if library:
        options.register_custom_ops_library(ort_library())
    return onnxruntime.InferenceSession(bundle.model_path, options, ["CPUExecutionProvider"])


@pytest.mark.parametrize("library", [False, True])
@pytest.mark.parametrize("model", SEQUENCE_MODELS)
def test_the_graph_gives_pytorchs_scores_at_a_new_shape(model, library, run_of, bundle_of):
    bundle = bundle_of(model)
    onnx.checker.check_model(bundle.model_path, full_check=True)
    inputs = random_inputs(bundle.inputs, 3, 19, 37, np.random.default_rng(5), ragged=True)
    expected = run_of(model).model.score(Batch.from_inputs(inputs)).detach()
    (scores,) = plain_session(bundle, library).run(None, inputs)
    assert expected.std() > 1e-3
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("model", SEQUENCE_MODELS)
def test_the_test_vectors_replay_with_numpy_and_onnxruntime(model, bundle_of):
    bundle = bundle_of(model)
    manifest = json.loads((bundle.folder / "manifest.json").read_text())
    session, shapes = plain_session(bundle), set()
    for path in (bundle.folder / "test_vectors").iterdir():
        tensors = json.loads(path.read_text()).items()
        inputs = {name: np.array(t["data"], t["type"]).reshape(t["shape"]) for name, t in tensors}
        expected = inputs.pop("score")
        (scores,) = session.run(None, inputs)
        np.testing.assert_allclose(scores, expected, rtol=0, atol=manifest["tolerance"])
        assert np.isfinite(scores).all()
        shapes.add((scores.shape[1], inputs["history.item_id"].shape[1]))
    assert {0, 1, 256} <= {candidates for candidates, _ in shapes}
    assert {0, 1, bundle.schema.max_history} <= {steps for _, steps in shapes}


def test_the_manifest_describes_the_model_and_its_measured_error(dien, run_of):
    manifest = dien.manifest
    assert (manifest["model"], manifest["scores"]) == ("dien", "ranking")
    assert manifest["metrics"] == run_of("dien").metrics
    assert set(manifest["export_error"]) == {"fused", "unfused"}
    assert all(0 < error <= 1e-5 for error in manifest["export_error"].values())
    assert manifest["inputs"] == [each.name for each in plain_session(dien).get_inputs()]


def test_no_file_is_a_pickle(dien, run_of):
    readers = {
        ".json": lambda path: json.loads(path.read_text()),
        ".toml": lambda path: tomllib.loads(path.read_text()),
        ".npz": lambda path: dict(np.load(path, allow_pickle=False)),
    }
    for path in [*dien.folder.rglob("*.*"), *run_of("dien").folder.rglob("*.*")]:
        if path.name not in ("model.onnx", "weights.safetensors", "training.png"):
            assert readers[path.suffix](path)


def test_users_rows_are_checked_but_not_shipped(run, dien, tmp_path, monkeypatch):
    (real, *_) = run.validation_sample()
    real["history.item_id"][:] = 3
    checked = []
    monkeypatch.setattr(type(run), "validation_sample", lambda self: [real])
    monkeypatch.setattr(writer, "verify", lambda *given: checked.extend(given[2].values()) or {})
    bundle = export_run(run, tmp_path / "bundle")
    assert any(case["history.item_id"] is real["history.item_id"] for case in checked)
    np.testing.assert_equal(bundle.test_vectors(), dien.test_vectors())
    assert not any("validation" in name for name in bundle.manifest["files"])


def test_a_portable_graph_has_only_standard_operators_and_the_same_scores(run, dien, tmp_path):
    bundle = export_run(run, tmp_path / "bundle", portable=True)
    proto = onnx.load(bundle.model_path)
    assert not proto.functions
    assert {node.domain for node in proto.graph.node} == {""}
    request = {"history": {"item_id": [1, 2, 3]}, "candidates": {"item_id": [4, 5]}}
    scores = Ranker(bundle.folder).score(**request)
    np.testing.assert_allclose(scores, Ranker(dien.folder).score(**request), atol=1e-5)


def test_export_scores_in_evaluation_mode_and_leaves_the_mode_alone(run, dien, tmp_path):
    run.model.train()
    bundle = export_run(run, tmp_path / "bundle")
    assert run.model.training
    np.testing.assert_equal(bundle.test_vectors(), dien.test_vectors())


@pytest.mark.parametrize("shift", [2e-5, torch.nan])
def test_a_graph_that_is_not_the_model_is_an_error(run, tmp_path, shift):
    run.model.infer = lambda batch: {"score": run.model.score(batch) + shift}
    with pytest.raises(verify.VerificationError, match="from PyTorch's"):
        export_run(run, tmp_path / "bundle")
    assert not any(tmp_path.iterdir())


def test_kernels_that_did_not_run_are_an_error(run, tmp_path, monkeypatch):
    real = verify.open_session
    monkeypatch.setattr(
        verify, "open_session", lambda graph, **given: real(graph, **given | {"fused": False})
    )
    with pytest.raises(verify.VerificationError, match="did not run"):
        export_run(run, tmp_path / "bundle")


def test_a_full_disk_leaves_the_previous_bundle_whole(run, dien, tmp_path, monkeypatch):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = shutil.copytree(dien.folder, tmp_path / "bundle")
    monkeypatch.setattr(writer, "save_arrays", disk_full)
    with pytest.raises(OSError, match="No space"):
        export_run(run, folder, portable=True, overwrite=True)
    assert Bundle(folder).manifest == dien.manifest
    assert list(tmp_path.iterdir()) == [folder]


def test_truncating_any_file_that_serving_reads_is_refused_by_name(dien, tmp_path):
    folder = shutil.copytree(dien.folder, tmp_path / "bundle")
    names = ["model.onnx", "manifest.json", "vocabularies.json", "catalogue.npz", "catalogue.json"]
    for path in (folder / name for name in names):
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(InputError, match=f"{path.name} is cut short"):
            Ranker(folder)
        path.write_bytes(whole)


def test_another_bundles_vocabulary_is_refused_even_at_the_same_size(dien, tmp_path):
    path = shutil.copytree(dien.folder, tmp_path / "bundle") / "vocabularies.json"
    vocabularies = json.loads(path.read_text())
    vocabularies["item_id"].reverse()
    path.write_text(json.dumps(vocabularies))
    with pytest.raises(InputError, match=r"vocabularies\.json is .* from another bundle"):
        Ranker(path.parent)
