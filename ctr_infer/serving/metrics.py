"""What a server has done, for Prometheus."""

import os
import time

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Counter, Histogram
from prometheus_client import generate_latest as exposition
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.responses import Response

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class ServerMetrics:
    """Only counts and sums, which stay right when a worker dies. A gauge of its would not."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._registry = own = CollectorRegistry()
        self._requests = Counter(
            "ctr_requests", "Requests answered.", ["model", "route", "status"], registry=own
        )
        self._seconds = Histogram(
            "ctr_request_seconds",
            "From a request's headers to its answer, waiting included.",
            ["model", "route"],
            buckets=SECONDS,
            registry=own,
        )
        self.busy = Counter(
            "ctr_busy_seconds", "Time spent working on requests.", ["model"], registry=own
        ).labels(model)
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)

    def answered(self, route: str, status: int, started: float) -> None:
        self._requests.labels(self._model, route, status).inc()
        self._seconds.labels(self._model, route).observe(time.perf_counter() - started)

    def response(self) -> Response:
        return Response(exposition(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
