"""The routes in this process, over a model that hangs or fails when told to."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

from ctr_infer import Ranker
from ctr_infer.serving import body as bodies
from ctr_infer.serving.app import create_app
from ctr_infer.serving.connection import ON_DISCONNECT
from ctr_infer.serving.models import Models


class Model:
    """Each request is held in the model until `finish` is set."""

    def __init__(self, folder):
        self.request = json.loads(folder.with_suffix(".json").read_text())["request"]
        self.ranker, self.calls = Ranker(folder), 0
        self.started, self.finish = threading.Event(), threading.Event()
        self._scores, self.ranker.scores = self.ranker.scores, self._slowly

    def _slowly(self, **request):
        self.calls += 1
        self.started.set()
        assert self.finish.wait(30)
        return self._scores(**request)

    def app(self, max_wait=60):
        return create_app(
            "m", SimpleNamespace(models=Models("m", self.ranker), refusals=0), max_wait
        )

    async def occupy(self, app, **options):
        task = asyncio.create_task(ask(app, "/score", self.request, **options))
        await asyncio.to_thread(self.started.wait, 30)
        return task


@pytest.fixture
def model(stored_bundle):
    return Model(stored_bundle("dien"))


async def ask(app, path, body=None, *, sent=None, scope=None, chunked=False):
    sent, text = [] if sent is None else sent, json.dumps(body).encode()
    scope = {} if scope is None else scope

    async def receive():
        return {"type": "http.request", "body": text}

    async def send(message):
        sent.append(message)

    scope |= {"type": "http", "method": "POST" if body else "GET", "path": path}
    headers = [] if chunked else [(b"content-length", b"%d" % len(text))]
    scope |= {"headers": headers, "query_string": b""}
    await app(scope, receive, send)
    return sent[0]["status"], sent[1]["body"].decode()


def counted(app, status):
    start = f'ctr_requests_total{{model="m",route="score",status="{status}"}} '
    return float(asyncio.run(ask(app, "/metrics"))[1].partition(start)[2].split()[0])


def test_health_and_metrics_answer_while_the_model_works(model):
    async def meanwhile(app):
        first = await model.occupy(app)
        scoring = asyncio.gather(first, *(ask(app, "/score", model.request) for _ in range(64)))
        checks = [await ask(app, path) for path in ("/v2/health/live", "/v2/models/m", "/metrics")]
        model.finish.set()
        return checks + await scoring

    assert {status for status, _ in asyncio.run(meanwhile(model.app()))} == {200}


@pytest.mark.parametrize("chunked", [False, True], ids=["for its turn", "for room"])
def test_a_request_that_waits_too_long_is_refused_and_never_computed(model, monkeypatch, chunked):
    monkeypatch.setattr(bodies, "LARGE_BODIES", 1)
    app, sent = model.app(max_wait=0.3), []

    async def overload():
        first = await model.occupy(app, chunked=chunked)
        late = await ask(app, "/score", model.request, sent=sent, chunked=chunked)
        model.finish.set()
        return [await first, late, await ask(app, "/score", model.request, chunked=chunked)]

    first, late, later = asyncio.run(overload())
    assert (first[0], late[0], later[0], model.calls) == (200, 503, 200, 2)
    assert "overloaded" in late[1]
    assert (b"retry-after", b"1") in sent[0]["headers"]
    assert counted(app, 503) == 1


def test_the_work_of_clients_that_have_gone_is_dropped(model):
    app = model.app()

    async def impatient():
        scopes = [{} for _ in range(10)]
        computing = await model.occupy(app, scope=scopes[0])
        waiting = [
            asyncio.create_task(ask(app, "/score", model.request, scope=s)) for s in scopes[1:]
        ]
        while not all(ON_DISCONNECT in each for each in scopes):
            await asyncio.sleep(0)
        for each in scopes:
            each[ON_DISCONNECT]()
        await asyncio.gather(*waiting)
        model.finish.set()
        await computing
        return await ask(app, "/score", model.request)

    assert asyncio.run(impatient())[0] == 200
    assert (model.calls, counted(app, 499)) == (2, 10)


def test_a_fault_of_ours_is_a_500_that_is_counted_and_gives_nothing_away(model):
    app, sent = model.app(), []
    model.ranker.scores = lambda **request: {}["secret"]
    with pytest.raises(KeyError):  # which uvicorn logs
        asyncio.run(ask(app, "/score", model.request, sent=sent))
    assert sent[0]["status"] == 500
    assert "secret" not in json.loads(sent[1]["body"])["error"]
    assert counted(app, 500) == 1
