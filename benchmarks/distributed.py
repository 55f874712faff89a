"""DIEN on amazon-beauty in one process and in two under torchrun, with one thread each.

Arguments go to `ctr-train`. The speed needs two idle cores.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.report import beauty_samples, print_markdown


def metrics(processes: int) -> dict[str, Any]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"--master-addr 127.0.0.1 --master-port {free.getsockname()[1]}"
    torchrun = f"-m torch.distributed.run --nproc-per-node {processes} {address}"
    train = "-m ctr_infer.cli.train --model dien --threads 1 --device cpu"
    files = [f"--{name}={getattr(beauty_samples(), name)}" for name in ("data", "valid", "test")]
    with TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        subprocess.run(
            [sys.executable, *f"{torchrun} {train}".split(), *files, "--out", run, *sys.argv[1:]],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return json.loads((run / "metrics.json").read_text())


if __name__ == "__main__":
    runs = {processes: metrics(processes) for processes in (1, 2)}
    rows = (
        [
            processes,
            *(f"{run[split]['auc']:.4f}" for split in ("valid", "test")),
            f"{run['samples_per_second']:,.0f}",
            f"{run['samples_per_second'] / runs[1]['samples_per_second']:.2f}x",
        ]
        for processes, run in runs.items()
    )
    print_markdown(["Processes", "Validation AUC", "Test AUC", "Samples/s", "Gain"], rows)
