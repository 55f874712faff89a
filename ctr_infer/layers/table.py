"""The one kind of parameter that grows with the data: a row for each id."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.schema import UNKNOWN, Column

INITIAL_STD = 0.01


def random_vectors(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape).mul_(INITIAL_STD))


def or_unknown(indices: Tensor, last: Tensor | int) -> Tensor:
    """Any index outside its table means "unknown"."""
    if isinstance(last, int):  # one node fewer in the graph
        return indices.where(indices.clamp(0, last) == indices, UNKNOWN)
    return indices.where((indices >= 0) & (indices <= last), UNKNOWN)


class Table(nn.Module):
    """`table` holds the rows of `columns`, one column after another.

    It is an ordinary parameter, for any optimiser. One that works row by row sets `reads` to a
    list, and after the backward pass finds there the rows that were read, with their gradients.
    """

    def __init__(self, table: nn.Parameter, columns: Sequence[Column] = ()) -> None:
        super().__init__()
        self.table, self.columns = table, tuple(columns)
        self.reads: list[tuple[Tensor, Tensor]] | None = None
        self.l1 = self.l21 = 0.0  # penalties that such an optimiser applies in the loss's stead

    def lookup(self, rows: Tensor) -> Tensor:
        """`[...]` gives `[..., width]`."""
        if self.reads is None or not torch.is_grad_enabled():
            return self._gather(rows)
        vectors = functional.embedding(rows, self.table.detach()).requires_grad_()
        self.reads.append((rows, vectors))
        return vectors

    def _gather(self, rows: Tensor) -> Tensor:
        # Its backward pass takes a third of the time on a CPU. On a GPU, to be deterministic, it
        # would add up a row's repeats one by one.
        if self.training and rows.is_cpu:
            return self.table.index_select(0, rows.flatten()).view(*rows.shape, self.table.shape[1])
        return functional.embedding(rows, self.table)


def tables_of(module: nn.Module) -> list[Table]:
    return [each for each in module.modules() if isinstance(each, Table)]
