"""Large, chunked, compressed and unfinished bodies, and endless headers."""

import asyncio
import gzip
import json
import zlib

import pytest
from starlette.exceptions import HTTPException
from starlette.requests import Request

from ctr_infer.serving import body as module
from ctr_infer.serving.limits import MAX_BODY_BYTES, MAX_HEADER_BYTES

FORMS = {
    "plain": lambda body: (body, {}),
    "chunked": lambda body: (iter([body[:100], body[100:]]), {}),
    "gzip": lambda body: (gzip.compress(body), {"Content-Encoding": "gzip"}),
    "deflate": lambda body: (zlib.compress(body), {"Content-Encoding": "Deflate"}),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_body_may_reach_the_limit_and_not_pass_it(server, refused, ranker, good, form):
    largest = json.dumps(good).encode().ljust(MAX_BODY_BYTES)
    assert server.ask("/score", *form(largest)).json["scores"] == ranker.score(**good).tolist()
    refused(413, "limit of 4,194,304 bytes", "/score", *form(largest + b" "))


def test_a_declared_length_is_refused_before_the_body_is_sent(refused):
    refused(413, "limit", "/score", b"", {"Content-Length": str(10**15)})


@pytest.mark.parametrize(
    ("status", "cause", "body", "encoding"),
    [
        (415, "not 'br'", b"{}", "br"),
        (400, "not gzip data", b"{}", "gzip"),
        (400, "one whole gzip stream", gzip.compress(b"{}")[:-4], "gzip"),
        (400, "one whole gzip stream", gzip.compress(b"{}") * 2, "gzip"),
    ],
    ids=["unknown", "mislabelled", "cut short", "twice"],
)
def test_bad_compression_is_refused(refused, status, cause, body, encoding):
    refused(status, cause, "/score", body, {"Content-Encoding": encoding})


def test_headers_cannot_go_on_for_ever(server, good):
    with server.socket() as connection:
        connection.sendall(b"POST /score HTTP/1.1\r\nX: ".ljust(MAX_HEADER_BYTES + 1, b"x"))
        answer = connection.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 400")
    assert b"the headers go on past" in answer
    assert server.ask("/score", good).status == 200


def test_the_headers_of_earlier_requests_do_not_count(server):
    connection = server.send("/v2")
    for _ in range(4):
        assert json.load(connection.getresponse())["name"] == "ctr-serve"
        connection.request("GET", "/v2", headers={"X": "x" * (MAX_HEADER_BYTES // 2)})
    assert server.answer(connection).status == 200


def test_stalled_large_bodies_time_out_in_turn_and_never_hold_up_a_small_one(monkeypatch):
    monkeypatch.setattr(module, "LARGE_BODIES", 1)
    monkeypatch.setattr(module, "MAX_BODY_SECONDS", 0.01)
    bodies, events = module.Bodies(), []

    async def upload(name, length):
        async def receive():
            events.append(f"{name} is read")
            if length > module.SMALL_BYTES:
                await asyncio.Event().wait()
            return {"type": "http.request", "body": b"{}"}

        scope = {"type": "http", "headers": [(b"content-length", b"%d" % length)]}
        try:
            async with bodies.hold(Request(scope, receive), 60) as (body, _):
                assert body == b"{}"
        except HTTPException as error:
            events.append(f"{name} gets {error.status_code}")

    async def together():
        await asyncio.gather(upload("a", 10**6), upload("b", 10**6), upload("small", 2))

    asyncio.run(together())
    assert events == ["a is read", "small is read", "a gets 408", "b is read", "b gets 408"]
