"""A whole request to a trained DIEN, from encoded ids in the host's memory to scores there.

| contender        | is                                                                         |
|------------------|----------------------------------------------------------------------------|
| `cpu`            | `model.onnx` in onnxruntime, on our CPU kernels and one thread             |
| `graph`          | the nodes of `model.onnx` in PyTorch, with our operator library's kernels  |
| `module`         | the PyTorch model, whose recurrent layers are on our kernels               |
| `unfused ...`    | that model with no kernel of ours, which still computes the user once      |
| `stock ...`      | the same, with the history repeated for each candidate                     |

The last two are each `eager`, and `compiled`, which has AUGRU's step under `torch.compile`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from graph_in_torch import GraphInTorch
from operator_host import Host
from torch import Tensor

from benchmarks.gpu.plain import STEPS, without_kernels
from benchmarks.gpu.race import GPU, REQUESTS, Times, Work, Works, as_graph, race, with_graphs
from ctr_infer import Run, export_run
from ctr_infer.bench.latency import random_requests
from ctr_infer.bench.workloads import Workload
from ctr_infer.layers.batch import Batch
from ctr_infer.runtime.session import open_session, scorer
from ctr_infer.schema import Group
from ctr_infer.storage.arrays import Arrays

Inputs = dict[str, Tensor]


def with_copies(score: Callable[[Inputs], Tensor], request: Arrays, workload: Workload) -> Work:
    given = {name: torch.from_numpy(each).pin_memory() for name, each in request.items()}
    scores = torch.empty(workload.users * workload.candidates, pin_memory=True)

    def work() -> Tensor:
        inputs = {name: each.to(GPU, non_blocking=True) for name, each in given.items()}
        return scores.copy_(score(inputs).flatten(), non_blocking=True)

    return work


def by_module(model: Any, inputs: Inputs) -> Tensor:
    return model.score(Batch.from_inputs(inputs))


def by_rows(model: Any, candidates: int, inputs: Inputs) -> Tensor:
    """The GPU repeats the history, so no more is copied to it."""
    rows = {
        name: each.flatten(0, 1).unsqueeze(1)
        if name.startswith(f"{Group.CANDIDATE}.")
        else each.repeat_interleave(candidates, 0)
        for name, each in inputs.items()
    }
    return by_module(model, rows)


@torch.no_grad()
def whole_requests(
    run: Run, folder: Path, host: Host, workloads: list[Workload], seconds: float, *, stock: bool
) -> dict[str, Times]:
    bundle = export_run(run, folder)
    on_cpu = scorer(open_session(bundle.model_path, threads=1, fused=True))
    graph, model = GraphInTorch(ir.load(bundle.model_path), host, GPU), run.model.eval().to(GPU)

    def times(workload: Workload) -> Times:
        requests = random_requests(bundle, workload)[:REQUESTS]

        def works_of(score: Callable[[Inputs], Tensor]) -> list[Work]:
            return [with_copies(score, each, workload) for each in requests]

        works: Works = {"module": works_of(partial(by_module, model))}
        for form in STEPS if stock else ():
            plain = without_kernels(model, form).eval()
            works[f"unfused {form}"] = works_of(partial(by_module, plain))
            works[f"stock {form}"] = works_of(partial(by_rows, plain, workload.candidates))
        works = {
            "cpu": [lambda each=each: torch.from_numpy(on_cpu(each)) for each in requests],
            # Uncaptured, it would time the Python that stands in for onnxruntime.
            "graph, captured": list(map(as_graph, works_of(lambda x: graph(x)[0]))),
            **with_graphs(works),
        }
        return race(works, seconds)

    return {each.name: times(each) for each in workloads}
