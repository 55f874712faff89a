"""What a model is given: the tensors of `U` users, each with `N` candidates."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from ctr_infer.ops.masking import count_true
from ctr_infer.schema import HISTORY_LENGTH, Column, Group, LabelRate

Columns = Mapping[str, Tensor]
ItemSampler = Callable[[int], Columns]
"""Draws that many random items from the training catalogue: each item column as `[count]`."""

_NO_LENGTHS = torch.empty(0, dtype=torch.int64)


def on_device(values: Any, device: torch.device | None) -> Tensor:
    """`torch.as_tensor`, but without its wait for all that a GPU has yet to do."""
    tensor = torch.as_tensor(values)
    if device is None or not tensor.is_cpu:
        return tensor.to(device) if device else tensor
    if torch.device(device).type == "cuda":
        tensor = tensor.contiguous().pin_memory()
    return tensor.to(device, non_blocking=True)


def stacked(values: Columns, columns: Sequence[Column]) -> Tensor:
    """Columns `[...]` side by side, `[..., C]`."""
    tensors = [values[column.name] for column in columns]
    return torch.stack(tensors, tensors[0].dim())


def end_to_end(values: Columns, columns: Sequence[Column]) -> tuple[Tensor, list[int]]:
    """Columns `[U, ...]` one after another, `[C * U, N]`, and their shape when side by side."""
    tensors = [values[column.name] for column in columns]
    users, *rest = tensors[0].shape
    joined = torch.cat(tensors).view(len(tensors) * users, math.prod(rest))
    return joined, [users, *rest, len(tensors)]


@dataclass(frozen=True)
class Batch:
    """Encoded columns by name. A list column has one more axis than shown."""

    user: Columns  # [U]
    context: Columns  # [U]
    history: Columns  # [U, T]
    history_length: Tensor  # [U], or empty for a model that reads no history
    candidate: Columns  # [U, N]
    # What training knows of the candidates, [U, N, ...], and a graph works out for itself.
    known: Columns = field(default_factory=dict)
    impressions: "Batch | None" = None  # as it came, if skips have been taken out of its history

    @property
    def profile(self) -> Columns:
        """The user's and the request's columns as `[U, 1]`, which broadcasts over candidates."""
        return {name: each.unsqueeze(1) for name, each in {**self.user, **self.context}.items()}

    def newest(self, count: int | None) -> Self:
        """With only so many of each history's events, or all of them for `None`."""
        if count is None:
            return self
        users, steps = next(iter(self.history.values())).shape[:2]
        length = self.history_length.clamp(0, steps)
        kept, device = length.clamp(max=count), length.device
        places = (length - kept)[:, None] + torch.arange(torch.sym_min(steps, count), device=device)
        owners = torch.arange(users, device=device)[:, None]
        history = {name: each[owners, places] for name, each in self.history.items()}
        return replace(self, history=history, history_length=kept)

    def without_skips(self, first: LabelRate | None) -> Self:
        """With each history's positives moved to the front, in order, and only those counted."""
        if first is None or first.column not in self.history or self.impressions is not None:
            return self
        labels = self.history[str(first.column)]
        steps = torch.arange(labels.shape[1], device=labels.device)
        is_kept = (steps < self.history_length[:, None]) & ~first.is_skip(labels)
        so_far, length = is_kept.long().cumsum(1), count_true(is_kept).squeeze(1)
        places = (so_far - 1).where(is_kept, length[:, None] + steps - so_far)
        order = torch.zeros_like(places).scatter(1, places, steps.expand_as(places))
        if not torch.compiler.is_exporting() and labels.is_cpu and labels.numel():
            order = order[:, : max(1, int(length.max()))]  # the rest is padding for everyone
        owners = torch.arange(labels.shape[0], device=labels.device)[:, None]
        history = {name: each[owners, order] for name, each in self.history.items()}
        return replace(self, history=history, history_length=length, impressions=self)

    @classmethod
    def from_inputs(cls, inputs: Mapping[str, Any], device: torch.device | None = None) -> Self:
        """Groups arrays or tensors that are named like a graph's inputs."""
        tensors = {name: on_device(value, device) for name, value in inputs.items()}
        length = tensors.pop(HISTORY_LENGTH, _NO_LENGTHS)
        groups: dict[str, Any] = {group.value: {} for group in Group}
        for name, tensor in tensors.items():
            group, column = name.split(".", 1)
            groups[group][column] = tensor
        return cls(history_length=length, **groups)
