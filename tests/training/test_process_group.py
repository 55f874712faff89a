"""Several processes, on the loopback interface. Most start from one that has imported torch."""

import math
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from itertools import count

import pytest
import torch
from torch import distributed

from ctr_infer import TrainingOptions, load_run
from ctr_infer.data import load_dataset
from ctr_infer.models import MODELS
from ctr_infer.reporter import SILENT
from ctr_infer.training.device import repeatable
from ctr_infer.training.loop import Trainer
from ctr_infer.training.objectives.ranking import predict

CPU = torch.device("cpu")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}

# Run by each process before `ctr-train`.
PRELUDE = """
import math, os, signal, sys
from ctr_infer.cli.train import main
from ctr_infer.training.checkpoints import checkpointer as checkpoints
from ctr_infer.training import loop
from ctr_infer.training.optim import row_optimiser
checkpoints.INTERVAL, checkpoints.COST, loop.SYNC_STEPS = 0, math.inf, 2
row_optimiser.DENSE_ROWS, row_optimiser.DENSE_VALUES = 100, 0
row_optimiser.BLOCK_ROWS = 64

def at_step(number, action, step=loop.Trainer.step, steps=iter(range(10**6))):
    def patched(self, rows, **keywords):
        if next(steps) == number:
            action(self)
        return step(self, rows, **keywords)
    loop.Trainer.step = patched

os.environ.update(environment)
os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
os.dup2(1, 2)
"""


@pytest.fixture
def launch(few_rows, tmp_path):
    """Does what torchrun does, but stops no process when another fails. Returns what they said."""
    context, launches = multiprocessing.get_context("forkserver"), count()
    context.set_forkserver_preload(["ctr_infer.cli.train", "torch._dynamo"])

    def launch(flags, last="", size=2):
        """The last process first runs the code `last`."""
        log, listener = tmp_path / f"{next(launches)}.log", socket.create_server(("127.0.0.1", 0))
        host, port = listener.getsockname()
        store = distributed.TCPStore(host, port, None, True, master_listen_fd=listener.detach())
        shared = {"MASTER_ADDR": host, "MASTER_PORT": str(store.port), "WORLD_SIZE": str(size)}
        shared |= {f"TORCHELASTIC_{key}": "0" for key in ("RUN_ID", "RESTART_COUNT")}
        shared |= {**os.environ, **LOOPBACK, "TORCHELASTIC_USE_AGENT_STORE": "True"}
        common = f"--data {few_rows.data} --max-history 8 --threads 1 --device cpu --epochs 2"
        processes = []
        for rank in range(size):
            names = {
                "environment": shared | dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
                "log": log,
            }
            names["arguments"] = f"{common} --out {tmp_path / 'run'} {flags}".split()
            code = f"{PRELUDE}\n{last * (rank == size - 1)}\nmain(arguments)"
            processes.append(context.Process(target=exec, args=(code, names), daemon=True))
            processes[-1].start()
        for each in processes:
            each.join(300)
        return [each.exitcode for each in processes], log.read_text()

    return launch


def test_torchrun_writes_one_run_with_the_metrics_of_all_rows(few_rows, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    flags = f"--model base --data {few_rows.data} --max-history 8 --epochs 1 --device cpu"
    flags += " --no-refit"
    command = [sys.executable, "-m", *f"{torchrun} -m ctr_infer.cli.train {flags}".split()]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("Read as"), done.stdout.count("Wrote the run")) == (1, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["base-run"]
    run = load_run(tmp_path / "base-run")
    assert run.manifest["training"]["processes"] == 2
    test = load_dataset(few_rows, tmp_path, seed=0).test
    assert run.metrics["test"] == pytest.approx(
        run.metrics["test"] | predict(run.model, test, CPU).metrics()
    )


@pytest.mark.usefixtures("large_tables")
def test_three_processes_take_the_steps_of_one(launch, few_rows, tmp_path):
    """The last step has fewer batches than processes."""
    dataset = load_dataset(few_rows, tmp_path / "data", seed=0)
    statuses, said = launch("--model lr --batch-size 200 --epochs 1 --no-refit", size=3)
    assert statuses == [0, 0, 0], said
    assert "Warning" not in said

    with repeatable(0, 1, CPU):
        model = MODELS["lr"](dataset.schema, MODELS["lr"].Settings())
        trainer = Trainer(model, dataset, TrainingOptions(batch_size=200, device="cpu"), SILENT)
    batches = list(dataset.train.batches(math.ceil(200 / 3), int(trainer.rng.integers(2**63))))
    assert len(batches) % 3
    trainer.objective.freeze_trends(trainer.optimiser.kept)
    with trainer.optimiser.epoch():
        for start in range(0, len(batches), 3):
            for rows in batches[start : start + 3]:
                (sum(trainer.objective.losses(model, rows, trainer.rng).values()) / 3).backward()
            trainer.optimiser.step()
    trainer.objective.validate(trainer.optimiser.kept)  # which calibrates it
    found = load_run(tmp_path / "run").model
    torch.testing.assert_close(found.state_dict(), trainer.optimiser.kept.state_dict())


def test_killing_a_worker_leaves_a_checkpoint_that_leads_to_the_same_weights(launch, tmp_path):
    flags, weights = "--model dien --batch-size 150", tmp_path / "run/weights.safetensors"
    assert launch(flags)[0] == [0, 0]
    expected = weights.read_bytes()
    kill = "at_step(9, lambda _: os.kill(os.getpid(), signal.SIGKILL))"
    statuses, said = launch(f"{flags} --out {tmp_path / 'other'}", kill)
    assert statuses == [1, -signal.SIGKILL]
    assert said.endswith("with --resume.\nctr-train: another process of this run has ended\n")
    statuses, said = launch(f"{flags} --out {tmp_path / 'other'} --resume")
    assert (statuses, said.count("Resuming")) == ([0, 0], 1)
    assert (tmp_path / "other" / weights.name).read_bytes() == expected


@pytest.mark.parametrize(
    ("last", "named"),
    [
        ("at_step(1, lambda trainer: trainer.model.bias.data.fill_(math.nan))", "loss became nan"),
        ("arguments += ['--seed', '1']", "every process needs the same job"),
    ],
)
def test_bad_input_in_one_process_ends_all_with_one_message(launch, tmp_path, last, named):
    statuses, said = launch("--model lr", last)
    assert statuses == [1, 1]
    (line,) = (each for each in said.splitlines() if each.startswith("ctr-train"))
    assert named in line
    assert "Traceback" not in said
    assert not list(tmp_path.glob("run*"))
