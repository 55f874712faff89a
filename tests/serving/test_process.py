"""Starting, stopping and watching a server, with one worker and with several."""

import errno
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ctr_infer.cli.serve import main

WATCHED = """
import sys
from ctr_infer.cli.serve import main

def watch(event, arguments):
    reaches_out = event.startswith(("socket.connect", "socket.send", "socket.get"))
    if reaches_out or (event == "import" and arguments[0] == "torch"):
        print(event, arguments[0], file=sys.stderr)

sys.addaudithook(watch)
main()
"""
WITHOUT_FASTAPI = """
import sys
sys.modules["fastapi"] = None
from ctr_infer.cli.serve import main
main()
"""


@pytest.fixture
def heavy(good):
    return good | {"history": {"item_id": [3] * 50}, "candidates": {"item_id": [5] * 4000}}


def check_that_sigterm_finishes_requests(server, ranker, good, heavy):
    body = json.dumps(good).encode()
    computing = [server.send("/score", heavy) for _ in range(3)]
    uploading = server.send("/score", body[:10], {"Content-Length": len(body)})
    server.process.terminate()
    assert any(server.refuses_connections() or time.sleep(0.1) for _ in range(500))
    uploading.send(body[10:])
    assert server.answer(uploading).json["scores"] == ranker.score(**good).tolist()
    expected = ranker.score(**heavy).tolist()
    assert [server.answer(each).json["scores"] for each in computing] == [expected] * 3
    assert server.process.wait() == 0


def test_one_worker_stays_to_itself_and_finishes_its_requests(serving, bundle, ranker, good, heavy):
    with serving(
        bundle.folder, start=(sys.executable, "-c", WATCHED), stderr=subprocess.PIPE
    ) as server:
        assert server.announcement == f"Serving {server.name} at http://{server.address}\n"
        for path in "/v2", server.model, "/metrics", "/openapi.json":
            assert server.ask(path).status == 200
        assert {server.ask(path).status for path in ("/docs", "/redoc")} == {404}
        assert [server.ask("/score", each).status for each in (good, good, {})] == [200, 200, 400]
        server.send("/score", b"{", {"Content-Length": 9}).close()  # leaves nothing in the log

        counts = server.metrics("route", "status")
        assert counts["ctr_requests_total", "score", "200"] == 2
        assert counts["ctr_requests_total", "score", "400"] == 1
        waited = counts["ctr_request_seconds_sum", "score", None]
        assert 0 < counts["ctr_busy_seconds_total", None, None] < waited

        # The hook cannot see native code, whose sockets the kernel's tables show.
        process = Path(f"/proc/{server.process.pid}")
        assert "libtorch" not in (process / "maps").read_text()
        links = " ".join(str(each.resolve()) for each in (process / "fd").iterdir())
        own = re.findall(r"socket:\[(\d+)\]", links)
        tables = (process / "net").glob("[tu][cd]p*")
        rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
        assert {row[1] for row in rows if row[9] in own} == {f"0100007F:{server.port:04X}"}

        check_that_sigterm_finishes_requests(server, ranker, good, heavy)
        assert server.process.stderr.read() == ""


def test_workers_share_their_metrics_and_finish_their_requests(
    serving, bundle, ranker, good, heavy, tmp_path
):
    with serving(bundle.folder, "--workers", "2", env=os.environ | {"TMPDIR": tmp_path}) as server:
        assert server.ask("/v2/health/ready").status == 200
        first, second = server.workers()
        for idle, total in (first, 3), (second, 6), (first, 9):
            with server.paused(idle):
                for _ in range(3):
                    assert server.ask("/score", good).json["scores"] == [*ranker.score(**good)]
                counts = server.metrics("route", "status")
            assert counts["ctr_requests_total", "score", "200"] == total
            assert counts["ctr_request_seconds_count", "score", None] == total
        check_that_sigterm_finishes_requests(server, ranker, good, heavy)
    assert not list(tmp_path.glob("ctr-serve-*"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["nowhere"], "there is no folder nowhere"),
        (["nowhere", "--workers", "2"], "there is no folder nowhere"),
        ([".", "--device", "tpu"], "the device must be"),
        ([".", "--host", ""], "the host is empty"),
        ([".", "--rank-with", "."], ". holds a ranking model, where a retrieval one is needed"),
        ([".", "--candidates", "5"], "--candidates goes with --rank-with"),
        (["."], os.strerror(errno.EADDRINUSE)),
    ],
)
def test_a_server_that_cannot_start_says_why(bundle, capfd, monkeypatch, flags, cause):
    monkeypatch.chdir(bundle.folder)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="1"):
        main([*flags, "--port", str(taken.getsockname()[1])])
    assert capfd.readouterr().err.startswith(f"ctr-serve: {cause}")


def test_a_worker_that_cannot_start_is_not_started_for_ever(serving, bundle):
    flags = "--workers", "2", "--device", "tpu"
    with serving(bundle.folder, *flags, stderr=subprocess.PIPE) as server:
        assert server.process.wait(60) == 1
        log = server.process.stderr.read()
    assert "the device must be" in log
    assert "Traceback" not in log


def test_without_the_extra_it_says_how_to_install_it():
    command = [sys.executable, "-c", WITHOUT_FASTAPI, "nowhere"]
    ending = subprocess.run(command, capture_output=True, text=True)
    assert ending.returncode == 1
    assert re.fullmatch(r"ctr-serve: fastapi .* pip install '\.\[serve\]'.*\n", ending.stderr)
