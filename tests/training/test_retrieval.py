"""The retrieval task: its loss, its rows and its metrics."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from ctr_infer import DataOptions, InputError, TrainingOptions, compare, train
from ctr_infer.data import load_dataset
from ctr_infer.layers.batch import Batch
from ctr_infer.models import MODELS
from ctr_infer.schema import FIRST_ID
from ctr_infer.training.objectives import objective_of, ranks
from ctr_infer.training.objectives.ranks import DEPTH, NOTHING, Ranks, best_unseen
from ctr_infer.training.objectives.retrieval import catalogue_vectors
from ctr_infer.training.objectives.sampled_softmax import places_of, sampled_softmax

LOGITS = torch.randn(3, 20, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
TARGETS = np.array([0, 7, 19])
FULL = functional.cross_entropy(LOGITS, torch.as_tensor(TARGETS), reduction="none")
SKEWED = (1 / np.arange(1, 21)) / (1 / np.arange(1, 21)).sum()


def loss_of(sample, weights, left_out=None):
    left_out = left_out or places_of(TARGETS[:, None], sample)
    positives = LOGITS[range(3), TARGETS]
    return sampled_softmax(positives, LOGITS[:, sample], torch.as_tensor(weights), left_out)


def test_a_sample_of_everything_gives_the_full_softmax_only_if_the_target_is_left_out_of_it():
    everything, nowhere = np.arange(20), (np.zeros(0, int),) * 2
    torch.testing.assert_close(loss_of(everything, np.ones(20)), FULL)
    assert (loss_of(everything, np.ones(20), nowhere) > FULL + 1e-3).all()


def test_the_correction_makes_a_skewed_samples_denominator_unbiased():
    rng, corrected, plain = np.random.default_rng(0), [], []
    for _ in range(3000):
        sample, counts = np.unique(rng.choice(20, 16, p=SKEWED), return_counts=True)
        corrected.append(loss_of(sample, counts / (16 * SKEWED[sample])).exp())
        plain.append(loss_of(sample, counts * 20 / 16).exp())
    torch.testing.assert_close(torch.stack(corrected).mean(0), FULL.exp(), rtol=0.03, atol=0)
    assert not torch.allclose(torch.stack(plain).mean(0), FULL.exp(), rtol=0.1)


def test_a_sample_of_only_the_target_costs_nothing_and_has_a_finite_gradient():
    logits = torch.ones(1, 1, requires_grad=True)
    loss = sampled_softmax(logits[0], logits, torch.ones(1), (np.zeros(1, int),) * 2)
    assert (loss.item(), torch.autograd.grad(loss, logits)[0].item()) == (0, 0)


@pytest.fixture(scope="module")
def dataset(small_log, tmp_path_factory):
    return load_dataset(
        DataOptions(small_log, max_history=5), tmp_path_factory.mktemp("data"), seed=0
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
    metrics = Ranks(lists, np.array([0, 2, 14, 99]), catalogue=100).metrics()
    expected = {"hr@10": 0.5, "ndcg@10": 1.5 / 4, "hr@50": 0.75, "ndcg@50": 1.75 / 4}
    assert metrics == pytest.approx(expected | {"coverage@10": 0.1, "repeats": 0})


def test_lists_are_a_full_sorts_however_the_catalogue_is_cut(monkeypatch):
    monkeypatch.setattr(ranks, "ITEMS_AT_ONCE", 17)
    users, items = torch.randn(3, 4), torch.randn(70, 4)
    seen = [np.array([-1, 70]), np.array([3, 3, 40]), np.arange(68)]
    for user, own, found in zip(users, seen, best_unseen(users, items, seen), strict=True):
        order = [
            each for each in (items @ user).argsort(descending=True).tolist() if each not in own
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
