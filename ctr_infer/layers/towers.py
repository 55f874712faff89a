"""The last layers of a ranker: one logit for each label."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.layers.inputs.groups import per_field
from ctr_infer.layers.mlp import MLP, Head

Tasks = Literal["shared", "mmoe", "esmm"]

TOWER_WIDTH = 16
EXPERTS = 4


def head_for(
    labels: int,
    tasks: Tasks,
    parts: Sequence[int],
    hidden: Sequence[int],
    *,
    bias: bool = True,
    **options: Any,
) -> nn.Module:
    """A plain `Head` for one label. `options` are those of `MLP`."""
    if labels == 1:
        return Head(parts, [*hidden, 1], bias=bias, **options)
    if tasks == "mmoe":
        return Towers(GatedExperts(labels, parts, hidden, **options), labels, is_funnel=False)
    bottom = MLP(parts, [*hidden, labels * TOWER_WIDTH], **options)
    return Towers(bottom, labels, is_funnel=tasks == "esmm")


class Towers(nn.Module):
    """Gives logits `[L, U, N]`, so that a term `[U, N]` that a model adds goes to every label.

    `bottom` ends in the first layers of all the towers, side by side. In a funnel, a later tower
    gives the logit of its label given the first (Ma et al., 2018, ESMM).
    """

    def __init__(self, bottom: nn.Module, labels: int, *, is_funnel: bool) -> None:
        super().__init__()
        self.bottom, self.is_funnel = bottom, is_funnel
        self.weight = _uniform(labels, TOWER_WIDTH, inputs=TOWER_WIDTH)
        # Lone numbers, which the optimiser does not decay.
        self.biases = nn.ParameterList(torch.zeros(()) for _ in range(labels))

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        units = functional.leaky_relu(self.bottom(parts), 0.1)
        owners = torch.eye(len(self.weight), device=units.device).unsqueeze(2)
        weight = (owners * self.weight).flatten(1)  # each label reads its own tower's units
        return functional.linear(units, weight, torch.stack([*self.biases])).permute(2, 0, 1)

    def start_from(self, log_odds: Sequence[float]) -> None:
        """Each label's, over all the training rows."""
        starts = torch.tensor(log_odds)
        if self.is_funnel:
            rates = starts.sigmoid()
            starts[1:] = (rates[1:] / rates[0]).clamp(max=0.9).logit()
        for bias, start in zip(self.biases, starts.tolist(), strict=True):
            nn.init.constant_(bias, start)

    def of_all_rows(self, logits: Tensor) -> list[Tensor]:
        """Each label's own logit `[U, N]`, with no condition on the first."""
        first, *others = logits.unbind(0)
        return [first, *(_both(first, each) if self.is_funnel else each for each in others)]


class GatedExperts(nn.Module):
    """The last hidden layer as experts, which a gate for each label mixes (Ma et al., 2018)."""

    def __init__(
        self, labels: int, parts: Sequence[int], hidden: Sequence[int], **options: Any
    ) -> None:
        super().__init__()
        width = math.ceil(hidden[-1] / 2)
        self.sizes = [EXPERTS * width, EXPERTS * labels]  # of the experts, and of the gates
        self.mlp = MLP(parts, [*hidden[:-1], sum(self.sizes)], **options)
        self.weight = _uniform(labels, width, TOWER_WIDTH, inputs=width)
        self.bias = _uniform(labels * TOWER_WIDTH, inputs=width)

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        labels, width, _ = self.weight.shape
        experts, gates = self.mlp(parts).split(self.sizes, 2)
        shares = gates.unflatten(2, (labels, EXPERTS)).softmax(3)
        mixed = shares @ functional.leaky_relu(experts, 0.1).unflatten(2, (EXPERTS, width))
        return per_field(mixed, self.weight).flatten(2) + self.bias


def _both(first: Tensor, second: Tensor) -> Tensor:
    """The logit of `sigmoid(first) * sigmoid(second)`."""
    a, b = ((-each).clamp(-40, 40).exp() for each in (first, second))  # the odds against
    return -(a + b + a * b).log()


def _uniform(*shape: int, inputs: int) -> nn.Parameter:
    """As a dense layer starts."""
    return nn.Parameter(torch.empty(shape).uniform_(-(inputs**-0.5), inputs**-0.5))
