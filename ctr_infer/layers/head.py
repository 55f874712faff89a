"""The MLP that turns what a model knows of a user and a candidate into a logit."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from ctr_infer.layers.normalization import Dice, NormalizedLinear

Activation = Literal["dice", "prelu"]


class PReLU(nn.PReLU):
    """A slope for each unit of the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return x.relu() + self.weight * x.clamp(max=0)


class Head(nn.Module):
    """Batch norm and dense layers on `[user parts, candidate parts]`.

    The first layer is a sum over the two sides, so the user's share is computed once.
    """

    def __init__(
        self,
        user_width: int,
        candidate_width: int,
        activation: Activation,
        widths: Sequence[int] = (200, 80),
    ) -> None:
        super().__init__()
        self.from_user = NormalizedLinear(user_width, widths[0], bias=False) if user_width else None
        self.from_candidate = NormalizedLinear(candidate_width, widths[0])
        self.rest = nn.Sequential()
        for inputs, outputs in pairwise([*widths, 1]):
            self.rest.append(Dice(inputs) if activation == "dice" else PReLU(inputs))
            self.rest.append(nn.Linear(inputs, outputs))

    def forward(self, user: Sequence[Tensor], candidate: Sequence[Tensor]) -> Tensor:
        """Parts of shape `[U, 1, *]` and `[U, N, *]` give `[U, N]`."""
        hidden = self.from_candidate(torch.cat(list(candidate), 2))
        if self.from_user:
            hidden = hidden + self.from_user(torch.cat(list(user), 2))
        return self.rest(hidden).squeeze(2)
