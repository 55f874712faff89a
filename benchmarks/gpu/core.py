"""DIEN's sequence core: a GRU, and then attention with AUGRU.

| contender  | is                                                                        |
|------------|---------------------------------------------------------------------------|
| `fused`    | our kernels, called from PyTorch                                          |
| `search`   | the same with `search=16`, which is another model                         |
| `eager`    | cuDNN's GRU, once for each user, then AUGRU in plain PyTorch              |
| `compiled` | the same, with AUGRU's step under `torch.compile`                         |
| `cudnn`    | two layers of `torch.nn.GRU` on repeated rows, which have no attention    |
| `cpu`      | our CPU kernels on one thread, called from PyTorch                        |
"""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.gpu.plain import without_kernels
from benchmarks.gpu.race import GPU, REQUESTS, Times, Works, race, with_graphs
from ctr_infer.bench.workloads import Workload
from ctr_infer.layers.sequence.recurrent import GRU, InterestEvolution

Request = Sequence[Tensor]  # history, lengths, queries

COMPILED = "request", "batched"  # each shape takes seconds to compile


class Core(nn.Module):
    def __init__(self, width: int, search: int = 0) -> None:
        super().__init__()
        self.extract = GRU(width, width)
        self.evolve = InterestEvolution(width, width, search=search)

    def forward(self, history: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        return self.evolve(self.extract(history, lengths), lengths, queries)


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


def inference(workload: Workload, seconds: float) -> Times:
    core, requests = setting(workload)
    width = 2 * workload.embedding_dim
    forms = ["eager", "compiled"] if workload.name in COMPILED else ["eager"]
    models = {form: without_kernels(core, form) for form in forms}
    models |= {"fused": core, "search": Core(width, 16).to(GPU)}
    cudnn, on_cpu = nn.GRU(width, width, 2).to(GPU), deepcopy(core).cpu()
    works: Works = {name: [partial(x, *each) for each in requests] for name, x in models.items()}
    works["cudnn"] = [
        partial(
            cudnn, history.repeat_interleave(workload.candidates, 0).transpose(0, 1).contiguous()
        )
        for history, *_ in requests
    ]
    with torch.no_grad():
        works = with_graphs(works)
        works["cpu"] = [partial(on_cpu, *(tensor.cpu() for tensor in each)) for each in requests]
        return race(works, seconds, [x for x in works if x.startswith(("cudnn", "search"))])


def gradients(workload: Workload, seconds: float) -> Times:
    core, requests = setting(workload)

    def step(model: nn.Module, history: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        leaves = [history.requires_grad_(), queries.requires_grad_(), *model.parameters()]
        return torch.autograd.grad(model(history, lengths, queries).square().sum(), leaves)[0]

    models = {"eager": without_kernels(core, "eager"), "fused": core}
    works: Works = {
        name: [partial(step, model, *each) for each in requests] for name, model in models.items()
    }
    return race(works, seconds)
