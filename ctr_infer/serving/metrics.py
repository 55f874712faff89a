"""What a server has done, for Prometheus."""

import os
import time
from collections.abc import Iterator
from functools import cache, partial

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Counter, Histogram
from prometheus_client import generate_latest as exposition
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.responses import Response

from ctr_infer.runtime.call import Call
from ctr_infer.serving.models import InService

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class ServerMetrics:
    """Only counts and sums, which stay right when a worker dies. A gauge of its would not."""

    def __init__(self, model: str, service: InService) -> None:
        self._model, self._service = model, service
        self._registry = own = CollectorRegistry()
        requests = Counter(
            "ctr_requests", "Requests answered.", ["model", "route", "status"], registry=own
        )
        seconds = Histogram(
            "ctr_request_seconds",
            "From a request's headers to its answer, waiting included.",
            ["model", "route"],
            buckets=SECONDS,
            registry=own,
        )
        self._requests = cache(partial(requests.labels, model))
        self._seconds = cache(partial(seconds.labels, model))
        self._seconds("infer")  # opens its file now, while its folder surely exists
        self._busy = Counter(
            "ctr_busy_seconds", "Time spent working on requests.", ["model"], registry=own
        ).labels(model)
        labels = ["model", "checksum", "input"]
        ids = Counter("ctr_ids", "Raw ids in requests.", labels, registry=own)
        unknown = Counter("ctr_unknown_ids", "Those that the model lacks.", labels, registry=own)
        self._ids = cache(lambda *key: (ids.labels(model, *key), unknown.labels(model, *key)))
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)
        self._registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """What is the same in every worker, as it is now."""
        info = GaugeMetricFamily(
            "ctr_model_info", "The bundles in service.", labels=["model", "task", "checksum"]
        )
        for bundle in self._service.models.bundles:
            info.add_metric([self._model, bundle.task, bundle.checksum], 1)
        refusals = CounterMetricFamily(
            "ctr_failed_reloads", "Reloads that left the old model in service.", labels=["model"]
        )
        refusals.add_metric([self._model], self._service.refusals)
        yield from (info, refusals)

    def worked(self, call: Call, seconds: float) -> None:
        self._busy.inc(seconds)
        for checksum, inputs in call.ids.items():
            for name, counts in inputs.items():
                for counter, count in zip(self._ids(checksum, name), counts, strict=True):
                    if count:
                        counter.inc(count)

    def answered(self, route: str, status: int, started: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(time.perf_counter() - started)

    def response(self) -> Response:
        return Response(exposition(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
