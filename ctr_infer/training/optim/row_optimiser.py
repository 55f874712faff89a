"""AdamW and a moving average for a large table, at a cost that does not grow with it."""

import numpy as np
import torch
from torch import Tensor

from ctr_infer.layers.table import Table
from ctr_infer.training import process_group
from ctr_infer.training.device import in_any_order
from ctr_infer.training.weights import Tensors

# Up to either size, updating the whole table costs little beside the rest of a step.
DENSE_ROWS, DENSE_VALUES = 2**15, 2**19
BLOCK_ROWS = 2**13
CACHE_LINE = 64
BETA, EPSILON = 0.999, 1e-8  # AdamW's
RESCALE_STEPS = 2**13  # BETA to this power is still far inside float32's range


def is_large(table: Table) -> bool:
    return len(table.table) > DENSE_ROWS and table.table.numel() > DENSE_VALUES


class RowOptimiser:
    """Gradients move only the rows that were read. What AdamW does to the others is put off:

    momentum       would spread a gradient over the next steps; here it all acts at once
    second moment  one number a row, stored undecayed, so that one factor decays them all
    weight decay,  each step brings one block of rows up to date, in rotation, and `settle`
    the average    all of them
    """

    def __init__(self, table: Table, average: Tensor | None, rate: float, decay: float) -> None:
        self.table, self.rate, self._decay = table, rate, decay
        self._weights, self._average = table.table.detach(), average
        rows = len(self._weights)
        self._squares = in_huge_pages(self._weights.new_zeros(rows))
        self._places = self._weights.new_empty(0, dtype=torch.int32)  # 0, 1, 2, ...
        # For each block: the step that it is up to date with, and what has remained of an
        # average since then.
        self._settled = torch.zeros(-(-rows // BLOCK_ROWS), dtype=torch.int64)
        self._remaining = torch.ones(len(self._settled), dtype=torch.float64)

    def state(self) -> Tensors:
        return {"squares": self._squares, "settled": self._settled, "remaining": self._remaining}

    def gradient(self) -> tuple[Tensor, Tensor]:
        """This process's rows `[R]`, and their gradients `[R, width]`: zero for a repeat."""
        reads, whole = self.table.reads or [], self.table.table
        parts = [(rows.flatten(), each.grad) for rows, each in reads if each.grad is not None]
        if whole.grad is not None:  # a model that reads the parameter itself
            parts.append((torch.arange(len(whole), device=whole.device), whole.grad))
        reads.clear()
        whole.grad = None
        return self._summed(parts or [(self._squares[:0].long(), self._weights[:0])])

    def averaged(self, rows: Tensor, gradient: Tensor, counts: list[int]) -> tuple[Tensor, Tensor]:
        """The processes' mean gradient, given how many rows each process has."""
        rows, gradient = (
            process_group.concatenate(rows, counts),
            process_group.concatenate(gradient, counts),
        )
        return self._summed([(rows, gradient.div_(len(counts)))])

    def step(self, rows: Tensor, gradient: Tensor, step: int, share: float) -> None:
        """`step` counts from 1. The average moves by `share` of its distance from the weights."""
        if step % RESCALE_STEPS == 0:
            self._squares.mul_(BETA**RESCALE_STEPS)
        weight = (1 - BETA) / BETA ** (step % RESCALE_STEPS) / gradient.shape[1]
        lengths = torch.linalg.vector_norm(gradient, dim=1).square_().mul_(weight)
        with in_any_order():  # all but one of a row's repeats add zero
            squares = self._squares.scatter_add_(0, rows, lengths).index_select(0, rows)
            self._weights.index_add_(0, rows, gradient.mul_(self._rates(squares, step).neg_()))
        self._remaining.mul_(1 - share)
        self._settle(step % len(self._settled), step)

    def settle(self, step: int) -> None:
        for block in range(len(self._settled)):
            self._settle(block, step)

    def _settle(self, block: int, step: int) -> None:
        if not (steps := step - int(self._settled[block])):
            return
        rows = slice(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS)
        weights = self._weights[rows].mul_((1 - self.rate * self._decay) ** steps)
        if self.table.l1 or self.table.l21:
            # Each penalty's own steps, which stop at zero. A row that was never read has none.
            squares = self._squares[rows]
            rates = self._rates(squares, step) * steps * (squares > 0).unsqueeze(1)
            weights.sub_(weights.clamp(-self.table.l1 * rates, self.table.l1 * rates))
            lengths = weights.norm(dim=1, keepdim=True).clamp_(min=1e-30)
            weights.mul_((1 - self.table.l21 * rates / lengths).clamp_(min=0))
        if self._average is not None:
            self._average[rows].lerp_(weights, 1 - float(self._remaining[block]))
        self._settled[block], self._remaining[block] = step, 1

    def _rates(self, squares: Tensor, step: int) -> Tensor:
        """`[R, 1]`: by what AdamW multiplies a gradient."""
        spread = (squares * (BETA ** (step % RESCALE_STEPS) / (1 - BETA**step))).sqrt_()
        return spread.add_(EPSILON).reciprocal_().mul_(self.rate).unsqueeze(1)

    def _summed(self, parts: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """One of a row's repeats gets their sum. They race for it, which is quicker than a sort.

        They write their places over the second moments, which the step must fetch anyway.
        """
        rows, slots = torch.cat([rows for rows, _ in parts]), self._squares.view(torch.int32)
        if len(self._places) < len(rows):
            self._places = torch.arange(2 * len(rows), dtype=torch.int32, device=rows.device)
        places, borrowed = self._places[: len(rows)], slots.index_select(0, rows)
        with in_any_order():
            if rows.is_cpu:
                slots.scatter_(0, rows, places)
            else:  # where a race would not repeat itself
                slots.scatter_reduce_(0, rows, places, "amax", include_self=False)
            numbers = slots.index_select(0, rows)
            slots.scatter_(0, rows, borrowed)
        width = self._weights.shape[1]
        if not rows.is_cpu:
            # To leave the zeros out, the GPU would be waited for. This sum takes a row's repeats
            # side by side, where a deterministic `index_add_` would take them one by one.
            terms = torch.cat([each.reshape(-1, width) for _, each in parts])
            add_up = torch.ops.aten.embedding_dense_backward
            return rows, add_up(terms, numbers.long(), len(rows), -1, False)
        if width > 1:  # otherwise zeros cost less than leaving them out
            has_won = numbers == places
            rows = rows.masked_select(has_won)
            numbers = has_won.cumsum(0).sub_(1).index_select(0, numbers)
        sums = self._weights.new_zeros(len(rows), width)
        numbers = numbers.long()
        for own, (_, each) in zip(numbers.split([len(r) for r, _ in parts]), parts, strict=True):
            sums.index_add_(0, own, each.reshape(len(own), width))
        return rows, sums


def in_huge_pages(tensor: Tensor) -> Tensor:
    """numpy asks Linux for them, and torch does not. A small page takes long to look up."""
    if not tensor.is_cpu:
        return tensor
    memory = np.empty(tensor.nbytes + CACHE_LINE, np.uint8)
    aligned = torch.from_numpy(memory[-memory.ctypes.data % CACHE_LINE :][: tensor.nbytes])
    return aligned.view(tensor.dtype).view(tensor.shape).copy_(tensor)
