"""Runs and bundles of every stored format open, and answer as they did. See tools/store-formats."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ctr_infer import Bundle, Ranker, Retriever, load_run
from ctr_infer.export.verify.compare import with_scores
from ctr_infer.storage.manifest import BUNDLE, RUN

ARCHIVES = sorted(Path(__file__).with_name("formats").glob("*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def models(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(request.param, folder, filter="data")
    models = list(folder.iterdir())
    assert len(models) >= 3
    return models


def test_every_version_up_to_todays_is_kept():
    runs, bundles = zip(
        *(path.name.split(".")[0].split("-")[1::2] for path in ARCHIVES), strict=True
    )
    assert set(map(int, runs)) == set(range(1, RUN.version + 1))
    assert set(map(int, bundles)) == set(range(1, BUNDLE.version + 1))


def test_a_stored_bundle_answers_as_it_did(models):
    for folder in models:
        answer = json.loads((folder / "answer.json").read_text())
        if "items" in answer:
            items, scores = Retriever(folder / "bundle").top(**answer["request"])
            assert items == answer["items"]
        else:
            scores = Ranker(folder / "bundle").score(**answer["request"])
        np.testing.assert_allclose(scores, answer["scores"], atol=1e-5)


def test_a_stored_run_is_still_the_model_that_its_bundle_was_exported_from(models):
    for folder in models:
        run, bundle = load_run(folder / "run"), Bundle(folder / "bundle")
        assert list(run.encoding.item_vocabulary.ids) == list(bundle.encoding.item_vocabulary.ids)
        assert run.validation_rows()
        stored = bundle.test_vectors()["ragged"]
        then = stored.pop(bundle.output)
        now = with_scores(run.model, {"": stored})[""][bundle.output]
        np.testing.assert_allclose(now, then, atol=1e-5)
