"""Clients that connect and then say nothing, or leave."""

import json
import sys
import time
from contextlib import ExitStack

HASTY = """
import resource
from ctr_infer.cli.serve import main
from ctr_infer.serving import connection

resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))
connection.MAX_SILENT_SECONDS = {seconds}
main()
"""


def start(**values):
    return sys.executable, "-c", HASTY.format(**values)


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_silence_and_unfinished_headers_time_out_but_a_pause_between_requests_does_not(
    serving, stored_bundle
):
    with serving(stored_bundle("lr"), start=start(soft=512, hard=512, seconds=1)) as server:
        pausing, stalling = server.send("/v2"), server.send("/v2")
        for each in pausing, stalling:
            each.getresponse().read()
        stalling.sock.sendall(b"GET /v2 HT")
        with server.socket() as silent, server.socket() as dripping:
            dripping.sendall(b"GET /v2 HTTP/1.1\r\nX: ")
            for _ in range(600):  # each byte comes well within the limit
                time.sleep(0.05)
                try:
                    dripping.sendall(b"x")
                except ConnectionError:
                    break
            else:
                raise AssertionError("the headers could go on for ever")
            assert is_closed(silent)
        stalling.sock.settimeout(20)
        assert is_closed(stalling.sock)
        stalling.close()
        pausing.request("GET", "/v2")
        assert server.answer(pausing).status == 200


def test_more_silent_connections_than_files_do_not_keep_out_a_health_check(serving, stored_bundle):
    flags = {"start": start(soft=64, hard=256, seconds=600)}
    with serving(stored_bundle("lr"), **flags) as server, ExitStack() as stack:
        between_requests = server.send("/v2")
        between_requests.getresponse().read()
        silent = [stack.enter_context(server.socket()) for _ in range(300)]
        assert server.ask("/v2/health/ready").status == 200
        assert is_closed(silent[0])
        # More are held than the soft limit.
        silent[-100].sendall(b"GET /v2 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert silent[-100].recv(12) == b"HTTP/1.1 200"
        between_requests.request("GET", "/v2")
        assert server.answer(between_requests).status == 200


def test_heavy_requests_whose_clients_hang_up_are_dropped(serving, stored_bundle):
    request = json.loads(stored_bundle("din").with_suffix(".json").read_text())["request"]
    heavy = request | {"candidates": {"item_id": [5] * 100_000}}
    with serving(stored_bundle("din")) as server:
        for connection in [server.send("/score", heavy) for _ in range(20)]:
            connection.close()
        assert server.ask("/score", request).status == 200
        for _ in range(600):  # until it has come to them all
            counts = {
                key[1]: n
                for key, n in server.metrics("status").items()
                if key[0] == "ctr_requests_total"
            }
            if sum(counts.values()) == 21:
                break
            time.sleep(0.05)
    assert counts["499"] >= 15
