"""One worker that is sent three times what it can do, on a schedule that ignores its answers."""

import selectors
import time
from pathlib import Path

import numpy as np

from benchmarks.serving.client import (
    DISTINCT,
    HEALTH,
    HEALTH_SECONDS,
    PATIENCE_SECONDS,
    Route,
    Server,
    Tally,
    json_route,
    load,
    median_and_tail,
    report,
    server,
)
from ctr_infer import Ranker
from ctr_infer.serving.connection import allow_more_files

FACTOR = 3
LEAST_SHARE = 0.9
MOST_P99_SECONDS = 1
MOST_GROWTH_MB = 5
MOST_CONNECTIONS = 9000
CALIBRATION = 2000  # requests


def overload(bundle: Path, seconds: int) -> bool:
    allow_more_files()
    route, tally = json_route(Ranker(bundle), np.random.default_rng(0)), Tally()
    with server(bundle) as running:
        connections = running.connect()
        load(connections, route, range(DISTINCT), Tally())  # to warm up
        began, cpu = time.perf_counter(), running.cpu_seconds()
        load(connections, route, range(CALIBRATION), Tally())
        capacity = CALIBRATION / (time.perf_counter() - began)
        cost, began = (running.cpu_seconds() - cpu) / CALIBRATION, time.perf_counter()
        cpu, sent = running.cpu_seconds(), int(FACTOR * capacity * seconds)
        memory = _flood(running, route, sent, seconds, tally)
        rate = len(tally.latencies) / (time.perf_counter() - began)
        cpu = (running.cpu_seconds() - cpu) / len(tally.latencies)
    rows = {
        "Capacity, requests a second": f"{capacity:.0f}",
        "Answered; the rest got 503": f"{len(tally.latencies):,} of {sent:,}",
        "Answers a second, as a share of capacity": f"{rate / capacity:.0%}",
        "Server's CPU for an answer, before and during, ms": f"{1e3 * cost:.2f}, {1e3 * cpu:.2f}",
        "Latency, median (p99) ms": median_and_tail(tally.latencies),
        "Health check, median (p99) ms": median_and_tail(tally.health),
        "Resident MB at 20%, 50% and 100%": ", ".join(f"{memory[i]:.1f}" for i in (1, 4, 9)),
    }
    is_prompt = np.percentile(tally.latencies, 99) < MOST_P99_SECONDS > max(tally.health)
    met = rate >= LEAST_SHARE * capacity and is_prompt and memory[9] - memory[1] <= MOST_GROWTH_MB
    return report(f"{FACTOR} times capacity for {seconds} s", rows, met=met)


def _flood(running: Server, route: Route, count: int, seconds: int, tally: Tally) -> list[float]:
    """Returns the server's memory after each tenth of the requests."""
    (probe,), free, waiting, memory = running.connect(1), [], set(), []
    began, sent = time.perf_counter(), 0
    with selectors.DefaultSelector() as selector:
        selector.register(probe.socket, selectors.EVENT_READ, probe)
        while sent < count or waiting:
            now = time.perf_counter()
            if now > began + seconds + PATIENCE_SECONDS or len(waiting) > MOST_CONNECTIONS:
                raise SystemExit(f"{len(waiting)} requests were lost: no answer came.")
            while sent < count and (due := began + sent * seconds / count) <= now:
                if not free:
                    free += running.connect(1)
                    selector.register(free[0].socket, selectors.EVENT_READ, free[0])
                waiting.add(connection := free.pop())
                connection.send(route.messages[sent % DISTINCT])
                connection.sent_at, sent = due, sent + 1  # our own lateness counts against it
                if sent * 10 // count > len(memory):
                    memory.append(running.resident_megabytes())
            if sent < count and probe not in waiting and now > probe.sent_at + HEALTH_SECONDS:
                probe.send(HEALTH)
                waiting.add(probe)
            for connection in (key.data for key, _ in selector.select(0.001)):
                if connection.receive(may_be_busy=connection is not probe) is None:
                    continue
                waiting.remove(connection)
                if connection.status == 200:
                    waits = tally.health if connection is probe else tally.latencies
                    waits.append(time.perf_counter() - connection.sent_at)
                if connection is not probe:
                    free.append(connection)
    return memory
