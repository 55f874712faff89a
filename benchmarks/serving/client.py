"""Starts a server on loopback, and sends it requests that were built beforehand."""

import json
import os
import re
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import print_markdown
from ctr_infer import Ranker
from ctr_infer.bench.requests import random_request
from ctr_infer.bench.workloads import WORKLOADS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.storage.arrays import Arrays

CONNECTIONS = 32
DISTINCT = 101  # a prime, so that an answer on the wrong connection is a wrong answer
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
        self.status = 0

    def send(self, message: bytes, number: int = 0) -> None:
        self.received, self.number, self.sent_at = b"", number, time.perf_counter()
        self.socket.sendall(message)

    def receive(self, *, may_be_busy: bool = False) -> bytes | None:
        """The body, once it is whole."""
        if not (more := self.socket.recv(2**16)):
            raise SystemExit("A request was lost: the server closed its connection.")
        self.received += more
        head, _, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)\r\n", self.received)
        if not length or len(body) < int(length[1]):
            return None
        self.status = int(head.split(None, 2)[1])
        if self.status != 200 and not (may_be_busy and self.status == 503):
            raise SystemExit(f"A request was refused: {self.received!r}")
        return body


def load(
    connections: Sequence[Connection], route: Route, turns: Iterable[int], tally: Tally
) -> None:
    """Each connection sends again as soon as it is answered. The last one checks health."""
    *senders, probe = connections
    probe.sent_at = 0
    numbers = (number % DISTINCT for number in turns)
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


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    stack: ExitStack

    def connect(self, count: int = CONNECTIONS + 1) -> list[Connection]:
        opened = (socket.create_connection(("127.0.0.1", self.port)) for _ in range(count))
        return [Connection(self.stack.enter_context(each)) for each in opened]

    def resident_megabytes(self, pid: int | None = None) -> float:
        pages = Path(f"/proc/{pid or self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE") / 1e6

    def cpu_seconds(self) -> float:
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def server(bundle: Path, *flags: str, **options: Any) -> Iterator[Server]:
    command = [sys.executable, "-m", "ctr_infer.cli.serve", str(bundle), "--port", "0", *flags]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process,
        ExitStack() as stack,
    ):
        stack.callback(process.terminate)
        yield Server(process, int(process.stdout.readline().rpartition(b":")[2]), stack)


def report(title: str, rows: dict[str, Any], *, met: bool) -> bool:
    print_markdown([title, "Met" if met else "Missed"], rows.items())
    return met


def median_and_tail(seconds: Sequence[float]) -> str:
    return "{:.1f} ({:.1f})".format(*1e3 * np.percentile(seconds, [50, 99]))
