"""Two workers under steady load, while the link that they serve moves between two bundles."""

import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.serving.client import (
    DISTINCT,
    PATIENCE_SECONDS,
    Server,
    Tally,
    json_route,
    load,
    median_and_tail,
    report,
    server,
)
from ctr_infer import Ranker

CONNECTIONS = 8


def reloads(bundles: tuple[Path, Path], times: int) -> bool:
    """The bundles must take the same columns, and know the same ids."""
    rankers = [Ranker(each) for each in bundles]
    routes = {r.bundle.checksum: json_route(r, np.random.default_rng(0)) for r in rankers}
    expected = {key: [*map(route.in_process, range(DISTINCT))] for key, route in routes.items()}
    route, tally = next(iter(routes.values())), Tally()
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as operator:
        (link := Path(scratch, "current")).symlink_to(bundles[0].resolve())
        os.truncate(shutil.copytree(bundles[1], cut := Path(scratch, "cut")) / "model.onnx", 1000)
        with server(link, "--workers", "2", stderr=subprocess.PIPE) as running:
            load(running.connect(2), route, [0], Tally())  # once a worker is up
            folders = [*(bundles[n % 2] for n in range(1, times + 1)), cut]
            reloading = operator.submit(lambda: [_reload(running, link, each) for each in folders])
            end = time.monotonic() + PATIENCE_SECONDS + 5 * times
            turns = takewhile(lambda _: not reloading.done() and time.monotonic() < end, count())
            load(running.connect(CONNECTIONS + 1), route, turns, tally)
            *good, (refusal, _) = reloading.result(timeout=PATIENCE_SECONDS)

    right = 0
    for (number, body), repeats in tally.answers.items():
        answer = json.loads(body)
        right += repeats * np.array_equal(answer["scores"], expected[answer["checksum"]][number])
    done, sent = sum(b"Reloaded" in line for line, _ in good), len(tally.latencies)
    rows = {
        "Reloads": f"{done} of {times}",
        "Answers equal to those of the model that they name": f"{right:,} of {sent:,}",
        "A truncated bundle is logged and refused": b"cut short" in refusal,
        "A reload, median (p99) ms": median_and_tail([seconds for _, seconds in good]),
        "Latency, median (p99) ms": median_and_tail(tally.latencies),
    }
    met = done == times and right == sent and b"cut short" in refusal
    return report(f"Two workers, {CONNECTIONS} connections", rows, met=met)


def _reload(running: Server, link: Path, folder: Path) -> tuple[bytes, float]:
    """What the server logs, and how long it takes to."""
    link.with_name("next").symlink_to(folder.resolve())
    link.with_name("next").replace(link)
    began = time.perf_counter()
    running.process.send_signal(signal.SIGHUP)
    return running.process.stderr.readline(), time.perf_counter() - began
