"""DIEN's two recurrent layers in PyTorch's best forms, which are right only for full histories."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from benchmarks.torch_gru import TorchGRU
from ctr_infer.ops.recurrence import step

STEPS = {"eager": step, "compiled": torch.compile(step, dynamic=False)}


class PlainEvolution(nn.Module):
    """Bilinear attention and AUGRU, with no masks. Compiled, a step is a product and one kernel."""

    def __init__(self, ours: Any, take_step: Callable[..., Tensor]) -> None:
        super().__init__()
        self.ours, self.take_step = ours, take_step

    def forward(self, states: Tensor, lengths: Tensor, queries: Tensor) -> Tensor:
        weights = self.ours.weights
        focus = (self.ours.attention.project(queries) @ states.mT).softmax(2)
        inputs = linear(states.transpose(0, 1), weights.input, weights.input_bias).contiguous()
        state = queries.new_zeros(*queries.shape[:2], weights.recurrent.shape[1])
        for x, a in zip(inputs, focus.permute(2, 0, 1).contiguous(), strict=True):
            state = self.take_step("augru", weights, x.unsqueeze(1), a.unsqueeze(2), state)
        return state


def without_kernels(model: Any, form: str) -> Any:
    """A copy whose `extract` is cuDNN's GRU, and whose `evolve` takes one of `STEPS`."""
    plain = deepcopy(model)
    plain.extract = TorchGRU(model.extract).to(model.extract.weight_ih.device)
    plain.evolve = PlainEvolution(plain.evolve, STEPS[form])
    return plain
