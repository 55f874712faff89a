"""Large requests are run a part at a time, with the scores that they would have had."""

import numpy as np
import pytest
from onnxruntime import InferenceSession

from ctr_infer import InputError, Ranker
from ctr_infer.bench.requests import random_request
from ctr_infer.runtime import graph
from ctr_infer.runtime.call import CALL, Call
from ctr_infer.runtime.random_inputs import random_inputs


@pytest.fixture
def shapes(monkeypatch):
    """Those of the scores of each run of a session."""
    run, seen = InferenceSession.run, []

    def watched(*arguments):
        outputs = run(*arguments)
        seen.append(outputs[0].shape)
        return outputs

    monkeypatch.setattr(InferenceSession, "run", watched)
    return seen


@pytest.fixture
def call():
    token = CALL.set(Call())
    yield CALL.get()
    CALL.reset(token)


@pytest.mark.parametrize(
    ("users", "candidates", "steps", "largest"),
    [(1, 2500, 3, 1024), (3, 1100, 3, 1024), (700, 3, 2, 1023), (2, 70, 100, 20), (30, 0, 100, 0)],
)
def test_slices_are_bounded_and_change_no_score(
    stored_bundle, shapes, monkeypatch, users, candidates, steps, largest
):
    monkeypatch.setattr(graph, "MOST_PAIRS", 2000 if steps == 100 else 10**6)
    ranker, rng = Ranker(stored_bundle("din"), fused=False), np.random.default_rng(0)
    inputs = random_inputs(ranker.bundle.inputs, users, candidates, steps, rng, ragged=True)
    scores = ranker.score_encoded(inputs)
    assert len(shapes) > 1
    assert max(u * n for u, n in shapes) == largest
    np.testing.assert_allclose(scores, ranker.session.run(None, inputs)[0], atol=1e-6, strict=True)


@pytest.mark.parametrize("model", ["dien", "deepfm-table"])
def test_many_raw_candidates_score_as_they_do_in_small_requests(stored_bundle, model):
    ranker = Ranker(stored_bundle(model))
    request = random_request(ranker.bundle, 9000, 5, np.random.default_rng(0))
    scores, columns = ranker.score(**request), request.pop("candidates")
    for part in slice(0, 9), slice(4090, 4100), slice(8990, 9000):
        few = ranker.score(**request, candidates={n: each[part] for n, each in columns.items()})
        np.testing.assert_allclose(scores[part], few, atol=1e-6)
    uneven = {"price" if model == "dien" else "discount": [1.0] * 8999}
    with pytest.raises(InputError, match=r"has 8999 values, but .* has 9000"):
        ranker.score(**request, candidates=columns | uneven)


def test_work_can_be_called_off_between_slices(stored_bundle, call, shapes):
    def before_run():
        if shapes:
            raise InterruptedError

    ranker, call.before_run = Ranker(stored_bundle("dien")), before_run
    with pytest.raises(InterruptedError):
        ranker.score(**random_request(ranker.bundle, 4000, 5, np.random.default_rng(0)))
    assert shapes == [(1, 1024)]


def test_unknown_ids_are_counted_but_not_missing_values_or_the_catalogues(stored_bundle, call):
    ranker = Ranker(stored_bundle("dien"))
    ranker.score(
        user={"age": 3, "tastes": ["a", "?", "c"], "city": None},
        history={"item_id": ["7", "gone"], "rating": [None, 1]},
        candidates={"item_id": ["5", None, "new", 11] * 2000},
    )
    assert call.ids[ranker.bundle.checksum] == {
        "user.tastes": (3, 1),
        "user.city": (0, 0),
        "history.item_id": (2, 1),
        "candidate.item_id": (6000, 2000),
    }
