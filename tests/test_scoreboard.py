"""The scoreboard's own arithmetic, on which every claim of quality rests."""

import json
import runpy
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from sklearn.metrics import ndcg_score, roc_auc_score


@pytest.fixture
def board(pytestconfig, monkeypatch):
    """`board(name)` is that module of the scoreboard, which is not installed."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(pytestconfig.rootpath)])
    return lambda name: import_module(f"benchmarks.scoreboard.{name}")


def impressions(count=300):
    rng = np.random.default_rng(0)
    columns = {"user_id": 9, "item_id": 7, "request_id": 60, "click": 2, "timestamp": 150}
    rows = pd.DataFrame({name: rng.integers(size, size=count) for name, size in columns.items()})
    rows["timestamp"] = pd.to_datetime(rows.timestamp, unit="s")
    return rows.sort_values("timestamp", ignore_index=True)


def test_a_list_is_measured_by_the_usual_definitions(board):
    measure, ids, wanted = board("lists").measure, list("abcd"), set("bde")
    expected = {"hr": 1, "precision": 2 / 4, "recall": 2 / 3, "mrr": 1 / 2}
    expected["ndcg"] = ndcg_score([[0, 1, 0, 1, 1]], [[5, 4, 3, 2, 1]], k=4)
    assert {name: measure(name, ids, wanted, 4) for name in expected} == pytest.approx(expected)
    assert {measure(name, ids, {"z"}, 4) for name in expected} == {0}


def test_auc_within_requests_is_the_mean_of_their_own(board):
    rows = impressions()
    mixed = (each for _, each in rows.groupby("request_id") if each.click.nunique() == 2)
    expected = np.mean([roc_auc_score(each.click, each.item_id) for each in mixed])
    found = board("labelled").auc_within(rows.request_id, rows.click.values, rows.item_id.values)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(("live", "window", "delay"), [(True, np.inf, 0), (False, 60, 5)])
def test_a_running_rate_knows_only_what_came_before(board, live, window, delay):
    rows, cut = impressions(), 200
    task = board("labelled").LabelledTask(rows, cut, ["click"], [], {}, {"time": "timestamp"})
    how = {"live": live, "window": window, "delay": delay}
    rates = board("labelled_baselines").running_rates(task, ["item_id"], **how)
    known = rows if live else rows[:cut]
    for row, found in zip(rows.itertuples(), rates.click, strict=True):
        ages = (row.timestamp - known.timestamp).dt.total_seconds()
        clicks = known.click[(known.item_id == row.item_id) & (ages > delay) & (ages <= window)]
        expected = (clicks.sum() + 5 * rows.click[:cut].mean()) / (len(clicks) + 5)
        assert found == pytest.approx(expected)


def test_a_history_stops_before_the_time_of_its_answer(board):
    log = pd.DataFrame({"user_id": list("aabaa"), "item_id": list("vwxyz"), "at": [1, 2, 2, 3, 3]})
    cases = board("lists").next_events(log, log[2:], "at")
    found = [("".join(case.history["item_id"]), case.wanted) for case in cases]
    assert found == [("", {"x"}), ("vw", {"y"}), ("vw", {"z"})]


def test_seed_noise_is_two_standard_errors_of_students_test(board):
    before, after, seed_noise = [0.7, 0.72, 0.75], [0.8, 0.77], board("tables").seed_noise
    change = np.mean(after) - np.mean(before)
    assert 2 * change / seed_noise(before, after) == pytest.approx(ttest_ind(after, before)[0])
    assert seed_noise([0.7], [0.8]) is None


def test_absent_data_is_passed_over_and_no_other_codes_file_is_added_to(
    board, tmp_path, monkeypatch, capsys
):
    def scoreboard():
        monkeypatch.setattr(sys, "argv", ["scoreboard", "--seeds=0", f"--json={file}"])
        with pytest.raises(SystemExit) as ending:
            runpy.run_module("benchmarks.scoreboard", run_name="__main__")
        return ending.value.code

    (folder := tmp_path / "ml-1m").mkdir()
    events = {"user_id": np.arange(60) // 30, "item_id": np.arange(60) % 30, "position": range(60)}
    pd.DataFrame(events).to_parquet(folder / "train.parquet")
    (folder / "cases.json").write_text(json.dumps([[[0], [1]], [[29], [28]], [[3], [99]]]))
    monkeypatch.setenv("CTR_TEST_DATA", str(tmp_path))
    file = tmp_path / "board.json"

    assert scoreboard() == 0
    printed = capsys.readouterr()
    assert "kuairand: passed over" in printed.err
    assert "| item-to-item | 0.6667 | 0.6667 |" in printed.out

    file.write_text(json.dumps(json.loads(file.read_text()) | {"code": "another"}))
    assert "is from other code" in scoreboard()
