"""Pools histories, in two layouts that give the same results.

A graph takes them padded, as `[U, T, ...]`. Most of a training batch would then be padding, so
training packs the real steps into `[R, ...]`. Below, `x` is in the layout of `columns`.
"""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.ops.masking import masked_softmax, real_steps
from ctr_infer.ops.mean import mean_of_steps


class Steps:
    """The padded layout."""

    def __init__(self, history: Columns, lengths: Tensor) -> None:
        self.history = self.columns = history
        self._given, self._steps = lengths, next(iter(history.values())).shape[1]

    # A graph traces these two only if its model reads them.
    @cached_property
    def mask(self) -> Tensor:
        """`[U, T]`."""
        return real_steps(self._given, self._steps)

    @cached_property
    def lengths(self) -> Tensor:
        return self._given.clamp(0, self._steps)

    def ages(self) -> Tensor:
        """How many steps came after each, in the layout of `columns`."""
        steps = torch.arange(1, self.mask.shape[1] + 1, device=self.mask.device)
        return (self.lengths.unsqueeze(1) - steps).clamp(min=0)

    def padded(self, x: Tensor) -> Tensor:
        """`[U, T, D]`, finite but otherwise arbitrary past a user's length."""
        return x

    def sum(self, x: Tensor) -> Tensor:
        """`[U, 1, D]`."""
        return self.mask.unsqueeze(1).to(x.dtype) @ x

    def mean(self, x: Tensor) -> Tensor:
        """`[U, 1, D]`, and zero for an empty history."""
        if torch.onnx.is_in_onnx_export():
            return mean_of_steps(x, self._given)
        return self.sum(x) / self.lengths.clamp(min=1)[:, None, None]

    def attend(self, x: Tensor, queries: Tensor, oldest: Tensor) -> Tensor:
        """Each user's `oldest` steps, weighed by a softmax of their products with `[U, D]`."""
        mask = real_steps(oldest, x.shape[1]).unsqueeze(1)
        return (masked_softmax(queries.unsqueeze(1) @ x.mT, mask) @ x).squeeze(1)

    def newest(self, x: Tensor, count: int) -> Tensor:
        """`[U, count, D]`, ending with the newest step. Places before the first hold zeros."""
        users, steps, width = x.shape
        starts = torch.arange(users, device=x.device) * (steps + 1)
        return self._newest(functional.pad(x, (0, 0, 1, 0)).view(-1, width), starts, count)

    def _newest(self, rows: Tensor, starts: Tensor, count: int) -> Tensor:
        """`rows` begins with zeros, and has a user's steps right after their start."""
        places = self.lengths.unsqueeze(1) + torch.arange(1 - count, 1, device=rows.device)
        return functional.embedding((places + starts.unsqueeze(1)).where(places > 0, 0), rows)


class PackedSteps(Steps):
    def __init__(self, history: Columns, lengths: Tensor) -> None:
        super().__init__(history, lengths)
        self._users, steps = self.mask.nonzero().unbind(1)
        self._places = self._users * self.mask.shape[1] + steps
        self.columns = at_places(history, self._places)

    def ages(self) -> Tensor:
        return super().ages().flatten()[self._places]

    def padded(self, x: Tensor) -> Tensor:
        rows = x.new_zeros(self.mask.numel(), x.shape[1]).index_copy_(0, self._places, x)
        return rows.unflatten(0, self.mask.shape)

    def sum(self, x: Tensor) -> Tensor:
        return x.new_zeros(len(self.mask), x.shape[1]).index_add_(0, self._users, x).unsqueeze(1)

    def attend(self, x: Tensor, queries: Tensor, oldest: Tensor) -> Tensor:
        scores = self.padded((x * queries.index_select(0, self._users)).sum(1, keepdim=True))
        weights = masked_softmax(scores.squeeze(2), real_steps(oldest, scores.shape[1]))
        return self.sum(x * weights.view(-1, 1).index_select(0, self._places)).squeeze(1)

    def newest(self, x: Tensor, count: int) -> Tensor:
        starts = self.lengths.cumsum(0) - self.lengths
        return self._newest(functional.pad(x, (0, 0, 1, 0)), starts, count)


def steps_of(batch: Batch, *, training: bool) -> Steps:
    """On a GPU, packing would make every step wait to learn how many real steps there are."""
    packs = training and batch.history_length.is_cpu
    return (PackedSteps if packs else Steps)(batch.history, batch.history_length)


def at_places(history: Columns, places: Tensor) -> Columns:
    """The steps of `[U, T]` that `places` `[R]` number row by row."""
    return {name: each.flatten(0, 1).index_select(0, places) for name, each in history.items()}
