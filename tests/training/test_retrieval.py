"""The retrieval task: its loss, its rows and its metrics."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from ctr_infer import DataOptions, InputError, TrainingOptions, compare, train
from ctr_infer.data import load_dataset
from ctr_infer.evaluation.lists import DEPTH, NOTHING, Ranks
from ctr_infer.layers.batch import Batch
from ctr_infer.models import MODELS
from ctr_infer.schema import FIRST_ID
from ctr_infer.training.objectives import catalogue, objective_of, sampled_softmax
from ctr_infer.training.objectives.catalogue import best_unseen, catalogue_vectors


@pytest.fixture(scope="module")
def dataset(small_log, tmp_path_factory):
    return load_dataset(
        DataOptions(small_log, max_history=5, split="random"),
        tmp_path_factory.mktemp("data"),
        seed=0,
    )


@pytest.mark.parametrize("name", ["youtube-dnn", "two-tower"])
def test_sampled_and_in_batch_losses_are_near_the_full_softmaxs(dataset, name):
    torch.manual_seed(0)
    model = MODELS[name](dataset.schema, MODELS[name].Settings(embedding_dim=8)).eval()
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.3)
    objective = objective_of(model, dataset, torch.device("cpu"))
    rows = objective.train.batches(2048, 0)[0]
    trained = len(dataset.encoding.item_vocabulary) - FIRST_ID
    items = catalogue_vectors(model, dataset.encoding)[:trained]
    logits = model(Batch.from_inputs(rows.inputs)) @ items.T
    full = functional.cross_entropy(logits, torch.as_tensor(rows.items[:, 0] - FIRST_ID))
    (estimate,) = objective.losses(model, rows, np.random.default_rng(0)).values()
    assert estimate.item() == pytest.approx(full.item(), abs=0.06)


@pytest.mark.parametrize("only_new", [False, True])
def test_a_small_skewed_samples_denominator_is_unbiased(small_log, only_new, monkeypatch, tmp_path):
    """Against a loop over the items that existed at each row's time, with their trends then."""
    monkeypatch.setattr(sampled_softmax, "NEGATIVES", 64)
    dataset, rng = load_dataset(DataOptions(small_log), tmp_path, seed=0), np.random.default_rng(0)
    torch.manual_seed(0)
    model = MODELS["youtube-dnn"](dataset.schema, MODELS["youtube-dnn"].Settings(4)).eval()
    for parameter in model.requires_grad_(False).parameters():
        parameter.normal_(0, 0.5)
    positives, trends = dataset.next_items()[0], dataset.items.trends()
    softmax = sampled_softmax.SampledSoftmax(model, dataset, trends, only_new=only_new)
    rows = positives.batches(12, 0)[0]
    batch, items = Batch.from_inputs(rows.inputs), np.asarray(softmax.items)
    totals = [softmax.estimate(model, batch, rows, rng).log_total.exp() for _ in range(500)]

    vectors = model.item_vectors(catalogue.item_columns(dataset.encoding, items, None))
    for row, (user, found) in enumerate(zip(model(batch), sum(totals) / 500, strict=True)):
        codes = torch.as_tensor(trends.codes[trends.periods(rows.times[row]), items])
        logits = (vectors + model.item_popularity.features(codes) @ model.trend) @ user
        seen = np.isin(items, rows.inputs["history.item_id"][row]) & only_new
        full = logits[(dataset.births[items] < rows.times[row]) & ~seen].exp().sum()
        assert found.item() == pytest.approx(full.item(), rel=0.04)


def test_a_horizon_draws_among_the_users_own_later_training_events(tmp_path):
    lines = [f"{user},{user}{step},{step}" for user in "abc" for step in range(7)]
    (tmp_path / "log.csv").write_text("\n".join(["user_id,item_id,position", *lines]))
    dataset = load_dataset(DataOptions(tmp_path / "log.csv"), tmp_path / "data", seed=0)
    ids, pairs = dataset.encoding.catalogue.rows.ids, set()
    for seed in range(40):
        (rows,) = dataset.next_items(3)[0].batches(100, seed)
        found = zip(rows.users, rows.inputs["history_length"], rows.items[:, 0], strict=True)
        pairs |= {(user, length, ids[row - FIRST_ID]) for user, length, row in found}
    assert len({(user, item[0]) for user, _, item in pairs}) == 3
    steps = {(length, int(item[1])) for _, length, item in pairs}
    assert steps == {(a, b) for a in range(5) for b in range(a, min(a + 3, 5))}


def test_metrics_are_those_worked_out_by_hand():
    lists = np.tile(np.arange(DEPTH), (4, 1))
    lists[3, 1:] = NOTHING
    metrics = Ranks(lists, np.array([0, 2, 14, 99]), np.arange(4), catalogue=100).metrics()
    expected = {"hr@10": 0.5, "ndcg@10": 1.5 / 4, "hr@50": 0.75, "ndcg@50": 1.75 / 4}
    assert metrics == pytest.approx(expected | {"coverage@10": 0.1, "repeats": 0})


def test_lists_are_a_full_sorts_however_the_catalogue_is_cut(monkeypatch):
    monkeypatch.setattr(catalogue, "ITEMS_AT_ONCE", 17)
    users, items = torch.randn(3, 4), torch.randn(70, 4)
    seen = [np.array([-1, 70]), np.array([3, 3, 40]), np.arange(68)]
    for user, own, found in zip(
        users, seen, best_unseen(users, items, [each + FIRST_ID for each in seen]), strict=True
    ):
        order = [
            each + FIRST_ID
            for each in (items @ user).argsort(descending=True).tolist()
            if each not in own
        ]
        assert found.tolist() == (order + [NOTHING] * DEPTH)[:DEPTH]


def test_two_tower_learns_from_a_tables_own_negatives(tmp_path):
    """Every user has every item as a positive at times, so only the labels tell them apart."""
    rng = np.random.default_rng(0)
    users, items = rng.integers(12, size=(2, 3000))
    labels = rng.random(3000) < np.where(users % 3 == items % 3, 0.9, 0.1)
    lines = [f"u{u},i{i},{y:d}" for u, i, y in zip(users, items, labels, strict=True)]
    (tmp_path / "table.csv").write_text("\n".join(["segment,item_id,label", *lines]))
    data = DataOptions(tmp_path / "table.csv", user_columns=["segment"])
    options = TrainingOptions(epochs=6, threads=1)
    run = train("two-tower", tmp_path / "run", data, settings={"embedding_dim": 8}, options=options)
    ids = np.array([int(each[1:]) for each in run.encoding.catalogue.rows.ids])
    inputs = {"user.segment": run.encoding.encode("segment", [f"u{u}" for u in range(12)])}
    best = (
        run.model(Batch.from_inputs(inputs)) @ catalogue_vectors(run.model, run.encoding).T
    ).argmax(1)
    assert (ids[best] % 3 == np.arange(12) % 3).all()


def test_rankers_and_retrieval_models_are_not_compared(tmp_path):
    with pytest.raises(InputError, match="no metric in common"):
        compare(["sdm", "dien"], tmp_path)
