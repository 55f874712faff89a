"""Prints, as JSON, the figures of one part.

PYTHONPATH=tests python -m benchmarks.gpu {core,model,training} [--seconds 1]
"""

import argparse
import json
import os
from pathlib import Path
from shutil import copy
from tempfile import TemporaryDirectory
from typing import Any

import torch
from operator_host import Host

from benchmarks.gpu import core
from benchmarks.gpu.race import lead
from ctr_infer import _native, ort_library
from ctr_infer.bench.timing import machine
from ctr_infer.bench.workloads import WORKLOADS
from ctr_infer.ops.extension import load_extension

Report = dict[str, Any]

WHOLE = [WORKLOADS["request"], WORKLOADS["batched"]]


def time_core(seconds: float, scratch: Path) -> Report:
    forward = {name: core.inference(each, seconds) for name, each in WORKLOADS.items()}
    ours, others = "fused, captured", ("eager, captured", "compiled, captured")
    summary = {f"{x.name}_us": 1e3 * forward[x.name][ours]["median_ms"] for x in WHOLE}
    summary |= {f"{x.name}_lead": lead(forward[x.name], ours, *others) for x in WHOLE}
    rows = core.gradients(WORKLOADS["rows"], seconds)
    return {"summary": summary, "forward": forward, "forward_and_backward": {"rows": rows}}


def time_model(seconds: float, scratch: Path) -> Report:
    # Here and below, since these need DuckDB and the core does not.
    from benchmarks.gpu import model
    from ctr_infer import TrainingOptions, train

    host, report = Host(copy(ort_library(cuda=True), scratch)), {}
    for name, search in ("exact", 0), ("search", 16):
        options = TrainingOptions(epochs=1, refit=False)
        run = train("dien", scratch / f"{name}-run", settings={"search": search}, options=options)
        report[name] = model.whole_requests(
            run, scratch / name, host, WHOLE, seconds, stock=not search
        )
    ours, others = "graph, captured", ("stock eager, captured", "stock compiled, captured")
    summary = {f"{x}_us": 1e3 * each[ours]["median_ms"] for x, each in report["exact"].items()}
    summary |= {f"{x}_lead": lead(each, ours, *others) for x, each in report["exact"].items()}
    return {"summary": summary, **report}


def time_training(seconds: float, scratch: Path) -> Report:
    from benchmarks.gpu import training
    from benchmarks.report import beauty_samples
    from ctr_infer import DataOptions

    logs = {"synthetic": DataOptions()}
    if os.environ.get("CTR_TEST_DATA"):
        logs["amazon-beauty"] = beauty_samples()
    times = {}
    for name, data in logs.items():
        (scratch / name).mkdir()
        times[name] = training.steps(data, scratch / name, seconds)
    summary = {f"{x}_lead": lead(each, "fused", "reference", "cudnn") for x, each in times.items()}
    return {"summary": summary, **times}


PARTS = {"core": time_core, "model": time_model, "training": time_training}


def main() -> None:
    parser = argparse.ArgumentParser(description="Times DIEN on a GPU.")
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--seconds", type=float, default=1, help="for each figure")
    given = parser.parse_args()
    obstacle = _native.cuda_obstacle() or ("" if torch.cuda.is_available() else "torch has no CUDA")
    if obstacle or not load_extension():
        raise SystemExit(f"cannot run on cuda: {obstacle or 'the torch binding did not compile'}")
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False  # on by default, and good to three digits
    with TemporaryDirectory() as scratch:
        report = PARTS[given.part](given.seconds, Path(scratch))
    versions = {"torch": torch.__version__, "cudnn": torch.backends.cudnn.version()}
    print(json.dumps({**machine(), "gpu": torch.cuda.get_device_name(), **versions, **report}))


if __name__ == "__main__":
    main()
