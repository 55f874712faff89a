"""One `ctr-serve` worker under load on loopback, against the same requests served in-process.

Every answer is compared with the in-process one. The exit status is 1 if a target is missed.
"""

import json
import os
import re
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.report import print_markdown
from ctr_infer import Ranker
from ctr_infer.bench.requests import random_request
from ctr_infer.bench.workloads import WORKLOADS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.storage.arrays import Arrays

CONNECTIONS = 32
DISTINCT = 101  # a prime, so that an answer on the wrong connection is a wrong answer
ROUNDS = 10  # the server and the in-process model take turns, so that noise slows both alike
LEAST_SHARE = 0.6
MOST_GROWTH_MB = 2
PATIENCE_SECONDS = 30
HEALTH_SECONDS = 0.05
HEALTH = b"GET /v2/health/ready HTTP/1.1\r\nHost: localhost\r\n\r\n"


@dataclass
class Route:
    """Everything is built beforehand, since the load generator shares the server's machine."""

    name: str
    in_process: Callable[[int], np.ndarray]
    messages: list[bytes]
    scores_in: Callable[[bytes], np.ndarray]


@dataclass
class Tally:
    latencies: list[float] = field(default_factory=list)
    health: list[float] = field(default_factory=list)
    answers: dict[tuple[int, bytes], int] = field(default_factory=dict)  # by request and body


def post(path: str, body: bytes, *headers: str) -> bytes:
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def json_route(ranker: Ranker, rng: np.random.Generator) -> Route:
    shape = WORKLOADS["request"]
    raw = [
        random_request(ranker.bundle, shape.candidates, shape.steps, rng) for _ in range(DISTINCT)
    ]
    return Route(
        "JSON, raw ids",
        lambda number: ranker.score(**raw[number]),
        [post("/score", json.dumps(each).encode()) for each in raw],
        lambda body: np.array(json.loads(body)["scores"]),
    )


def binary_route(ranker: Ranker, rng: np.random.Generator) -> Route:
    shape = WORKLOADS["request"]
    encoded = [
        random_inputs(ranker.bundle.inputs, 1, shape.candidates, shape.steps, rng)
        for _ in range(DISTINCT)
    ]

    def message(arrays: Arrays) -> bytes:
        inputs = [
            {
                "name": name,
                "shape": array.shape,
                "datatype": {"i": "INT64", "f": "FP32"}[array.dtype.kind],
                "parameters": {"binary_data_size": array.nbytes},
            }
            for name, array in arrays.items()
        ]
        text = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
        return post(
            f"/v2/models/{ranker.bundle.folder.name}/infer",
            b"".join([text, *(array.tobytes() for array in arrays.values())]),
            f"Inference-Header-Content-Length: {len(text)}",
        )

    return Route(
        "Binary tensors",
        lambda number: ranker.score_encoded(encoded[number])[0],
        list(map(message, encoded)),
        lambda body: np.frombuffer(body[-4 * shape.candidates :], np.float32),
    )


class Connection:
    """HTTP/1.1 with one request at a time, and no more parsing than that needs."""

    def __init__(self, opened: socket.socket) -> None:
        self.socket, self.received, self.number, self.sent_at = opened, b"", 0, 0.0

    def send(self, message: bytes, number: int = 0) -> None:
        self.received, self.number, self.sent_at = b"", number, time.perf_counter()
        self.socket.sendall(message)

    def receive(self) -> bytes | None:
        """The body, once it is whole."""
        if not (more := self.socket.recv(2**16)):
            raise SystemExit("A request was lost: the server closed its connection.")
        self.received += more
        head, _, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)\r\n", self.received)
        if not length or len(body) < int(length[1]):
            return None
        if not head.startswith(b"HTTP/1.1 200"):
            raise SystemExit(f"A request was refused: {self.received!r}")
        return body


def load(connections: Sequence[Connection], route: Route, count: int, tally: Tally) -> None:
    """Each connection sends again as soon as it is answered. The last one checks health."""
    *senders, probe = connections
    probe.sent_at = 0
    numbers = (number % DISTINCT for number in range(count))
    waiting: set[Connection] = set()

    def send_next(connection: Connection) -> None:
        if (number := next(numbers, None)) is not None:
            connection.send(route.messages[number], number)
            waiting.add(connection)

    with selectors.DefaultSelector() as selector:
        for each in connections:
            selector.register(each.socket, selectors.EVENT_READ, each)
        for each in senders:
            send_next(each)
        while waiting:
            if probe not in waiting and time.perf_counter() > probe.sent_at + HEALTH_SECONDS:
                probe.send(HEALTH)
                waiting.add(probe)
            if not (ready := selector.select(PATIENCE_SECONDS)):
                raise SystemExit(f"{len(waiting)} requests were lost: no answer came.")
            for connection in (key.data for key, _ in ready):
                if (body := connection.receive()) is None:
                    continue
                waiting.remove(connection)
                waited = time.perf_counter() - connection.sent_at
                (tally.health if connection is probe else tally.latencies).append(waited)
                if connection is not probe:
                    answer = connection.number, body
                    tally.answers[answer] = tally.answers.get(answer, 0) + 1
                    send_next(connection)


@contextmanager
def server(bundle: Path) -> Iterator[tuple[int, list[Connection]]]:
    """Its process id, and connections to it."""
    command = [sys.executable, "-m", "ctr_infer.cli.serve", str(bundle), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process, ExitStack() as stack:
        stack.callback(process.terminate)
        address = "127.0.0.1", int(process.stdout.readline().rpartition(b":")[2])
        opened = (socket.create_connection(address) for _ in range(CONNECTIONS + 1))
        yield process.pid, [Connection(stack.enter_context(each)) for each in opened]


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(bundle: Path, route: Route, requests: int) -> tuple[dict[str, Any], bool]:
    """A column of the report, and whether it meets the targets."""
    expected = [route.in_process(number) for number in range(DISTINCT)]
    each_round = requests // ROUNDS
    requests, calls = each_round * ROUNDS, max(each_round // 4, 1)
    tally, memory = Tally(), []
    served = direct = direct_cpu = 0.0
    with server(bundle) as (pid, connections):
        load(connections, route, DISTINCT, Tally())  # to warm up
        cpu_before = cpu_seconds(pid)
        for _ in range(ROUNDS):
            start = time.perf_counter()
            load(connections, route, each_round, tally)
            middle, own_cpu = time.perf_counter(), time.thread_time()
            for number in range(calls):
                route.in_process(number % DISTINCT)
            direct_cpu += time.thread_time() - own_cpu
            served, direct = served + middle - start, direct + time.perf_counter() - middle
            memory.append(resident_megabytes(pid))
        cpu = cpu_seconds(pid) - cpu_before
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


def median_and_tail(seconds: Sequence[float]) -> str:
    return "{:.1f} ({:.1f})".format(*1e3 * np.percentile(seconds, [50, 99]))


def main(requests: int = 20_000, bundle: Path | None = None) -> None:
    if bundle is None:
        from benchmarks.trained import trained_bundle  # imports torch

        bundle = trained_bundle("dien").folder
    ranker, rng = Ranker(bundle), np.random.default_rng(0)
    routes = json_route(ranker, rng), binary_route(ranker, rng)
    columns, met = zip(*(measure(bundle, each, requests) for each in routes), strict=True)
    print_markdown(
        [f"One worker, {CONNECTIONS} connections", *(each.name for each in routes)],
        ([row, *(column[row] for column in columns)] for row in columns[0]),
    )
    if not all(met):
        raise SystemExit(
            f"Missed: all answers right, {LEAST_SHARE:.0%} of the in-process rate, "
            f"and at most {MOST_GROWTH_MB} MB of growth."
        )


if __name__ == "__main__":
    typer.run(main)
