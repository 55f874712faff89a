"""A ranker of two labels, in Python, on the command line and over HTTP."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput

from ctr_infer import InputError, Ranker, Recommender, Retriever, Run, export_run, load_run
from ctr_infer.cli.retrieve import main
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.models import RankingModel
from ctr_infer.schema import Label


class TwoLabels(RankingModel):
    def __init__(self, schema, settings):
        super().__init__(schema, settings)
        self.embed = FieldEmbedding(
            [each for each in schema.columns if each.name == schema.item], 4
        )
        self.head = torch.nn.Linear(self.embed.width, 2)

    @property
    def inputs(self):
        return tuple(each for each in self.schema.inputs() if each.name == "candidate.item_id")

    def forward(self, batch):
        return dict(
            zip(["click", "buy"], self.head(self.embed(batch.candidate)).unbind(2), strict=True)
        )


@pytest.fixture(scope="module")
def two_labels(stored_bundle):
    run = load_run(stored_bundle("dien", "run"))
    schema = replace(run.model.schema, labels=(Label("click", "click"), Label("buy", "buy")))
    torch.manual_seed(0)
    model = TwoLabels(schema, TwoLabels.Settings())
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.5)
    run = replace(run, model=model, manifest=run.manifest | {"schema": schema.to_dict()})
    with patch.object(Run, "validation_sample", return_value=[]):  # which is of DIEN's inputs
        yield run


@pytest.fixture(scope="module")
def ranker(two_labels, tmp_path_factory):
    return Ranker(export_run(two_labels, tmp_path_factory.mktemp("labels") / "two").folder)


@pytest.fixture(scope="module")
def truth(two_labels, ranker):
    """`truth(ids)` is PyTorch's scores, by label."""

    def truth(ids):
        indices = ranker.bundle.encoding.encode("item_id", ids)[None]
        scores = two_labels.model.scores(Batch.from_inputs({"candidate.item_id": indices}))
        return {label: each[0].detach().numpy() for label, each in scores.items()}

    return truth


def test_scores_come_by_label_and_score_is_the_firsts(ranker, truth):
    ids = [n % 40 for n in range(5000)]
    scores = ranker.scores(candidates={"item_id": ids})
    assert list(scores) == ["click", "buy"]
    for label, expected in truth(ids).items():
        np.testing.assert_allclose(scores[label], expected, atol=1e-5)
    np.testing.assert_array_equal(ranker.score(candidates={"item_id": ids}), scores["click"])


def test_the_server_gives_every_output(serving, ranker, truth):
    ids = ["5", "11", "7"]
    expected = dict(zip(["score", "score.buy"], truth(ids).values(), strict=True))
    indices = ranker.bundle.encoding.encode("item_id", ids)[None]
    inputs = [InferInput("candidate.item_id", [1, 3], "INT64").set_data_from_numpy(indices)]
    mixed = [InferRequestedOutput("score.buy"), InferRequestedOutput("score", binary_data=False)]
    with serving(ranker.bundle.folder) as server, InferenceServerClient(server.address) as client:
        answer = server.ask("/score", {"candidates": {"item_id": ids}}).json
        results = [client.infer("two", inputs, outputs=each) for each in (None, mixed)]
        assert client.infer("two", inputs, outputs=mixed[:1]).as_numpy("score") is None
        assert [each["name"] for each in server.ask(server.model).json["outputs"]] == [*expected]
    assert answer["scores"] == answer["score"]
    for name, scores in expected.items():
        for found in answer[name], *(each.as_numpy(name)[0] for each in results):
            np.testing.assert_allclose(found, scores, atol=1e-5)


def test_weights_order_a_list_by_their_sum(serving, stored_bundle, ranker, truth, capsys):
    retriever, weights = Retriever(stored_bundle("sdm")), {"click": 0.5, "buy": -2}
    request = {"user": dict.fromkeys(["age", "tastes", "city"]), "history": {}}
    ids = retriever.top(**request, k=200)[0]
    labels = truth(ids)
    sums = 0.5 * labels["click"] - 2 * labels["buy"]
    best = np.argsort(-sums)[:5]
    expected = [ids[each] for each in best]

    found, scores = Recommender(retriever, ranker, weights=weights).top(**request, k=5)
    assert found == expected != Recommender(retriever, ranker).top(**request, k=5)[0]
    np.testing.assert_allclose(scores, sums[best], atol=1e-5)

    folders = retriever.bundle.folder, "--rank-with", ranker.bundle.folder
    with serving(*folders) as server:
        answer = server.ask("/recommend", request | {"k": 5, "weights": weights}).json
    assert answer["items"] == expected
    for name, each in {
        "scores": sums,
        "score": labels["click"],
        "score.buy": labels["buy"],
    }.items():
        np.testing.assert_allclose(answer[name], each[best], atol=1e-5)

    with pytest.raises(SystemExit, match="0"):
        main([*map(str, folders), "--top=5", "--weight=click=0.5", "--weight=buy=-2"])
    assert capsys.readouterr().out.split()[2::2] == expected


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ({"like": 1}, "no label 'like' to weigh; it has click, buy"),
        ({"buy": float("nan")}, "finite number"),
        ({"buy": "2"}, "finite number"),
        ({"buy": 0}, "other than 0"),
        ({}, "other than 0"),
    ],
)
def test_weights_that_give_no_order_are_refused(stored_bundle, ranker, weights, cause):
    with pytest.raises(InputError, match=cause):
        Recommender(Retriever(stored_bundle("sdm")), ranker, weights=weights)
