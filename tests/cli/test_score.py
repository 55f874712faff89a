"""`ctr-score`."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctr_infer import Bundle, Ranker, scoring

ROWS = [("5", "7|9|31"), ("11", "7|9|31"), ("unseen", "2"), ("5", ""), ("3", "2")]


@pytest.fixture
def score(shell, bundle_of):
    """Runs `ctr-score` with a DIEN bundle, in a folder that holds `rows.csv`."""
    lines = [f'{history},"a, note",1,{item}' for item, history in ROWS]
    Path("rows.csv").write_text("\n".join(["hist_item_id,extra,user_id,ITEM_ID", *lines]))
    return lambda rest: shell(f"ctr-score {bundle_of('dien').folder} {rest}")


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_each_row_gets_its_score_in_input_order(score, bundle_of):
    status, _, err = score("rows.csv")
    ranker = Ranker(bundle_of("dien").folder)
    expected = [
        ranker.score(
            history={"item_id": past.split("|") if past else []}, candidates={"item_id": [i]}
        )
        for i, past in ROWS
    ]
    header, *scores = Path("scores.csv").read_text().splitlines()
    assert (status, header) == (0, "score")
    assert list(map(float, scores)) == pytest.approx(np.concatenate(expected), abs=1e-6)
    assert "candidate.item_id 20.0%" in err
    assert set(files()) == {"rows.csv", "scores.csv"}


def test_kept_columns_come_before_the_score_and_stay_text(score):
    Path("rows.csv").write_text(
        'user_id,item_id,hist_item_id,=note\n007,5,7|9,"=1+1"\n1,5,,"a,""b"\n1,5,,-1.5\n1,5,,\n'
    )
    score("rows.csv")
    plain = Path("scores.csv").read_text().split()
    for _ in range(2):
        status, _, err = score("rows.csv --keep user_id,=note")
        assert status == 0
    kept = ["user_id,'=note", "007,'=1+1", '1,"a,""b"', "1,-1.5", "1,"]
    assert Path("scores.csv").read_text().split() == [*map(",".join, zip(kept, plain, strict=True))]
    assert "apostrophe" in err


def test_a_stopped_command_leaves_nothing_and_clears_up_after_a_killed_one(score, monkeypatch):
    Path("scores.csv.partial/scratch").mkdir(parents=True)
    Path("scores.csv.partial/ctr-infer.lock").touch()
    monkeypatch.setattr(Ranker, "run_encoded", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert score("rows.csv").status == 130
    assert set(files()) == {"rows.csv"}


def test_tables_are_scored_as_their_files_are(bundle_of, small_log, tmp_path):
    log, folder = pd.read_csv(small_log), bundle_of("dien").folder
    log[:50].to_csv(tmp_path / "rows.csv", index=False)
    scoring.score_file(folder, tmp_path / "rows.csv", tmp_path / "a.csv", history=small_log)
    scoring.score_file(folder, log[:50], tmp_path / "b.csv", history=log)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_earlier_scores_are_replaced(score):
    Path("scores.csv").write_text("score\n0.5\n")
    assert score("rows.csv").status == 0
    assert len(Path("scores.csv").read_text().splitlines()) == 1 + len(ROWS)


@pytest.mark.parametrize(
    ("rest", "named"),
    [
        ("rows.csv --out rows.csv", "also an input"),
        ("'row*.csv' --out rows.csv", "holds something else"),
        ("rows.csv --out .", "holds something else"),
        ("nowhere.csv", "nowhere.csv"),
        ("strangers.csv", "knows no item_id"),
        ("no-history.csv", "--history"),
        ("no-item.csv", "item_id"),
        ("rows.csv --keep absent", "no column 'absent'"),
        ("rows.csv --keep Score", "--keep"),
        ("rows.csv --threads 0", "threads"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(score, rest, named):
    Path("strangers.csv").write_text("user_id,item_id,hist_item_id\n1,x,y|z\n")
    Path("no-history.csv").write_text("user_id,item_id\n1,5\n")
    Path("no-item.csv").write_text("user_id,hist_item_id\n1,5|7\n")
    Path("scores.csv").write_text("score\n0.5\n")
    before = files()
    status, _, err = score(rest)
    assert status == 1
    assert named in err
    assert files() == before


def test_an_interruption_while_writing_keeps_the_earlier_scores(score, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("scores.csv").write_text("score\n0.5\n")
    before = files()
    monkeypatch.setattr(scoring, "BATCH_ROWS", 2)
    monkeypatch.setattr("ctr_infer.cli.terminal.Terminal.advance", interrupt)
    assert score("rows.csv").status == 130
    assert files() == before


def test_a_damaged_bundle_is_named(shell, bundle_of):
    shutil.copytree(bundle_of("dien").folder, "bundle")
    Path("bundle/model.onnx").write_bytes(b"")
    Path("rows.csv").touch()
    status, _, err = shell("ctr-score bundle rows.csv")
    assert status == 1
    assert err.startswith("ctr-score: bundle/model.onnx is cut short")


def test_scoring_real_test_rows_gives_the_auc_that_training_reported(shell, real_data):
    valid, test = (real_data / "amazon-beauty" / name for name in ("valid.tsv", "test.tsv"))
    data = f"--data {valid} --test {test}"  # the smallest file, as only agreement matters here
    assert shell(f"ctr-export --model dien {data} --epochs 1 --threads 1 --no-refit").status == 0
    assert shell(f"ctr-score dien {test} --threads 1").status == 0
    labels = [int(line[0]) for line in test.read_text().splitlines()]
    auc = roc_auc_score(labels, np.loadtxt("scores.csv", skiprows=1))
    assert auc == pytest.approx(Bundle("dien").manifest["metrics"]["test"]["auc"], abs=1e-4)
