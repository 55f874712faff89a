"""The routes in this process, over a model that hangs or fails when told to."""

import asyncio
import json
import threading

import pytest

from ctr_infer.serving.app import create_app


async def ask(app, path, body=None, sent=None):
    sent = [] if sent is None else sent

    async def receive():
        return {"type": "http.request", "body": json.dumps(body).encode()}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST" if body else "GET", "path": path}
    await app(scope | {"headers": [], "query_string": b""}, receive, send)
    return sent[0]["status"], sent[1]["body"].decode()


def test_health_and_metrics_answer_while_the_model_works(ranker, good, monkeypatch):
    app, score = create_app("m", ranker), ranker.score
    started, finish = threading.Event(), threading.Event()

    def slowly(**request):
        started.set()
        assert finish.wait(30)
        return score(**request)

    async def meanwhile():
        scoring = asyncio.gather(*(ask(app, "/score", good) for _ in range(64)))
        await asyncio.to_thread(started.wait, 30)
        checks = [await ask(app, path) for path in ("/v2/health/live", "/v2/models/m", "/metrics")]
        finish.set()
        return checks + await scoring

    monkeypatch.setattr(ranker, "score", slowly)
    assert {status for status, _ in asyncio.run(meanwhile())} == {200}


def test_a_fault_of_ours_is_a_500_that_is_counted_and_gives_nothing_away(ranker, good, monkeypatch):
    app, sent = create_app("m", ranker), []
    monkeypatch.setattr(ranker, "score", lambda **request: {}["secret"])
    with pytest.raises(KeyError):  # which uvicorn logs
        asyncio.run(ask(app, "/score", good, sent))
    assert sent[0]["status"] == 500
    assert "secret" not in json.loads(sent[1]["body"])["error"]
    counted = 'ctr_requests_total{model="m",route="score",status="500"} 1.0'
    assert counted in asyncio.run(ask(app, "/metrics"))[1]
