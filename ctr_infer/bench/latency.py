"""A bundle's latency with and without each of the two gains: the user once, and the kernels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import InferenceSession

from ctr_infer.bench.requests import random_request
from ctr_infer.bench.stock import as_rows, stock_graph
from ctr_infer.bench.timing import Contender, alternate
from ctr_infer.bench.workloads import Workload
from ctr_infer.errors import InputError
from ctr_infer.runtime.bundle import Bundle
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.session import open_session, scorer
from ctr_infer.storage.arrays import Arrays

REQUESTS = 16
# The stock graph holds every gate of every step of every row at once, at about 2 kB each.
MOST_PAIRS = 2_000_000


def random_requests(bundle: Bundle, workload: Workload) -> list[Arrays]:
    """Encoded requests with full histories."""
    rng = np.random.default_rng(0)
    shape = workload.users, workload.candidates, workload.steps
    if min(shape) < 1 or np.prod(shape, dtype=float) > MOST_PAIRS:
        raise InputError(
            f"users, candidates and history must each be 1 or more, and their product at most "
            f"{MOST_PAIRS:,}, not {' x '.join(map(str, shape))}"
        )
    return [random_inputs(bundle.inputs, *shape, rng) for _ in range(REQUESTS)]


def serving(serve: Callable[[Any], Any], requests: Sequence[Any]) -> Contender:
    return lambda number: serve(requests[number % len(requests)])


def session_serving(session: InferenceSession, requests: Sequence[Arrays]) -> Contender:
    return serving(scorer(session), requests)


def graph_contenders(
    bundle: Bundle, requests: Sequence[Arrays], threads: int, device: str = "cpu"
) -> dict[str, Contender]:
    """`stock`, `unfused` and, if the graph has fused operators, `fused`."""

    def session(model: Path | bytes, fused: bool = False) -> InferenceSession:
        return open_session(model, threads=threads, fused=fused, device=device)

    stock = session(stock_graph(bundle.model_path).SerializeToString())
    contenders = {
        "stock": session_serving(stock, [as_rows(each) for each in requests]),
        "unfused": session_serving(session(bundle.model_path), requests),
    }
    if bundle.fused:
        contenders["fused"] = session_serving(session(bundle.model_path, True), requests)
    return contenders


def largest_difference(contenders: Mapping[str, Contender], tolerance: float) -> float:
    """Between the first contender's scores and the others'. Timing a wrong answer is an error."""
    first, *others = contenders
    expected, largest = np.ravel(contenders[first](0)), 0.0
    for name in others:
        difference = float(np.abs(np.ravel(contenders[name](0)) - expected).max())
        if not difference <= tolerance:
            raise InputError(f"{name} and {first} disagree by {difference:.1e}, so were not timed")
        largest = max(largest, difference)
    return largest


def measure(
    folder: str | Path,
    workload: Workload,
    *,
    threads: int = 1,
    device: str = "cpu",
    seconds: float = 1,
) -> dict[str, Any]:
    """One row of `ctr-bench`'s report."""
    ranker = Ranker(folder, threads=threads, device=device)
    bundle = ranker.bundle
    contenders = graph_contenders(bundle, random_requests(bundle, workload), threads, device)
    difference = largest_difference(contenders, 2 * bundle.manifest["tolerance"])
    if workload.users == 1 and workload.steps <= bundle.schema.max_history:
        rng = np.random.default_rng(0)
        raw = [
            random_request(bundle, workload.candidates, workload.steps, rng)
            for _ in range(REQUESTS)
        ]
        contenders["ranker"] = serving(lambda request: ranker.score(**request), raw)
    latency = alternate(contenders, seconds)
    best = latency["fused" if bundle.fused else "unfused"].median_ms
    return {
        "workload": workload.name,
        "model": bundle.manifest["model"],
        "users": workload.users,
        "candidates": workload.candidates,
        "history": workload.steps,
        "latency": {name: asdict(each) for name, each in latency.items()},
        "speedup": {name: latency[name].median_ms / best for name in ("stock", "unfused")},
        "ranker_overhead": latency["ranker"].median_ms / best - 1 if "ranker" in latency else None,
        "largest_difference": difference,
    }
