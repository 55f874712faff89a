"""How the fused model's time and memory change with threads, history, candidates and uptime."""

import ctypes
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.report import print_markdown
from benchmarks.trained import trained_bundle
from ctr_infer import Ranker
from ctr_infer.bench.latency import random_requests, session_serving
from ctr_infer.bench.requests import random_request
from ctr_infer.bench.timing import Contender, alternate
from ctr_infer.bench.workloads import WORKLOADS, Workload

GROWTH = [WORKLOADS["request"], WORKLOADS["long"]]
GROWTH += [Workload(str(count), 1, count, 100) for count in (1024, 2560, 10240)]
LONG_RUN = 100_000


def fused(workload: Workload, threads: int = 1) -> Contender:
    bundle = trained_bundle("dien-wide" if workload.name == "wide" else "dien")
    return session_serving(
        Ranker(bundle.folder, threads=threads).session, random_requests(bundle, workload)
    )


def resident_megabytes() -> float:
    ctypes.CDLL(None).malloc_trim(0)  # or reusing memory that was freed earlier would cost nothing
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def threads_row(workload: Workload) -> list[str]:
    one, two = alternate({str(count): fused(workload, count) for count in (1, 2)}, 2).values()
    return [
        workload.name,
        f"{one.median_ms:.3g}",
        f"{two.median_ms:.3g}",
        f"{one.median_ms / two.median_ms:.2f}x",
    ]


def tail(workload: Workload) -> str:
    """With no other contender to empty the caches."""
    (alone,) = alternate({"fused": fused(workload)}, 2).values()
    return f"{alone.p99_ms / alone.median_ms:.2f}"


def memory_to_serve(workload: Workload) -> float:
    """What a session grows by, beyond the code and weights that the smallest request needs."""
    fused(WORKLOADS["single"])(0)
    serve = fused(workload)
    before = resident_megabytes()
    for number in range(10):
        serve(number)
    return resident_megabytes() - before


def growth_rows() -> list[list[str]]:
    times = alternate({each.name: fused(each) for each in GROWTH}, 2)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        memory = list(fresh.map(memory_to_serve, GROWTH))
    return [
        [
            f"N = {each.candidates}, T = {each.steps}",
            f"{times[each.name].median_ms / times['request'].median_ms:.1f}x",
            f"{megabytes:.1f} ({megabytes / memory[0]:.1f}x)",
        ]
        for each, megabytes in zip(GROWTH, memory, strict=True)
    ]


def long_run() -> list[str]:
    """Resident memory as `Ranker` serves requests of ever-changing shapes."""
    ranker, rng = Ranker(trained_bundle("dien").folder), np.random.default_rng(0)
    shapes = rng.integers(1, [257, 101], size=(997, 2))
    requests = [random_request(ranker.bundle, *shape, rng) for shape in shapes]
    readings = []
    for number in range(1, LONG_RUN + 1):
        ranker.score(**requests[number % len(requests)])
        if number in (LONG_RUN // 10, LONG_RUN // 2, LONG_RUN):
            readings.append(f"{resident_megabytes():.1f}")
    return readings


if __name__ == "__main__":
    print_markdown(
        ["Median, ms", "One thread", "Two", "Gain"], map(threads_row, WORKLOADS.values())
    )
    print_markdown(["", *WORKLOADS], [["p99 over median", *map(tail, WORKLOADS.values())]])
    print_markdown(["Shape", "Time", "Memory, MB"], growth_rows())
    print_markdown(
        ["After requests", "10,000", "50,000", "100,000"], [["Resident MB", *long_run()]]
    )
