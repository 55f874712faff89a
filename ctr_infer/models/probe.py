"""Finds which inputs a model reads, by watching it score a made-up batch."""

from collections import UserDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ctr_infer.columns import codec_of
from ctr_infer.layers.batch import Batch
from ctr_infer.ops import reference_ops
from ctr_infer.schema import UNKNOWN, Group, Input


class _Watched(UserDict[str, Tensor]):
    def __init__(self) -> None:
        super().__init__()
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Tensor:
        self.read.add(name)
        return self.data[name]


def inputs_read(model: nn.Module, offered: Sequence[Input]) -> list[Input]:
    """Those that its `forward` takes from the batch."""
    device, groups = next(model.parameters()).device, {group: _Watched() for group in Group}
    for each in offered:
        codec = codec_of(each.column)
        rank = 1 + (each.group in (Group.HISTORY, Group.CANDIDATE))
        values = np.full([2] * rank + [*codec.shape(2)], UNKNOWN, codec.dtype)
        groups[each.group][each.column.name] = torch.as_tensor(values, device=device)
    lengths = torch.tensor([2, 2], device=device)
    arguments: dict[str, Any] = {group.value: columns for group, columns in groups.items()}
    with evaluating(model), reference_ops(), torch.no_grad():
        model.forward(Batch(history_length=lengths, **arguments))
    return [each for each in offered if each.column.name in groups[each.group].read]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode, after which each part of the module gets its own mode back."""
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, training in modes.items():
            each.training = training
