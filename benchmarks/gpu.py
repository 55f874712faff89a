"""DIEN's sequence core, a GRU and then attention with AUGRU, on a GPU. Prints JSON.

    python -m benchmarks.gpu [--seconds 1]

| contender     | is                                                                    |
|---------------|-----------------------------------------------------------------------|
| `fused`       | our kernels, called from PyTorch                                      |
| `eager`       | cuDNN's GRU, once for each user, then the plain PyTorch reference     |
| `cudnn`       | two layers of `torch.nn.GRU` on repeated rows, which has no attention |
| `... graph`   | any of those, replayed as a CUDA graph                                |
| `cpu`         | our CPU kernels on one thread, called from PyTorch                    |

All compute in float32. Each time is by the host's clock, up to the end of a synchronisation.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ctr_infer import _native
from ctr_infer.bench.timing import Contender, alternate, machine
from ctr_infer.bench.workloads import WORKLOADS, Workload
from ctr_infer.layers.sequence.recurrent import GRU, InterestEvolution
from ctr_infer.ops import reference_ops
from ctr_infer.ops.extension import load_extension

GPU = "cuda"
REQUESTS = 3
TOLERANCE = 1e-4

Request = Sequence[Tensor]  # history, lengths, queries
Work = Callable[[], Tensor]


class Core(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.extract, self.evolve = GRU(width, width), InterestEvolution(width, width)

    def forward(self, history: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        return self.evolve(self.extract(history, lengths), lengths, queries)


class EagerCore(nn.Module):
    """The same weights in PyTorch's best form, which is right only for full histories."""

    def __init__(self, core: Core) -> None:
        super().__init__()
        width = core.extract.weight_hh.shape[1]
        self.extract, self.evolve = nn.GRU(width, width, batch_first=True).to(GPU), core.evolve
        self.extract.load_state_dict({f"{k}_l0": v for k, v in core.extract.state_dict().items()})

    @reference_ops()
    def forward(self, history: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        return self.evolve(self.extract(history)[0], lengths, queries)


def setting(workload: Workload) -> tuple[Core, list[Request]]:
    """Random weights and full histories, on the GPU."""
    torch.manual_seed(0)
    users, width = workload.users, 2 * workload.embedding_dim
    requests: list[Request] = [
        (
            torch.randn(users, workload.steps, width, device=GPU),
            torch.full((users,), workload.steps, device=GPU),
            torch.randn(users, workload.candidates, width, device=GPU),
        )
        for _ in range(REQUESTS)
    ]
    return Core(width).to(GPU), requests


def as_graph(work: Work) -> Work:
    graph = torch.cuda.CUDAGraph()
    work()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def in_turn(works: Sequence[Work]) -> Contender:
    def contender(number: int) -> Tensor:
        result = works[number % len(works)]()
        torch.cuda.synchronize()
        return result

    return contender


def race(works: dict[str, list[Work]], seconds: float) -> dict[str, Any]:
    """Checks that all but `cudnn`, which is another model, agree. Then times them."""
    contenders = {name: in_turn(each) for name, each in works.items()}
    expected = contenders["eager"](0).cpu()
    for name in contenders.keys() - {"cudnn", "cudnn graph"}:
        error = (contenders[name](0).cpu() - expected).norm() / expected.norm()
        if not error <= TOLERANCE:
            raise SystemExit(f"{name} and eager disagree by {error:.1e}, so were not timed")
    return {name: asdict(each) for name, each in alternate(contenders, seconds).items()}


def inference(workload: Workload, seconds: float) -> dict[str, Any]:
    core, requests = setting(workload)
    width = 2 * workload.embedding_dim
    eager, cudnn, on_cpu = EagerCore(core), nn.GRU(width, width, 2).to(GPU), deepcopy(core).cpu()
    repeated = [
        history.repeat_interleave(workload.candidates, 0).transpose(0, 1).contiguous()
        for history, *_ in requests
    ]
    works: dict[str, list[Work]] = {
        "fused": [partial(core, *each) for each in requests],
        "eager": [partial(eager, *each) for each in requests],
        "cudnn": [partial(cudnn, each) for each in repeated],
    }
    with torch.inference_mode():
        works |= {f"{name} graph": list(map(as_graph, each)) for name, each in works.items()}
        works["cpu"] = [partial(on_cpu, *(tensor.cpu() for tensor in each)) for each in requests]
        return race(works, seconds)


def training(workload: Workload, seconds: float) -> dict[str, Any]:
    core, requests = setting(workload)

    def step(model: nn.Module, history: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        leaves = [history.requires_grad_(), queries.requires_grad_(), *model.parameters()]
        return torch.autograd.grad(model(history, lengths, queries).square().sum(), leaves)[0]

    works: dict[str, list[Work]] = {
        name: [partial(step, model, *each) for each in requests]
        for name, model in {"fused": core, "eager": EagerCore(core)}.items()
    }
    return race(works, seconds)


def summary(request: dict[str, Any], rows: dict[str, Any]) -> dict[str, float]:
    def speedup(times: dict[str, Any], other: str, ours: str = "fused") -> float:
        return times[other]["median_ms"] / times[ours]["median_ms"]

    return {
        "request_us": 1e3 * request["fused"]["median_ms"],
        "request_graph_us": 1e3 * request["fused graph"]["median_ms"],
        "request_vs_eager": speedup(request, "eager"),
        "request_vs_eager_both_as_graphs": speedup(request, "eager graph", "fused graph"),
        "request_vs_cudnn": speedup(request, "cudnn"),
        "request_vs_cudnn_both_as_graphs": speedup(request, "cudnn graph", "fused graph"),
        "rows_training_vs_eager": speedup(rows, "eager"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Times DIEN's sequence core on a GPU.")
    parser.add_argument("--seconds", type=float, default=1, help="for each figure")
    seconds = parser.parse_args().seconds
    obstacle = _native.cuda_obstacle() or ("" if torch.cuda.is_available() else "torch has no CUDA")
    if obstacle or not load_extension():
        raise SystemExit(f"cannot run on cuda: {obstacle or 'the torch binding did not compile'}")
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False  # on by default, and good to three digits
    forward = {name: inference(each, seconds) for name, each in WORKLOADS.items()}
    both = {"rows": training(WORKLOADS["rows"], seconds)}
    report = {
        **machine(),
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "cudnn": torch.backends.cudnn.version(),
        "summary": summary(forward["request"], both["rows"]),
        "forward": forward,
        "forward_and_backward": both,
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
