"""What the feature-interaction models learn, and the schemas at the edge of what they take."""

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from variety import SEQUENCE_MODELS, TABLE_MODELS, make

from ctr_infer import DataOptions, InputError, TrainingOptions
from ctr_infer.data import load_dataset
from ctr_infer.layers.batch import Batch
from ctr_infer.models import MODELS
from ctr_infer.reporter import SILENT
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import Column, Kind, Layout, Role, Schema
from ctr_infer.training.device import repeatable
from ctr_infer.training.phases import trainers

OF_PAIRS = ["pnn", "afm", "onn", "fibinet"]
CPU = torch.device("cpu")


def table(*kinds):
    columns = (Column(f"c{i}", Role.CANDIDATE, kind, 6) for i, kind in enumerate(kinds))
    return Schema(Layout.TABLE, tuple(columns))


def read(folder, columns, **options):
    rows = np.column_stack(list(columns.values()))
    np.savetxt(folder / "rows.csv", rows, "%s", ",", header=",".join(columns), comments="")
    return load_dataset(DataOptions(folder / "rows.csv", **options), folder / "prepared", seed=0)


def fitted(name, dataset, **options):
    with repeatable(0, 1, CPU):
        model = MODELS[name](dataset.schema, MODELS[name].Settings())
        for trainer in trainers(model, dataset, TrainingOptions(**options), SILENT):
            trainer.fit()
    return model.eval()


@torch.no_grad()
def scores(model, inputs):
    return model.eval().score(Batch.from_inputs(inputs)).numpy()


@pytest.fixture(scope="module")
def parity(tmp_path_factory):
    """The label is whether `a + c` is odd, of which neither says anything alone."""
    a, b, c, d = np.random.default_rng(0).integers(6, size=(4, 3000))
    columns = {"label": (a + c) % 2, "a": a, "b": b, "c": c, "d": d}
    return read(tmp_path_factory.mktemp("parity"), columns, categories=list("abcd"))


@pytest.mark.parametrize("name", TABLE_MODELS)
def test_all_but_the_linear_model_learn_a_pure_interaction(name, parity):
    (rows,) = parity.test.batches(10**6)
    predicted = scores(fitted(name, parity, epochs=20), rows.inputs)
    auc = roc_auc_score(rows.labels.ravel(), predicted.ravel())
    assert abs(auc - 0.5) < 0.1 if name == "lr" else auc > 0.9


def test_an_mlp_learns_pairs_of_ids_by_default_and_stays_calibrated(tmp_path):
    """Each of 300 people has three favourites among 600 things. Ids alone give an AUC of 0.7."""
    count, rng = 15_000, np.random.default_rng(0)
    favourites = (600 * rng.random((300, 3)) ** 2).astype(int)
    who, label = rng.integers(300, size=count), rng.random(count) < 0.3
    is_favourite = label & (rng.random(count) < 0.9)
    own, other = favourites[who, rng.integers(3, size=count)], rng.integers(600, size=count)
    idle = dict(zip("abc", rng.integers(6, size=(3, count)), strict=True))
    columns = {"who": who, "what": np.where(is_favourite, own, other)} | idle
    dataset = read(tmp_path, {"label": label.astype(int)} | columns, categories=list(columns))
    (rows,) = dataset.test.batches(10**6)
    model, labels = fitted("dcn", dataset), rows.labels.ravel()
    predicted = scores(model, rows.inputs).ravel()
    assert roc_auc_score(labels, predicted) > 0.88
    assert predicted.mean() == pytest.approx(labels.mean(), abs=0.02)
    model.correction = None
    assert log_loss(labels, predicted) < log_loss(labels, scores(model, rows.inputs).ravel()) - 0.02


@pytest.mark.parametrize("name", TABLE_MODELS)
@pytest.mark.parametrize(
    "schema",
    [
        table(Kind.CATEGORY),
        table(Kind.NUMBER),
        table(Kind.CATEGORY, Kind.LIST),
        table(Kind.NUMBER, Kind.NUMBER, Kind.NUMBER),
    ],
    ids=["one category", "one number", "no number", "only numbers"],
)
def test_a_meagre_table_works_or_is_refused_with_the_reason(name, schema):
    if name in OF_PAIRS and len(schema.columns) == 1:
        with pytest.raises(InputError, match="pairs of fields, and the data has only one"):
            make(name, schema)
        return
    model = make(name, schema)
    inputs = random_inputs(model.inputs, 30, 2, 0, np.random.default_rng(0))
    assert set(inputs) == {f"candidate.{each.name}" for each in schema.columns}
    logits, losses = model.training_step(Batch.from_inputs(inputs), None)
    own_loss = sum(losses.values())
    (logits.sum() + own_loss).backward()
    assert all(each.grad.isfinite().all() for each in model.parameters())
    assert scores(model, inputs).std() > 0
    unknown = {k: np.full_like(v, np.nan if v.dtype.kind == "f" else 1) for k, v in inputs.items()}
    assert np.isfinite(scores(model, unknown)).all()


@pytest.mark.parametrize("name", SEQUENCE_MODELS)
def test_a_sequence_model_says_that_a_table_has_no_history(name):
    with pytest.raises(InputError, match="history, and a table has none"):
        make(name, table(Kind.CATEGORY))


def test_youtube_ranker_scores_expected_watch_time(tmp_path):
    count, rng = 200_000, np.random.default_rng(0)
    genre, length = rng.integers(3, size=count), rng.lognormal(4, 0.5, count).round(1)
    chance, seconds = np.array([0.02, 0.03, 0.04]), np.array([0.3, 0.9, 0.5])[genre] * length
    click = rng.random(count) < chance[genre]
    watched = (click * seconds * rng.uniform(0.8, 1.2, count)).round(1)
    columns = {"click": click.astype(int), "genre": genre, "length": length, "watched": watched}
    dataset = read(tmp_path, columns, weight="watched")
    inputs = {
        "candidate.genre": dataset.encoding.encode("genre", genre[:3000])[None],
        "candidate.length": dataset.encoding.encode("length", length[:3000])[None],
    }
    predicted = scores(fitted("youtube-ranker", dataset), inputs)[0]
    errors = predicted / (chance[genre] * seconds)[:3000] - 1
    assert np.abs(errors).mean() < 0.05


def test_fnn_starts_from_a_fitted_factorisation_machine(parity):
    model = MODELS["fnn"](parity.schema, MODELS["fnn"].Settings())
    stages = trainers(model, parity, TrainingOptions(epochs=12), SILENT)
    with repeatable(0, 1, CPU):
        first = next(stages)
        best, _ = first.fit()
    assert isinstance(first.model, MODELS["fm"])
    assert best.valid["auc"] > 0.9
    assert set(first.model.parameters()) < set(next(stages).model.parameters())


def test_plm_is_a_mixture_of_logistic_regressions_with_two_penalties():
    model = make("plm", table(Kind.CATEGORY, Kind.CATEGORY), regions=3, l1=2, l21=5)
    inputs = {"candidate.c0": [[2]], "candidate.c1": [[4]]}
    bias, theta = (each.detach().numpy() for each in model.parameters())
    u, w = np.split(theta[2] + theta[6 + 4], 2)
    chance = sum(np.exp(u[k]) / np.exp(u).sum() / (1 + np.exp(-bias - w[k])) for k in range(3))
    logit, penalties = model.training_step(Batch.from_inputs(inputs), None)
    penalty = sum(penalties.values())
    assert (scores(model, inputs).item(), logit.sigmoid().item()) == pytest.approx((chance, chance))
    expected = sum(2 * np.abs(row).sum() + 5 * np.sqrt(row @ row) for row in theta)
    assert penalty.item() == pytest.approx(expected)


def test_named_crosses_are_the_only_ones():
    model = make("wide-deep", table(*[Kind.CATEGORY] * 3), crosses="C0 * c2")
    assert [each.name for each in model.crossed.rows.columns] == ["c0", "c2"]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("wide-deep", {"crosses": "c0*c2"}, r"'c0\*c2' must join two or more categories.*c0, c1"),
        ("deepfm", {"hidden": "64,0"}, "hidden must be sizes"),
        ("autoint", {"heads": 5}, "5 heads cannot share a width of 32"),
    ],
)
def test_a_setting_that_cannot_work_is_named(name, settings, message):
    with pytest.raises(InputError, match=message):
        make(name, table(Kind.CATEGORY, Kind.CATEGORY, Kind.NUMBER), **settings)
