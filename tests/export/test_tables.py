"""Every feature-interaction model, from a file to a verified bundle. Each is exported once."""

import numpy as np
import pytest
import torch
from variety import TABLE_MODELS

from ctr_infer import DataOptions, Ranker, TrainingOptions, export_run, train
from ctr_infer.layers.batch import Batch
from ctr_infer.runtime.request import ARGUMENT

COLUMNS = {
    "click": lambda user, item, rng: int(rng.random() < 0.2 + 0.5 * (item % 2)),
    "user_id": lambda user, item, rng: user,
    "item_id": lambda user, item, rng: item,
    "tags": lambda user, item, rng: f"t{item % 3}|u{item % 4}",
    "price": lambda user, item, rng: "" if item % 7 == 0 else item / 4,
    "size": lambda user, item, rng: item % 2 + rng.normal(),
    "timestamp": lambda user, item, rng: 1_700_000_000 + rng.integers(10**6),
}
EVERY_KIND = ["user_id", "tags", "price", "timestamp"]

# The fields are a shared layer and slow to export, so other data is spread among the models.
OTHER_DATA = {
    "youtube-ranker": ["user_id", "item_id", "tags", "price", "timestamp"],  # with a history
    "wide-deep": ["user_id", "item_id"],  # no number
    "lr": ["item_id"],  # one field
    "fm": ["price", "size"],  # only numbers
}
SETTINGS = {
    "pnn": {"product": "both", "numbers": "bins"},
    "autoint": {"mlp": True, "layers": 1},
    "wide-deep": {"history": False},
}
UNKNOWN = {"category": ("new", 1), "list": (["new"], [1]), "number": (None, np.nan)}
UNKNOWN["time"] = (None, -(2**63))


@pytest.mark.parametrize("model", TABLE_MODELS)
def test_it_trains_exports_and_scores_a_row_of_which_nothing_is_known(model, tmp_path, monkeypatch):
    monkeypatch.setattr("ctr_infer.training.job.draw_training", lambda *arguments: None)
    names, rng = ["click", *OTHER_DATA.get(model, EVERY_KIND)], np.random.default_rng(0)
    pairs = rng.integers(18, size=(400, 2))
    rows = [names, *([COLUMNS[name](*pair, rng) for name in names] for pair in pairs)]
    (tmp_path / "rows.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    run = train(
        model,
        tmp_path / "run",
        DataOptions(tmp_path / "rows.csv", max_history=5),
        settings={"clock": True} | SETTINGS.get(model, {}),
        options=TrainingOptions(epochs=4, batch_size=32, learning_rate=0.02, threads=1),
    )
    assert {each.column.name for each in run.model.inputs} == set(names[1:])
    bundle = export_run(run, tmp_path / "bundle")
    assert bundle.manifest["export_error"]["unfused"] <= 1e-5
    assert bundle.test_vectors()["request"]["score"].std() > 1e-3
    assert ("history_length" in bundle.input_names) == (model == "youtube-ranker")

    request, inputs = {argument: {} for argument in ARGUMENT.values()}, {"history_length": [1]}
    for each in run.model.inputs:
        raw, encoded = UNKNOWN[each.column.kind]
        if each.group in ("history", "candidate"):
            raw, encoded = [raw], [encoded]
        request[ARGUMENT[each.group]][each.column.name], inputs[each.name] = raw, [encoded]
    with torch.no_grad():
        expected = run.model.score(Batch.from_inputs(inputs))[0]
    scores = Ranker(bundle.folder).score(**request)
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-5, equal_nan=False)
