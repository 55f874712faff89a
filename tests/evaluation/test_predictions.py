"""Our metrics against scikit-learn's."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score

from ctr_infer.evaluation.predictions import Predictions

# Few distinct logits and users, so that ties and one-class users are common.
ROW = st.tuples(
    st.sampled_from([-3.0, -0.5, -0.0, 0.0, 0.25, 4.0]),
    st.sampled_from([0.0, 1.0]),
    st.sampled_from([1.0, 1.0, 0.5, 7.0, 0.0]),
    st.integers(0, 4),
)
BOTH_LABELS = [(0.1, 0.0, 1.0, 2), (0.3, 1.0, 1.0, 2)]
ROWS = st.lists(ROW, max_size=40).map(lambda rows: rows + BOTH_LABELS)


def predictions(rows):
    return Predictions(*map(np.array, zip(*rows, strict=True)))


@given(ROWS)
def test_auc_and_log_loss_agree_with_scikit_learn(rows):
    ours = predictions(rows)
    probabilities = 1 / (1 + np.exp(-ours.logits))
    weighted = {"sample_weight": ours.weights}
    assert ours.auc().value == pytest.approx(roc_auc_score(ours.labels, ours.logits, **weighted))
    assert ours.metrics()["logloss"] == pytest.approx(
        log_loss(ours.labels, probabilities, **weighted)
    )


@given(ROWS)
def test_per_user_auc_is_the_row_weighted_mean_over_users_with_both_labels(rows):
    aucs, sizes = [], []
    for user in range(5):
        own = [row for row in rows if row[3] == user and row[2] > 0]
        if len({row[1] for row in own}) == 2:
            logits, labels, weights, _ = zip(*own, strict=True)
            aucs.append(roc_auc_score(labels, logits, sample_weight=weights))
            sizes.append(sum(weights))
    assert predictions(rows).metrics()["gauc"] == pytest.approx(np.average(aucs, weights=sizes))


@given(ROWS)
def test_figures_within_a_request_are_means_over_requests_with_both_labels(rows):
    aucs, ndcgs, sizes = [], [], []
    for request in range(5):
        own = [row for row in rows if row[3] == request and row[2] > 0]
        if len({row[1] for row in own}) == 2:
            logits, labels, weights, _ = zip(*own, strict=True)
            aucs.append(roc_auc_score(labels, logits, sample_weight=weights))
            ndcgs.append(ndcg_score([labels], [logits]))
            sizes.append(sum(weights))
    ours = predictions(rows)
    found = replace(ours, users=ours.users // 2, requests=ours.users).metrics()
    assert found["request_auc"] == pytest.approx(np.average(aucs, weights=sizes))
    assert found["request_ndcg"] == pytest.approx(np.mean(ndcgs))


def test_per_user_auc_is_absent_when_no_user_has_both_labels():
    figures = predictions([(0.0, 0.0, 1.0, 0), (1.0, 1.0, 1.0, 1)]).metrics()
    assert (figures["auc"], figures["gauc"]) == (1.0, None)


def test_a_confident_mistake_has_a_finite_log_loss():
    assert predictions([(1e4, 0.0, 1.0, 0), (1e4, 1.0, 1.0, 0)]).metrics()["logloss"] == 5e3


def test_calibration_pairs_the_mean_score_with_the_share_of_positives():
    low, high = np.log(1 / 3), np.log(4)
    rows = [(high, 1, 1.0, 0), (low, 0, 3.0, 0), (high, 1, 1.0, 0), (low, 1, 1.0, 0)]
    predicted, observed = predictions(rows).calibration(bins=2)
    assert predicted == pytest.approx([0.25, 0.8])
    assert observed == pytest.approx([0.25, 1.0])


def test_many_rows_are_measured_in_pieces_with_little_memory(monkeypatch):
    rng, count = np.random.default_rng(0), 200_000
    logits, labels = rng.normal(size=count).round(2), rng.random(count) < 0.1
    fields = logits + labels, labels, rng.random(count), rng.integers(5000, size=count)
    ours = Predictions(*map(np.asarray, fields, (np.float32, bool, np.float32, np.uint32)))
    at_once = ours.metrics()
    monkeypatch.setattr("ctr_infer.evaluation.predictions.ROWS_AT_ONCE", 3001)
    tracemalloc.start()
    in_pieces, _ = ours.metrics(), ours.calibration()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert in_pieces == pytest.approx(at_once)
    assert at_once["auc"] == pytest.approx(
        roc_auc_score(labels, ours.logits, sample_weight=ours.weights)
    )
    assert peak < 30 * count
