"""Real `ctr-serve` processes, on loopback ports that the system picks."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from ctr_infer import DataOptions, Ranker, TrainingOptions, export_run, train

NAME = "my módel"


class Answer(NamedTuple):
    status: int
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, process, name):
        self.process, self.name = process, name
        self.announcement = process.stdout.readline()
        self.port = int(self.announcement.rpartition(":")[2])
        self.address = f"127.0.0.1:{self.port}"
        self.model = f"/v2/models/{quote(name)}"

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def send(self, path, body=None, headers=None):
        """A connection whose request is on its way: a GET, or with a body a POST."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        return connection

    @staticmethod
    def answer(connection):
        with closing(connection):
            response = connection.getresponse()
            return Answer(response.status, response.read())

    def ask(self, *request):
        return self.answer(self.send(*request))

    def metrics(self, *labels):
        """Each sample's value, by its name and its values of these labels."""
        families = text_string_to_metric_families(self.ask("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        assert {each.labels["model"] for each in samples} == {self.name}
        return {(each.name, *map(each.labels.get, labels)): each.value for each in samples}

    def workers(self):
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text()
        commands = {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in children.split()}
        return [int(pid) for pid, command in commands.items() if "spawn_main" in command]

    @staticmethod
    @contextmanager
    def paused(worker):
        os.kill(worker, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(worker, signal.SIGCONT)

    def refuses_connections(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == errno.ECONNREFUSED


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serving(folder, *flags, start=(sys.executable, "-m", "ctr_infer.cli.serve"), **options):
        # So patient that a busy machine makes no test's requests look like overload.
        command = [*start, folder, "--port", "0", "--max-wait", "60", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
            try:
                yield Server(process, folder.name)
            finally:
                process.terminate()

    return serving


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A model that reads every kind of column."""
    folder, rng = tmp_path_factory.mktemp("serving"), np.random.default_rng(0)
    rows = [
        f"{user},{item},t{item % 3}|u{item % 4},{item / 4},{1_700_000_000 + 600 * row}\n"
        for row, (user, item) in enumerate(rng.integers(30, size=(400, 2)))
    ]
    (folder / "log.csv").write_text("".join(["user_id,item_id,tags,price,timestamp\n", *rows]))
    return train(
        "dien",
        folder / "run",
        DataOptions(folder / "log.csv", max_history=50),
        settings={"clock": True, "user_id": True},
        options=TrainingOptions(epochs=1, threads=1),
    )


@pytest.fixture(scope="session")
def bundle(run):
    return export_run(run, run.folder.with_name(NAME))


@pytest.fixture(scope="session")
def ranker(bundle):
    return Ranker(bundle.folder)


@pytest.fixture(scope="package")
def server(serving, bundle):
    with serving(bundle.folder) as server:
        yield server


@pytest.fixture(scope="package")
def retrieval_server(serving, bundle_of):
    with serving(bundle_of("sdm").folder) as server:
        yield server


@pytest.fixture(scope="session")
def good():
    """A request for `/score`."""
    return {
        "user": {"user_id": 4},
        "context": {"timestamp": "2023-11-15T10:00:00Z"},
        "history": {"item_id": ["7", "9", "21"]},
        "candidates": {
            "item_id": ["5", 11, "new", 10**20 + 1],
            "price": [None, 2.5, 7, None],
            "tags": [["t1"], None, "t0|u2", []],
        },
    }


@pytest.fixture
def refused(server, good):
    """Checks that a request gets a 4xx that names its cause, and that the next one succeeds."""

    def refused(status, cause, *request):
        answer = server.ask(*request)
        assert answer.status == status
        assert cause in answer.json["error"]
        assert len(answer.body) < 2000
        assert server.ask("/score", good).status == 200

    return refused
