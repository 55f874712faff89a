"""One worker's rate against the same requests in-process, and how soon it first answers."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import print_markdown
from benchmarks.serving.client import (
    CONNECTIONS,
    DISTINCT,
    Route,
    Tally,
    binary_route,
    json_route,
    load,
    median_and_tail,
    report,
    server,
)
from ctr_infer import Ranker

ROUNDS = 10  # the server and the in-process model take turns, so that noise slows both alike
LEAST_SHARE = 0.95
MOST_GROWTH_MB = 2
MOST_START_SECONDS = 2


def measure(bundle: Path, route: Route, requests: int) -> tuple[dict[str, Any], bool]:
    """A column of the report, and whether it meets the targets."""
    expected = [route.in_process(number) for number in range(DISTINCT)]
    each_round = requests // ROUNDS
    requests, calls = each_round * ROUNDS, max(each_round // 4, 1)
    tally, memory = Tally(), []
    served = direct = direct_cpu = 0.0
    with server(bundle) as running:
        connections = running.connect()
        load(connections, route, range(DISTINCT), Tally())  # to warm up
        cpu_before = running.cpu_seconds()
        for _ in range(ROUNDS):
            start = time.perf_counter()
            load(connections, route, range(each_round), tally)
            middle, own_cpu = time.perf_counter(), time.thread_time()
            for number in range(calls):
                route.in_process(number % DISTINCT)
            direct_cpu += time.thread_time() - own_cpu
            served, direct = served + middle - start, direct + time.perf_counter() - middle
            memory.append(running.resident_megabytes())
        cpu = running.cpu_seconds() - cpu_before
    right = sum(
        count
        for (number, body), count in tally.answers.items()
        if np.array_equal(route.scores_in(body), expected[number])
    )
    rate, direct_rate = requests / served, ROUNDS * calls / direct
    column = {
        "Right answers": f"{right:,} of {requests:,}",
        "Requests a second": f"{rate:.0f}",
        "In-process": f"{direct_rate:.0f}",
        "Share of in-process": f"{rate / direct_rate:.0%}",
        "Server's CPU for a request, ms": f"{1e3 * cpu / requests:.2f}",
        "In-process CPU, ms": f"{1e3 * direct_cpu / (ROUNDS * calls):.2f}",
        "Latency, median (p99) ms": median_and_tail(tally.latencies),
        "Health check, median (p99) ms": median_and_tail(tally.health),
        "Resident MB at 10%, 50% and 100%": ", ".join(f"{memory[i]:.1f}" for i in (0, 4, 9)),
    }
    flat = memory[-1] - memory[0] <= MOST_GROWTH_MB
    return column, right == requests and rate >= LEAST_SHARE * direct_rate and flat


def throughput(bundle: Path, requests: int) -> bool:
    ranker, rng = Ranker(bundle), np.random.default_rng(0)
    routes = json_route(ranker, rng), binary_route(ranker, rng)
    columns, met = zip(*(measure(bundle, each, requests) for each in routes), strict=True)
    print_markdown(
        [f"One worker, {CONNECTIONS} connections", *(each.name for each in routes)],
        ([row, *(column[row] for column in columns)] for row in columns[0]),
    )
    return all(met)


def start(bundle: Path, starts: int = 5) -> bool:
    route, seconds = json_route(Ranker(bundle), np.random.default_rng(0)), []
    for _ in range(starts):
        began = time.perf_counter()
        with server(bundle) as running:
            load(running.connect(2), route, [0], Tally())
            seconds.append(time.perf_counter() - began)
            cpu = running.cpu_seconds()
    rows = {"To the first scores, slowest, s": f"{max(seconds):.2f}", "CPU, s": f"{cpu:.2f}"}
    return report(f"{starts} starts", rows, met=max(seconds) < MOST_START_SECONDS)
