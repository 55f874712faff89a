"""Runs and bundles of every released format open, and answer as they did.

tools/store-formats writes the archives, and describes them.
"""

import json
import shutil
import tarfile
from dataclasses import fields
from pathlib import Path, PurePath

import numpy as np
import pytest
from own_model import OwnModel

from ctr_infer import (
    Bundle,
    DataOptions,
    Ranker,
    Retriever,
    TrainingOptions,
    export_run,
    load_run,
    score_file,
    train,
)
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.export.verify.compare import verify, with_scores
from ctr_infer.models import MODELS
from ctr_infer.storage.manifest import BUNDLE, RUN

ARCHIVES = sorted(Path(__file__).with_name("formats").glob("*.tar.xz"))


def stored_in(archive):
    with tarfile.open(archive) as file:
        paths = map(PurePath, file.getnames())
    return [(archive, path.parent.name) for path in paths if path.name == "options.json"]


@pytest.fixture(
    params=[each for archive in ARCHIVES for each in stored_in(archive)],
    ids=lambda each: f"{each[0].name.split('.')[0]}-{each[1]}",
)
def stored(request, shared, monkeypatch):
    """One model's folder. The working directory is its archive's."""
    archive, name = request.param
    folder = shared(archive.stem, lambda out: shutil.unpack_archive(archive, out, filter="data"))
    monkeypatch.chdir(folder)
    monkeypatch.setitem(MODELS, "own", OwnModel)
    return folder / name


def check_answer(bundle, path):
    answer = json.loads(path.read_text())
    if "items" in answer:
        items, scores = Retriever(bundle).top(**answer["request"])
        assert items == answer["items"]
    else:
        scores = Ranker(bundle).score(**answer["request"])
    np.testing.assert_allclose(scores, answer["scores"], rtol=1e-5, atol=1e-5)


def check_model(model, bundle):
    """The model gives what PyTorch gave when the bundle was exported."""
    case = bundle.test_vectors()["ragged"]
    then = case.pop(bundle.output)
    now = with_scores(model, {"": case})[""][bundle.output]
    np.testing.assert_allclose(now, then, atol=1e-5)


def test_every_version_before_todays_is_kept():
    runs, bundles = zip(
        *(path.name.split(".")[0].split("-")[1::2] for path in ARCHIVES), strict=True
    )
    assert set(map(int, runs)) >= set(range(1, RUN.version))
    assert set(map(int, bundles)) >= set(range(1, BUNDLE.version))
    assert all(len(stored_in(each)) >= 25 for each in ARCHIVES)


def test_a_bundle_of_each_form_answers_as_it_did_and_on_the_kernels(stored, tmp_path):
    forms = [path.parent for path in stored.glob("*/model.onnx")]
    assert forms
    for folder in forms:
        check_answer(folder, folder.with_suffix(".json"))
        bundle = Bundle(folder)
        operators, precision = bundle.manifest["operators"], bundle.manifest["precision"]
        errors = verify(bundle.model_path, operators, bundle.test_vectors(), tmp_path, precision)
        assert ("fused" in errors) == bool(operators)


def test_a_bundle_reads_a_file_as_it_did(stored, tmp_path):
    bundle = Bundle(stored / "plain")
    if bundle.task != "ranking":
        pytest.skip("only a ranker scores files")
    files = json.loads((stored / "options.json").read_text())
    history = files["data"] if bundle.schema.layout.is_log else None
    out = tmp_path / "scores.csv"
    score_file(bundle.folder, files["data"], out, history=history, users=files.get("users"))
    now, then = (np.loadtxt(each, skiprows=1) for each in (out, stored / "scores.csv"))
    np.testing.assert_allclose(now, then, rtol=1e-5, atol=1e-5)


def test_a_run_opens_with_every_setting_stated_and_exports_again(stored, tmp_path):
    run = load_run(stored / "run")
    assert run.manifest["settings"].keys() == {each.name for each in fields(run.model.Settings)}
    assert run.validation_rows()
    check_model(run.model, Bundle(stored / "plain"))
    check_answer(export_run(run, tmp_path / "again").folder, stored / "plain.json")


def test_a_run_is_the_start_of_a_new_one(stored, tmp_path, monkeypatch):
    monkeypatch.setattr("ctr_infer.training.report.draw_training", lambda plot, *_: plot.touch())
    data = DataOptions(**json.loads((stored / "options.json").read_text()))
    model = RUN.read(stored / "run")["model"]
    options = TrainingOptions(epochs=0, init_from=stored / "run")
    if not stored.parent.name.startswith("run-1-"):
        # Later runs go on to train on their held-out rows, and these are the only rows there are.
        monkeypatch.setattr(TrainedRows, "refuse_held_out", lambda *_: None)
    check_model(
        train(model, tmp_path / "run", data, options=options).model, Bundle(stored / "plain")
    )
