"""Times work on a GPU by the host's clock, up to the end of a synchronisation."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from ctr_infer.bench.timing import Contender, alternate

GPU = torch.device("cuda")
REQUESTS = 3
TOLERANCE = 1e-4  # only to refuse a contender that computes something else

Work = Callable[[], Tensor]
Works = dict[str, list[Work]]  # for each contender, one for each request
Times = dict[str, dict[str, Any]]


def as_graph(work: Work) -> Work:
    graph = torch.cuda.CUDAGraph()
    work()
    with torch.cuda.graph(graph):
        result = work()

    def replay(_: Work = work) -> Tensor:  # which keeps alive the memory that the graph reads
        graph.replay()
        return result

    return replay


def with_graphs(works: Works) -> Works:
    return works | {f"{name}, captured": list(map(as_graph, each)) for name, each in works.items()}


def in_turn(works: Sequence[Work]) -> Contender:
    stream = torch.cuda.current_stream()

    def contender(number: int) -> Tensor:
        result = works[number % len(works)]()
        stream.synchronize()
        return result

    return contender


def race(works: Works, seconds: float, other_models: Collection[str] = ()) -> Times:
    """Checks that all but `other_models` agree with the first. Then times them."""
    contenders = {name: in_turn(each) for name, each in works.items()}
    first, *others = (name for name in works if name not in other_models)
    expected = contenders[first](0).cpu().flatten().clone()
    errors = {x: float((contenders[x](0).cpu().flatten() - expected).abs().max()) for x in others}
    for name, error in errors.items():
        if not error <= TOLERANCE * max(1, expected.abs().max()):
            raise SystemExit(f"{name} and {first} disagree by {error:.1e}, so were not timed")
    return {
        name: asdict(each) | {"largest_difference": errors.get(name)}
        for name, each in alternate(contenders, seconds).items()
    }


def lead(times: Times, ours: str, *others: str) -> float:
    """Over the fastest of `others`."""
    return min(times[each]["median_ms"] for each in others) / times[ours]["median_ms"]
