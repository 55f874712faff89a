"""Choosing among models, and public tables through the commands."""

from pathlib import Path

import duckdb
import numpy as np
import pytest

from ctr_infer import Bundle, load_run
from ctr_infer.models import MODELS
from ctr_infer.training import job

QUICK = "--data table.csv --epochs 2 --threads 1"


@pytest.fixture
def table(shell):
    a, b, noise = np.random.default_rng(0).integers(4, size=(3, 500))
    rows = np.column_stack([a + noise > 3, a, b])
    np.savetxt("table.csv", rows, "%d", ",", header="click,a,b", comments="")


def test_list_describes_every_model_and_setting(shell):
    status, out, _ = shell("ctr-train --list")
    paragraphs = {each.partition(":")[0]: each for each in out.split("\n\n")}
    assert (status, list(paragraphs)) == (0, list(MODELS))
    for name, model in MODELS.items():
        assert model.__doc__.splitlines()[0] in paragraphs[name]
        assert all(
            f"{key}={value}:" in paragraphs[name] for key, value, _ in model.Settings.describe()
        )


def test_several_models_share_one_reading_and_end_in_one_table(shell, table, monkeypatch):
    readings, prepare = [], job.load_dataset
    monkeypatch.setattr(job, "load_dataset", lambda *a, **k: readings.append(a) or prepare(*a, **k))
    status, out, _ = shell(f"ctr-train --model lr,fnn {QUICK} --set hidden=8 --refit")
    assert (status, len(readings)) == (0, 1)
    header, *lines = out.strip().splitlines()[-3:]
    assert all(word in header for word in ("AUC", "log loss", "parameters", "seconds"))
    for name, auc, *_, parameters, _ in map(str.split, lines):
        metrics = load_run(f"runs/{name}").metrics
        assert float(auc) == pytest.approx(metrics["valid"]["auc"], abs=1e-4)
        assert name != "lr" or parameters == "13"  # a bias; for each, a slope, a gap and 4 codes
    assert sorted(each.name for each in Path("runs").iterdir()) == ["fnn", "lr"]

    shell(f"ctr-train --model fnn {QUICK} --set hidden=8 --refit --out alone")
    weights = (Path(run, "weights.safetensors").read_bytes() for run in ("alone", "runs/fnn"))
    assert len(set(weights)) == 1
    assert "pass --overwrite" in shell(f"ctr-train --model dcn,lr {QUICK}").err
    assert not Path("runs/dcn").exists()


def test_all_leaves_out_what_cannot_work_and_naming_it_is_an_error(shell, table, monkeypatch):
    two = {name: MODELS[name] for name in ("din", "lr")}
    monkeypatch.setattr("ctr_infer.training.comparison.MODELS", two)
    status, _, err = shell(f"ctr-train --model lr,din {QUICK}")
    assert (status, "a table has none" in err, Path("runs/lr").exists()) == (1, True, False)
    assert (
        "None of the models has a setting 'maps'" in shell("ctr-train --model all --set maps=2").err
    )
    status, out, err = shell(f"ctr-train --model all {QUICK}")
    assert (status, out.strip().splitlines()[-1].split()[0]) == (0, "lr")
    assert "Left out din: DIN reads each user's history" in err


def test_porto_seguro_needs_one_flag(shell, real_data):
    folder = real_data / "porto-seguro"
    line = f"ctr-export --model wide-deep --data {folder}/train.csv --missing -1 --threads 1"
    assert shell(line).status == 0
    assert shell(f"ctr-score wide-deep {folder}/test.csv").status == 0
    scores = np.loadtxt("scores.csv", skiprows=1)
    assert (len(scores), scores.mean()) == (2000, pytest.approx(0.038, abs=0.008))
    assert Bundle("wide-deep").manifest["metrics"]["valid"]["auc"] > 0.55


def test_youtube_ranker_learns_from_spend_and_leaves_out_returns(shell, real_data):
    lines = duckdb.read_parquet(str(real_data / "online-retail" / "events.parquet"))
    lines = lines.limit(20_000).select("*, Quantity * UnitPrice AS spend")
    lines.write_parquet("all.parquet")
    lines.select("* EXCLUDE Quantity").write_parquet("refunds.parquet")
    line = "ctr-train --model youtube-ranker --user CustomerID --item StockCode --time InvoiceDate"
    line += " --weight spend --epochs 1 --max-history 10 --threads 1 --out run --data"
    assert "is not a weight" in shell(f"{line} refunds.parquet").err
    assert "with a negative 'Quantity'" in shell(f"{line} all.parquet").err
    assert load_run("run").metrics["test"]["auc"] > 0.65
