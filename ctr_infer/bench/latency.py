"""A bundle's latency with and without each of the two gains: the user once, and the kernels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import InferenceSession

from ctr_infer.bench.captured import captured_runner
from ctr_infer.bench.requests import random_request
from ctr_infer.bench.stock import as_rows, stock_session
from ctr_infer.bench.timing import Contender, Latency, alternate
from ctr_infer.bench.workloads import Workload
from ctr_infer.errors import InputError
from ctr_infer.runtime.bundle import Bundle
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.retriever import Retriever
from ctr_infer.runtime.session import open_session, runner, scorer
from ctr_infer.schema import HISTORY_LENGTH, Task
from ctr_infer.storage.arrays import Arrays
from ctr_infer.storage.manifest import BUNDLE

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

    session = partial(open_session, bundle.encoded_path, threads=threads, device=device)
    stock = stock_session(bundle.encoded_path, threads, device)
    contenders = {
        "stock": session_serving(stock, [as_rows(each) for each in requests]),
        "unfused": session_serving(session(fused=False), requests),
    }
    if bundle.fused:
        contenders["fused"] = session_serving(session(fused=True), requests)
    return contenders


def captured_contender(
    bundle: Bundle, requests: Sequence[Arrays], threads: int, device: str
) -> tuple[dict[str, Contender], str | None]:
    """On a GPU, `captured` or why there is none."""
    if device == "cpu":
        return {}, None
    session = partial(
        open_session, bundle.encoded_path, threads=threads, fused=bundle.fused, device=device
    )
    # Not the first, whose scores are compared: a replay that ignored its inputs would get it right.
    example = requests[-1]
    outputs = runner(session())(example)
    try:
        run = captured_runner(session(capture=True), example, outputs)
    except InputError as error:
        return {}, str(error.__cause__ or error)
    return {"captured": serving(lambda request: run(request)[0], requests)}, None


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
    is_ranker = BUNDLE.read(Path(folder))["task"] == Task.RANKING
    served = (Ranker if is_ranker else Retriever)(folder, threads=threads, device=device)
    bundle, requests = served.bundle, random_requests(served.bundle, workload)
    captured, not_captured = captured_contender(bundle, requests, threads, device)
    if is_ranker:
        contenders = graph_contenders(bundle, requests, threads, device) | captured
    else:
        contenders = {"graph": serving(served.score_encoded, requests)} | captured
    difference = largest_difference(contenders, 2 * bundle.manifest["tolerance"])
    latency = alternate(contenders | _raw_contender(served, workload), seconds)
    return {
        "workload": workload.name,
        "model": bundle.manifest["model"],
        "users": workload.users,
        "candidates": workload.candidates,
        "history": workload.steps if HISTORY_LENGTH in bundle.input_names else 0,
        "latency": {name: asdict(each) for name, each in latency.items()},
        **(_gains(latency, bundle) | {"largest_difference": difference} if is_ranker else {}),
        "not_captured": not_captured,
    }


def _gains(latency: Mapping[str, Latency], bundle: Bundle) -> dict[str, Any]:
    best = latency["fused" if bundle.fused else "unfused"].median_ms
    return {
        "speedup": {name: latency[name].median_ms / best for name in ("stock", "unfused")},
        "ranker_overhead": latency["ranker"].median_ms / best - 1 if "ranker" in latency else None,
    }


def _raw_contender(served: Ranker | Retriever, workload: Workload) -> dict[str, Contender]:
    """None unless raw requests would be the workload: they have one user, and cut long histories.

    A retriever finds as many items as the workload has candidates.
    """
    bundle, count, rng = served.bundle, workload.candidates, np.random.default_rng(0)
    if workload.users > 1 or workload.steps > bundle.schema.max_history:
        return {}
    raw = [random_request(bundle, count, workload.steps, rng) for _ in range(REQUESTS)]
    if isinstance(served, Ranker):
        return {"ranker": serving(lambda request: served.score(**request), raw)}
    for request in raw:
        del request["candidates"]
    return {"retriever": serving(lambda request: served.top(**request, k=count), raw)}
