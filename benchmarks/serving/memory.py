"""The peak memory of a process that scores, or retrieves, 100,000 candidates for one user."""

import re
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.report import RESULTS, is_table_model, print_markdown, real_data
from ctr_infer import Bundle, DataOptions, Ranker, Retriever
from ctr_infer.bench.requests import random_request
from ctr_infer.limits import MAX_CANDIDATES
from ctr_infer.schema import Task

MOST_MB = 1000


def default_bundles() -> list[Path]:
    """Each model at its default size: table models on Criteo, others on the synthetic log."""
    from ctr_infer import TrainingOptions, train_and_export  # which import torch
    from ctr_infer.models import MODELS

    folders = [RESULTS / "memory" / name for name in MODELS]
    for folder in folders:
        data = (
            DataOptions(real_data() / "criteo/train.csv") if is_table_model(folder.name) else None
        )
        if not folder.exists():
            train_and_export(folder.name, folder, data, options=TrainingOptions(epochs=1))
    return folders


def memory(folders: Sequence[Path]) -> bool:
    rows = []
    for folder in folders:
        for fused in (True, False) if Bundle(folder).fused else (True,):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                name = folder.name + ("" if fused else ", without the kernels")
                rows.append((name, fresh.submit(_peak_megabytes, folder, fused).result()))
    print_markdown([f"{MAX_CANDIDATES:,} candidates, a full history", "Peak MB"], rows)
    return all(peak < MOST_MB for _, peak in rows)


def _peak_megabytes(folder: Path, fused: bool) -> int:
    bundle = Bundle(folder)
    steps, rng = bundle.schema.max_history, np.random.default_rng(0)
    request = random_request(bundle, MAX_CANDIDATES // 100, steps, rng)
    candidates = {name: values * 100 for name, values in request.pop("candidates").items()}
    if bundle.task == Task.RANKING:
        Ranker(folder, fused=fused).score(**request, candidates=candidates)
    else:
        Retriever(folder, fused=fused).top(**request, k=MAX_CANDIDATES)
    # Not getrusage, whose peak is inherited from the process that started this one.
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 // 10**6
    )
