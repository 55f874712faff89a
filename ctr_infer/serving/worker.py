"""Takes requests from the event loop to the thread that computes, and their answers back."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ctr_infer.errors import InputError
from ctr_infer.runtime.call import CALL, Call
from ctr_infer.serving.body import CLIENT_GONE, SMALL_BYTES, Bodies, decompressed
from ctr_infer.serving.connection import ON_DISCONNECT
from ctr_infer.serving.limits import check_size
from ctr_infer.serving.messages import error_response
from ctr_infer.serving.metrics import ServerMetrics

Handler = Callable[[bytes, Call], Response]


class AbandonedError(Exception):
    """Nobody is waiting for the answer any more."""


class _Job(Call):
    def __init__(self, handler: Handler, body: bytes, encoding: str) -> None:
        super().__init__()
        self.handler, self.body, self.encoding = handler, body, encoding
        self.answer: asyncio.Future[Response | Exception] = asyncio.Future()
        self.is_abandoned, self.seconds = False, 0.0
        self.earlier: tuple[_Job, Response | Exception] | None = None

    def resolve(self, outcome: Response | Exception) -> None:
        if not self.answer.done():
            self.answer.set_result(outcome)

    def check_size(self, axes: Mapping[str, int]) -> None:
        check_size(axes)

    def before_run(self) -> None:
        self.deliver_earlier()
        if self.is_abandoned:
            raise AbandonedError

    def deliver_earlier(self) -> None:
        if self.earlier:
            (job, outcome), self.earlier = self.earlier, None
            job.deliver(outcome)

    def deliver(self, outcome: Response | Exception) -> None:
        with suppress(RuntimeError):  # the loop has closed, so the process is ending
            self.answer.get_loop().call_soon_threadsafe(self.resolve, outcome)


class Worker:
    """Runs one request at a time, off the event loop, which stays free for health checks.

    Parsing happens there too, so a request that waits costs no more memory than its bytes, and
    one that is refused costs almost no time. None waits for longer than `max_wait` seconds.
    """

    def __init__(self, metrics: ServerMetrics, max_wait: float) -> None:
        self._metrics, self._max_wait = metrics, max_wait
        self._bodies = Bodies()
        self._waiting = OrderedDict[_Job, bool]()  # a job is whichever thread's that removes it
        self._bell = SimpleQueue[None]()
        message = f"the server is overloaded: a request may wait {max_wait:g} s for its turn"
        headers = {"Retry-After": str(math.ceil(max_wait))}
        self._overloaded = error_response(HTTPException(503, message, headers))
        Thread(target=self._work, daemon=True).start()

    async def answer(self, route: str, request: Request, handler: Handler) -> Response:
        started, status = time.perf_counter(), 500
        try:
            try:
                async with self._bodies.hold(request, self._max_wait) as (body, patience):
                    job = _Job(handler, body, request.headers.get("content-encoding", ""))
                    response = await self._in_turn(job, request, patience)
            except HTTPException as error:
                response = error_response(error)
            except TimeoutError:
                response = self._overloaded
            status = response.status_code
            return response
        finally:
            self._metrics.answered(route, status, started)

    async def _in_turn(self, job: _Job, request: Request, patience: float) -> Response:
        def withdraw(response: Response) -> None:
            if self._waiting.pop(job, False):
                job.resolve(response)

        def abandon() -> None:
            job.is_abandoned = True
            withdraw(Response(status_code=CLIENT_GONE))

        request.scope[ON_DISCONNECT] = abandon
        timer = job.answer.get_loop().call_later(patience, withdraw, self._overloaded)
        self._waiting[job] = True
        if self._bell.empty():
            self._bell.put(None)
        try:
            outcome = await job.answer
        finally:
            timer.cancel()
            del request.scope[ON_DISCONNECT]
        if job.seconds:
            self._metrics.worked(job, job.seconds)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _work(self) -> None:
        """An answer goes out once the next request is in its graph, which frees the interpreter.

        Sent any sooner, it would take the interpreter while this thread needs it for parsing.
        """
        job = None
        while True:
            while (job := job or self._take()) is None:
                self._bell.get()
            outcome, following = _outcome(job), self._take()
            job.deliver_earlier()  # if it never reached the graph
            if following and len(following.body) <= SMALL_BYTES and not following.encoding:
                following.earlier = job, outcome
            else:
                job.deliver(outcome)
            job = following

    def _take(self) -> _Job | None:
        try:
            return self._waiting.popitem(last=False)[0]
        except KeyError:
            return None


def _outcome(job: _Job) -> Response | Exception:
    started = time.perf_counter()
    CALL.set(job)
    try:
        return job.handler(decompressed(job.body, job.encoding), job)
    except InputError as error:
        # Answered here, since its traceback holds all that was parsed.
        return error_response(HTTPException(400, str(error)))
    except HTTPException as error:
        return error_response(error)
    except AbandonedError:
        return Response(status_code=CLIENT_GONE)
    except Exception as error:  # for the event loop to raise, and so to log
        return error
    finally:
        job.seconds = time.perf_counter() - started
