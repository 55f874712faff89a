"""Takes requests from the event loop to the thread that computes, and their answers back."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ctr_infer.errors import InputError
from ctr_infer.serving.body import Bodies, decompressed
from ctr_infer.serving.messages import error_response
from ctr_infer.serving.metrics import ServerMetrics

Handler = Callable[[bytes], Response]


class Worker:
    """Runs one request at a time, off the event loop, which stays free for health checks.

    Parsing happens there too, so a request that waits costs no more memory than its bytes.
    """

    def __init__(self, metrics: ServerMetrics) -> None:
        self._metrics = metrics
        self._bodies = Bodies()
        self._thread = ThreadPoolExecutor(1)

    async def answer(self, route: str, request: Request, handler: Handler) -> Response:
        started, status = time.perf_counter(), 500
        encoding = request.headers.get("content-encoding", "")
        try:
            try:
                async with self._bodies.hold(request) as body:
                    job = self._thread.submit(self._work, handler, body, encoding)
                    response = await asyncio.wrap_future(job)
            except HTTPException as error:
                response = error_response(error)
            status = response.status_code
            return response
        finally:
            self._metrics.answered(route, status, started)

    def _work(self, handler: Handler, body: bytes, encoding: str) -> Response:
        started = time.perf_counter()
        try:
            return handler(decompressed(body, encoding))
        except InputError as error:
            # Answered here, since its traceback holds all that was parsed.
            return error_response(HTTPException(400, str(error)))
        finally:
            self._metrics.busy.inc(time.perf_counter() - started)
