"""A bundle opens whole whatever happens to its folder, and goes on working in a fork."""

import gc
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ctr_infer import InputError, Ranker, Retriever
from ctr_infer.encoding import Encoding

FORKING = """
import json, os, shutil, sys
from ctr_infer import Ranker

ranker, request = Ranker(sys.argv[1], threads=2), json.loads(sys.argv[2])
expected = ranker.score(**request).tolist()
shutil.rmtree(sys.argv[1])
for works in True, False:
    if not os.fork():
        sys.exit(works and ranker.score(**request).tolist() != expected)
    assert os.wait()[1] == 0
assert ranker.score(**request).tolist() == expected
"""


def relink(place, new):
    place.unlink()
    place.symlink_to(new)


def swap(place, new):
    shutil.rmtree(folder := place.resolve())
    shutil.copytree(new, folder)


def copy_over(place, new):
    shutil.copytree(new, place, dirs_exist_ok=True)


@pytest.fixture
def place(stored_bundle, tmp_path):
    """A link to a copy of `dien`."""
    (tmp_path / "current").symlink_to(shutil.copytree(stored_bundle("dien"), tmp_path / "one"))
    return tmp_path / "current"


def open_files():
    gc.collect()
    return len(list(Path("/dev/fd").iterdir()))


def stored_answer(folder):
    return json.loads(folder.with_suffix(".json").read_text())


def before_the_ids_are_read(monkeypatch, action):
    """That is after the files have been checked, and before any of them has been loaded."""
    load, actions = Encoding.load, [action]

    def meddling(*arguments):
        while actions:
            actions.pop()()
        return load(*arguments)

    monkeypatch.setattr(Encoding, "load", meddling)


@pytest.mark.parametrize(
    ("replace", "model"), [(relink, "dien"), (swap, "dien"), (copy_over, "din")]
)
def test_a_bundle_replaced_as_it_opens_is_one_model(
    place, stored_bundle, monkeypatch, replace, model
):
    before_the_ids_are_read(monkeypatch, lambda: replace(place, stored_bundle("din")))
    ranker, answer = Ranker(place), stored_answer(stored_bundle(model))
    assert ranker.bundle.manifest["model"] == model
    np.testing.assert_allclose(ranker.score(**answer["request"]), answer["scores"], atol=1e-5)


def test_a_retrievers_index_is_of_the_same_bundle_as_its_graph(place, stored_bundle, monkeypatch):
    relink(place, stored_bundle("sdm"))
    before_the_ids_are_read(monkeypatch, lambda: relink(place, stored_bundle("two-tower")))
    answer = stored_answer(stored_bundle("sdm"))
    assert Retriever(place).top(**answer["request"])[0] == answer["items"]


def test_the_moment_between_two_renames_is_waited_out(place, monkeypatch):
    away = place.rename(place.with_name("away"))
    monkeypatch.setattr("time.sleep", lambda _: away.rename(place))
    assert Ranker(place).bundle.manifest["model"] == "dien"


def test_what_is_read_later_is_never_from_another_bundle(place, stored_bundle):
    swap(place, stored_bundle("dien", "raw-ids"))
    kept, overwritten = Ranker(place), Ranker(place)
    case = kept.bundle.test_vectors()["ragged"]
    os.link(place / "model.onnx", other_name := place.with_name("model.onnx"))
    swap(place, stored_bundle("din", "raw-ids"))
    expected = case.pop("score")
    np.testing.assert_allclose(kept.session.run(None, case)[0], expected, atol=1e-5)
    with pytest.raises(InputError, match="replaced since it was opened"):
        kept.bundle.test_vectors()
    shutil.copyfile(place / "model.onnx", other_name)
    with pytest.raises(InputError, match="changed since it was checked"):
        overwritten.session.get_inputs()


def test_an_open_model_holds_one_file_and_a_dropped_one_none(place):
    before = open_files()
    ranker = Ranker(place)
    assert open_files() == before + 1
    del ranker
    assert open_files() == before


def test_a_fork_of_a_ranker_with_threads_scores_and_exits(place, stored_bundle):
    request = stored_answer(stored_bundle("dien"))["request"]
    request["candidates"] = {"item_id": [*range(300)]}
    command = [sys.executable, "-c", FORKING, place.resolve(), json.dumps(request)]
    subprocess.run(["timeout", "--signal", "KILL", "60", *command], check=True)  # and its forks
