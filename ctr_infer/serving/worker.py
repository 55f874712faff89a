"""Takes requests from the event loop to the thread that computes, and their answers back."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ctr_infer.errors import InputError
from ctr_infer.runtime.call import CALL, AbandonedError, Call
from ctr_infer.serving.body import Bodies, decompressed
from ctr_infer.serving.messages import error_response
from ctr_infer.serving.metrics import ServerMetrics

Handler = Callable[[bytes, Call], Response]

CLIENT_GONE = 499  # as nginx logs it. Nobody receives it, but it is counted


class Worker:
    """Runs one request at a time, off the event loop, which stays free for health checks.

    Parsing happens there too, so a request that waits costs no more memory than its bytes, and
    one that is refused costs almost no time. None waits for longer than `max_wait` seconds.
    """

    def __init__(self, metrics: ServerMetrics, max_wait: float) -> None:
        self._metrics, self._max_wait = metrics, max_wait
        self._bodies = Bodies()
        self._thread = ThreadPoolExecutor(1)

    async def answer(self, route: str, request: Request, handler: Handler) -> Response:
        started, status = time.perf_counter(), 500
        try:
            try:
                async with self._bodies.hold(request, self._max_wait) as (body, patience):
                    response = await self._in_turn(request, handler, body, patience)
            except HTTPException as error:
                response = error_response(error)
            except TimeoutError:
                message = f"the server is overloaded: a request may wait {self._max_wait:g} s"
                headers = {"Retry-After": str(math.ceil(self._max_wait))}
                response = error_response(HTTPException(503, message, headers))
            except AbandonedError:
                response = Response(status_code=CLIENT_GONE)
            status = response.status_code
            return response
        finally:
            self._metrics.answered(route, status, started)

    async def _in_turn(
        self, request: Request, handler: Handler, body: bytes, patience: float
    ) -> Response:
        call, encoding = Call(), request.headers.get("content-encoding", "")
        parcel = [body]  # emptied at the end, since a cancelled job stays queued until its turn
        job = self._thread.submit(self._work, handler, parcel, encoding, call)

        async def abandon_if_the_client_goes() -> None:
            if (await request.receive())["type"] == "http.disconnect":
                call.is_abandoned = True
                job.cancel()

        watcher = asyncio.create_task(abandon_if_the_client_goes())
        timer = watcher.get_loop().call_later(patience, job.cancel)  # no effect once it has begun
        try:
            response = await asyncio.wrap_future(job)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():  # by a shutdown
                call.is_abandoned = True
                raise
            raise (AbandonedError if call.is_abandoned else TimeoutError) from None
        finally:
            timer.cancel()
            watcher.cancel()
            parcel.clear()
        if response.status_code == 200:
            self._metrics.count_ids(call)
        return response

    def _work(self, handler: Handler, parcel: list[bytes], encoding: str, call: Call) -> Response:
        started = time.perf_counter()
        CALL.set(call)
        try:
            return handler(decompressed(parcel.pop(), encoding), call)
        except InputError as error:
            # Answered here, since its traceback holds all that was parsed.
            return error_response(HTTPException(400, str(error)))
        finally:
            self._metrics.busy.inc(time.perf_counter() - started)
