"""Users' models: with tables of every kind, and with several labels."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from ctr_infer import DataOptions, Ranker, TrainingOptions, export_run, train
from ctr_infer.export.verify.compare import VerificationError
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.layers.fields import Fields
from ctr_infer.layers.table import Table
from ctr_infer.models import MODELS, RankingModel
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import Label


class WithTables(RankingModel):
    """Overrides nothing but `forward`."""

    def __init__(self, schema, settings):
        super().__init__(schema, settings)
        size = {each.name: each.size for each in schema.columns}
        self.items = Table(nn.Parameter(torch.randn(size["item_id"], 8) / 10))
        self.users = nn.Embedding(size["user_id"], 8)

    def forward(self, batch):
        users = self.users(batch.user["user_id"]).unsqueeze(1)
        return (users * self.items.lookup(batch.candidate["item_id"])).sum(2)


class WithEveryKind(WithTables):
    def __init__(self, schema, settings):
        super().__init__(schema, settings)
        self.item = FieldEmbedding(schema.with_role("item"), 2)
        self.fields = Fields([e for e in schema.inputs() if e.column.role == "item"], 2, "log")

    def forward(self, batch):
        fields = sum(group.sum((2, 3)) for group in self.fields(batch))
        return super().forward(batch) + fields + self.item(batch.candidate).sum(2)


def test_a_model_of_one_label_exports_its_own_score(run_of):
    class WithOdds(WithTables):
        def score(self, batch):
            return self(batch).exp()

    run = run_of("dien")
    model = WithOdds(run.model.schema, run.model.settings).eval()
    batch = Batch.from_inputs(random_inputs(model.inputs, 2, 3, 0, np.random.default_rng(0)))
    torch.testing.assert_close(model.infer(batch), {"score": model(batch).exp()})


@pytest.mark.parametrize(("model", "reads_history"), [(WithTables, False), (WithEveryKind, True)])
def test_a_model_with_tables_trains_and_exports(
    model, reads_history, small_log, tmp_path, monkeypatch
):
    monkeypatch.setitem(MODELS, "own", model)
    options = TrainingOptions(epochs=1, threads=1)
    run = train("own", tmp_path / "run", DataOptions(small_log, max_history=5), options=options)
    bundle = export_run(run, tmp_path / "bundle", embedding_precision="fp16")
    assert bundle.manifest["embeddings"]["fp32_bytes"] >= sum(
        each.nbytes for each in (run.model.items.table, run.model.users.weight)
    )
    if reads_history:
        assert {"user.user_id", "history.item_id", "candidate.category_id"} < {*bundle.input_names}
        return
    assert bundle.input_names == ("user.user_id", "candidate.item_id")
    scores = Ranker(bundle.folder).score(user={"user_id": "new"}, candidates={"item_id": ["new"]})
    logit = run.model.users.weight[1] @ run.model.items.table[1]  # the rows for "unknown"
    np.testing.assert_allclose(scores, logit.sigmoid().item(), atol=1e-3)


class TwoLabels(RankingModel):
    def __init__(self, schema, settings):
        super().__init__(schema, settings)
        self.embed = FieldEmbedding(schema.columns, 8)
        self.head = nn.Linear(self.embed.width, 2)

    def forward(self, batch):
        first, second = self.head(self.embed(batch.candidate)).unbind(2)
        return {"buy": second, "click": first}


@pytest.fixture
def two_labels(table_run):
    schema = replace(table_run.model.schema, labels=(Label("click", "click"), Label("buy", "buy")))
    torch.manual_seed(0)
    model = TwoLabels(schema, TwoLabels.Settings())
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.2)
    manifest = table_run.manifest | {"schema": schema.to_dict()}
    return replace(table_run, model=model, manifest=manifest)


@pytest.mark.parametrize("form", ["portable", "raw_ids"])
def test_every_label_has_an_output(form, two_labels, tmp_path, pytestconfig):
    bundle = export_run(two_labels, tmp_path / "b", embedding_precision="int8", **{form: True})
    assert bundle.outputs == ("score", "score.buy")
    vectors = bundle.test_vectors()
    assert np.abs(vectors["request"]["score"] - vectors["request"]["score.buy"]).max() > 0.01
    assert vectors["no-candidates"]["score.buy"].shape == (2, 0)
    replay = [sys.executable, pytestconfig.rootpath / "tools/clients/replay.py", bundle.folder]
    subprocess.run(replay, check=True)


def test_a_wrong_second_output_is_an_error(two_labels, tmp_path):
    scores = two_labels.model.scores

    def wrong_in_pytorch(batch):
        right = scores(batch)
        return right if torch.onnx.is_in_onnx_export() else right | {"buy": right["buy"] + 2e-5}

    two_labels.model.scores = wrong_in_pytorch
    with pytest.raises(VerificationError, match=r"its score\.buy is"):
        export_run(two_labels, tmp_path / "b")
