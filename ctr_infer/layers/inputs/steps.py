"""Pools histories, in two layouts that give the same results.

A graph takes them padded, as `[U, T, ...]`. Most of a training batch would then be padding, so
training packs the real steps into `[R, ...]`. Below, `x` is in the layout of `columns`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from ctr_infer.layers.batch import Columns
from ctr_infer.layers.inputs.behaviour import at_places
from ctr_infer.ops.masking import masked_softmax, real_steps


class PaddedSteps:
    def __init__(self, history: Columns, lengths: Tensor) -> None:
        self.columns = history
        self.real = real_steps(lengths, next(iter(history.values())).shape[1])
        self.lengths = self.real.long().sum(1)

    def mean(self, x: Tensor) -> Tensor:
        """`[U, D]`, and zero for an empty history."""
        return self._total(x) / self.lengths.clamp(min=1).unsqueeze(1)

    def _total(self, x: Tensor) -> Tensor:
        return (self.real.unsqueeze(1).to(x.dtype) @ x).squeeze(1)

    def attend(self, x: Tensor, queries: Tensor, oldest: Tensor) -> Tensor:
        """Each user's `oldest` steps, weighed by a softmax of their products with `[U, D]`."""
        weights = masked_softmax(
            queries.unsqueeze(1) @ x.mT, real_steps(oldest, x.shape[1])[:, None]
        )
        return (weights @ x).squeeze(1)

    def newest(self, x: Tensor, count: int) -> Tensor:
        """`[U, count, D]`, ending with the newest step. Places before the first hold zeros."""
        users, steps, width = x.shape
        starts = torch.arange(users, device=x.device) * (steps + 1)
        return self._newest(functional.pad(x, (0, 0, 1, 0)).view(-1, width), starts, count)

    def _newest(self, rows: Tensor, starts: Tensor, count: int) -> Tensor:
        """`rows` begins with zeros, and has a user's steps right after their start."""
        places = self.lengths.unsqueeze(1) + torch.arange(1 - count, 1, device=rows.device)
        return functional.embedding((places + starts.unsqueeze(1)).where(places > 0, 0), rows)


class PackedSteps(PaddedSteps):
    def __init__(self, history: Columns, lengths: Tensor) -> None:
        super().__init__(history, lengths)
        self._owners, self._steps = self.real.nonzero().unbind(1)
        self.columns = at_places(history, self._owners * self.real.shape[1] + self._steps)

    def _total(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(self.real), x.shape[1]).index_add_(0, self._owners, x)

    def attend(self, x: Tensor, queries: Tensor, oldest: Tensor) -> Tensor:
        scores = x.new_zeros(self.real.shape)
        scores[self._owners, self._steps] = (x * queries.index_select(0, self._owners)).sum(1)
        weights = masked_softmax(scores, real_steps(oldest, scores.shape[1]))
        return self._total(x * weights[self._owners, self._steps].unsqueeze(1))

    def newest(self, x: Tensor, count: int) -> Tensor:
        starts = self.lengths.cumsum(0) - self.lengths
        return self._newest(functional.pad(x, (0, 0, 1, 0)), starts, count)


def steps_of(history: Columns, lengths: Tensor, *, training: bool) -> PaddedSteps:
    return (PackedSteps if training else PaddedSteps)(history, lengths)
