"""DIEN's auxiliary loss: each state must tell the user's next item from random ones.

Every form maps `states` `[R, H]`, their next `items` `[R, D]` and `noise` `[K, D]` to a mean over
the `R` steps, so its scale does not depend on batch size or padding.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.layers.mlp import Head


def steps_with_a_next(real: Tensor, most: int) -> Tensor:
    """A uniform sample of the steps of `real` `[U, T]` that another follows, numbered row by row.

    It has the mean of them all, at a cost that long histories do not raise.
    """
    if not real.is_cpu:
        return drawn_steps(real, most)
    users, steps = real[:, 1:].nonzero().unbind(1)
    places = users * real.shape[1] + steps
    return places[torch.randperm(len(places))[:most]] if len(places) > most else places


def drawn_steps(real: Tensor, count: int) -> Tensor:
    """With replacement, so nobody waits to hear how many there are. Of none, it draws padding."""
    if not real[:, 1:].numel():
        return real.new_zeros(0, dtype=torch.int64)
    each = real[:, 1:].sum(1)
    ends = each.cumsum(0)
    draws = torch.randint(2**62, (count,), device=real.device) % ends[-1].clamp(min=1)
    users = torch.searchsorted(ends, draws, right=True).clamp(max=len(real) - 1)
    return users * real.shape[1] + draws - (ends - each)[users]


class NextItemLoss(nn.Module):
    def noise_count(self, steps: int) -> int:
        """`K`: one negative for each step, unless the form shares them."""
        return steps


class InnerProductLoss(NextItemLoss):
    """The paper's form: a logistic loss on inner products, against one negative a step."""

    def __init__(self, state_width: int, item_width: int) -> None:
        super().__init__()
        same = state_width == item_width
        self.project = nn.Identity() if same else nn.Linear(state_width, item_width, bias=False)

    def forward(self, states: Tensor, items: Tensor, noise: Tensor) -> Tensor:
        return _logistic((self.project(states) * torch.stack([items, noise])).sum(2))


class SoftmaxLoss(InnerProductLoss):
    """A softmax over the next item and negatives that the whole batch shares."""

    def noise_count(self, steps: int) -> int:
        return 256

    def forward(self, states: Tensor, items: Tensor, noise: Tensor) -> Tensor:
        states = self.project(states)
        logits = torch.cat([(states * items).sum(1, keepdim=True), states @ noise.T], 1)
        return functional.cross_entropy(logits, logits.new_zeros(len(logits), dtype=torch.int64))


class NetworkLoss(NextItemLoss):
    """The authors' form: a sigmoid MLP on `[state, item]`, against one negative a step."""

    def __init__(self, state_width: int, item_width: int) -> None:
        super().__init__()
        self.net = Head([state_width + item_width], [100, 50, 1], "sigmoid", normalized=1)

    def forward(self, states: Tensor, items: Tensor, noise: Tensor) -> Tensor:
        pairs = torch.cat([states.expand(2, -1, -1), torch.stack([items, noise])], 2)
        return _logistic(self.net([pairs]))


def _logistic(logits: Tensor) -> Tensor:
    """`logits` `[2, R]` are those of the true items, then of the random ones."""
    return (functional.softplus(-logits[0]) + functional.softplus(logits[1])).mean()
