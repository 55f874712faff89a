"""`ctr-train` and `ctr-export` as a user meets them."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import pytest

from ctr_infer import Bundle, load_run
from ctr_infer.models import MODELS
from ctr_infer.training import report
from ctr_infer.training.loop import Trainer


@pytest.fixture
def quick(small_log):
    return f"--model base --data {small_log} --epochs 1 --threads 1"


def test_the_demo_needs_only_a_models_name_and_learns_more_than_popularity(tmp_path):
    command = [sys.executable, "-m", "ctr_infer.cli.export", "--model", "dien"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stdout
    assert not any(noise in done.stdout + done.stderr for noise in ("\x1b", "Warning"))
    assert list(tmp_path.iterdir()) == [tmp_path / "dien"]
    metrics = Bundle(tmp_path / "dien").manifest["metrics"]
    assert metrics["test"]["auc"] > metrics["popularity"]["test"]["auc"] + 0.1


def test_flags_reach_the_run_and_the_run_exports(shell, quick):
    flags = "--seed 7 --batch-size 100 --learning-rate 0.01 --max-history 9 --embedding-dim 5"
    trained = shell(f"ctr-train {quick} {flags}")
    run = load_run("base-run")
    training = run.manifest["training"]
    assert (training["seed"], training["batch_size"], training["learning_rate"]) == (7, 100, 0.01)
    assert (run.model.schema.max_history, run.model.settings.embedding_dim) == (9, 5)
    metrics = json.loads(Path("base-run/metrics.json").read_text())
    figures = [metrics["test"]["auc"], metrics["popularity"]["test"]["auc"]]
    assert all(text in trained.out for text in ["category_id", *(f"{x:.4f}" for x in figures)])
    assert Path("base-run/training.png").read_bytes().startswith(b"\x89PNG")

    assert "run of base, not of din" in shell("ctr-export --checkpoint base-run --model din").err
    assert shell("ctr-export --checkpoint base-run --portable").status == 0
    assert Bundle("base").manifest["metrics"] == metrics


def test_a_log_file_gets_each_epoch_and_hears_if_the_last_was_the_best(shell, quick, monkeypatch):
    piped = shell(f"ctr-train {quick} --out piped")
    assert "Epoch 1" in piped.err
    assert "\x1b" not in piped.err
    assert "last epoch allowed" in piped.out
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    watched = shell(f"ctr-train {quick} --out watched")
    assert "Epoch 1" in watched.err
    assert "Epoch 1" not in watched.out


@pytest.mark.parametrize("command", ["ctr-train", "ctr-export"])
@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--data nowhere.csv", "nowhere.csv"),
        ("--item sku", "sku"),
        ("--model dine", "dine"),
        ("--set depth=3", "depth"),
        ("--set embedding_dim=wide", "wide"),
        ("--set embedding_dim", "key=value"),
        ("--set embedding_dim=3 --embedding-dim 4", "both 4 and 3"),
        ("--epochs 0", "--epochs"),
        ("--learning-rate nan", "--learning-rate"),
        ("--seed -1", "--seed"),
        ("--device cuda:99", "cuda:99"),
        ("--split sideways", "sideways"),
        ("--out /dev/null/run", "/dev/null"),
    ],
)
def test_bad_input_is_named_in_one_line_and_leaves_nothing(shell, quick, command, flags, named):
    status, out, err = shell(f"{command} {quick} {flags}")
    assert (status, out) == (1, "")
    (line,) = err.splitlines()
    assert line.startswith(f"{command}: ")
    assert named in line
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "status", "named"),
    [
        ("ctr-train", 1, "--model: "),
        ("ctr-train --model dien --epoch 3", 2, "--epochs"),
        ("ctr-train --model dien --epochs many", 2, "--epochs"),
        ("ctr-export --checkpoint nowhere", 1, "nowhere"),
        ("ctr-export --checkpoint run --epochs 3", 1, "leave out --epochs"),
    ],
)
def test_misuse_is_explained_briefly(shell, line, status, named):
    outcome = shell(line)
    assert outcome.status == status
    assert named in outcome.err
    assert len(outcome.err.splitlines()) <= 4


@pytest.mark.parametrize("command", ["ctr-train", "ctr-export"])
def test_an_existing_result_is_noticed_before_the_data_is_read(shell, command, run_of, bundle_of):
    shutil.copytree((run_of if command == "ctr-train" else bundle_of)("dien").folder, "result")
    Path("empty.csv").touch()  # which would be refused, were it read
    outcome = shell(f"{command} --model dien --data empty.csv --out result")
    assert outcome.status == 1
    assert "--overwrite" in outcome.err


def ctrl_c_in_python(*_):
    signal.raise_signal(signal.SIGINT)


def ctrl_c_in_a_query(*_):
    with duckdb.connect(config={"threads": 1}) as db:
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        db.execute("SELECT sum(hash(range)) FROM range(10_000_000_000)")


@pytest.fixture
def keyboard():
    """Ctrl-C works even if the tests run as a background job, which ignores it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("keyboard")
@pytest.mark.parametrize("interrupt", [ctrl_c_in_python, ctrl_c_in_a_query])
def test_ctrl_c_leaves_the_previous_run_whole(shell, quick, run_of, monkeypatch, interrupt):
    previous = run_of("dien")
    shutil.copytree(previous.folder, "run")
    monkeypatch.setattr(Trainer, "train_epoch", interrupt)
    status, _, err = shell(f"ctr-train {quick} --out run --overwrite")
    assert (status, err.splitlines()[-1]) == (130, "ctr-train: interrupted")
    assert load_run("run").manifest == previous.manifest
    assert list(Path().iterdir()) == [Path("run")]


@pytest.mark.usefixtures("keyboard")
def test_ctrl_c_says_how_to_continue_and_the_run_goes_on_to_a_new_day(shell, quick, monkeypatch):
    quick += " --no-refit"  # so that the same file can validate the next run
    with monkeypatch.context() as patch:
        patch.setattr(report, "measure", ctrl_c_in_python)
        status, _, err = shell(f"ctr-train {quick}")
    assert status == 130
    assert err.endswith("repeat the command with --resume.\nctr-train: interrupted\n")
    monkeypatch.delattr(Trainer, "_validated_epoch")
    assert shell(f"ctr-train {quick} --resume").status == 0
    flags = quick.replace("--model base", "--init-from base-run")
    assert "base-run's" in shell(f"ctr-train {flags} --epochs 0 --out next").out
    assert load_run("next").manifest["training"]["init_from"] == "base-run"


@pytest.mark.usefixtures("keyboard")
def test_an_export_resumes_without_training_again(shell, quick, monkeypatch):
    command = "ctr-export " + quick.replace("base", "lr")
    with monkeypatch.context() as patch:
        patch.setattr(report, "measure", ctrl_c_in_python)
        assert shell(command).status == 130
    monkeypatch.delattr(Trainer, "_validated_epoch")
    assert shell(f"{command} --resume").status == 0
    assert Bundle("lr").manifest["model"] == "lr"
    assert list(Path().iterdir()) == [Path("lr")]


@pytest.mark.parametrize("command", ["ctr-train", "ctr-export"])
def test_help_names_every_model_and_lists_the_settings_of_those_given(shell, command):
    status, out, _ = shell(f"{command} --help")
    assert status == 0
    for name, model in MODELS.items():
        assert name in out
        own = shell(f"{command} --model {name} --help").out
        assert all(f"{key}=" in own for key, _, _ in model.Settings.describe())
