"""A number's second reading, as a code: tab 4 need not lie between tabs 3 and 5."""

from collections.abc import Sequence
from itertools import count

import torch
from torch import Tensor

from ctr_infer.layers.table import Table, random_vectors
from ctr_infer.limits import EXACT_IN_FLOAT32
from ctr_infer.ops.numbers import find_codes
from ctr_infer.schema import Column

GAIN = 0.25
"""A code learns more slowly than the quantity, so that a small table's noise is not memorised."""

_EMPTY_SLOT = -2.0 * EXACT_IN_FLOAT32  # no code equals this


class CodeEmbedding(Table):
    """Numbers `[..., C]` give `[..., C, width]`: a row for each of a column's `codes`, or zero."""

    moduli: Tensor
    starts: Tensor
    slot_codes: Tensor
    slot_rows: Tensor

    def __init__(self, columns: Sequence[Column], width: int) -> None:
        super().__init__(random_vectors(sum(len(each.codes) for each in columns), width))
        self._coded = [i for i, each in enumerate(columns) if each.codes]
        moduli = torch.tensor([_modulus(each.codes) for each in columns])
        starts = moduli.cumsum(0) - moduli
        owners = torch.tensor([i for i, each in enumerate(columns) for _ in each.codes])
        codes = torch.tensor([code for each in columns for code in each.codes])
        slots = starts[owners] + codes % moduli[owners]
        held = torch.full([int(moduli.sum())], _EMPTY_SLOT)
        rows = torch.zeros_like(held, dtype=torch.int64)
        held[slots], rows[slots] = codes.float(), torch.arange(len(codes))
        constants = {"moduli": moduli, "starts": starts, "slot_codes": held, "slot_rows": rows}
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, numbers: Tensor) -> Tensor:
        return self._vectors(numbers, slice(None))

    def summed(self, numbers: Tensor) -> Tensor:
        """Over the columns, `[..., width]`."""
        return self._vectors(numbers[..., self._coded], self._coded).sum(numbers.dim() - 1)

    def for_operator(self) -> list[Tensor]:
        """The last of `embed_numbers`'s weights."""
        return [self.moduli, self.slot_codes, self.slot_rows, GAIN * self.table]

    def _vectors(self, numbers: Tensor, columns: slice | list[int]) -> Tensor:
        slots = self.moduli[columns], self.starts[columns], self.slot_codes, self.slot_rows
        rows, is_code = find_codes(numbers, *slots)
        return self.lookup(rows) * (GAIN * is_code.unsqueeze(-1).to(numbers.dtype))


def no_codes(columns: int, width: int) -> list[Tensor]:
    """`CodeEmbedding.for_operator`, for columns that have none."""
    ones = torch.ones(columns, dtype=torch.int64)
    return [ones, torch.full([columns], _EMPTY_SLOT), 0 * ones, torch.zeros(1, width)]


def _modulus(codes: Sequence[int]) -> int:
    sizes = count(max(1, len(codes)))
    return next(size for size in sizes if _are_apart(codes, size))


def _are_apart(codes: Sequence[int], modulus: int) -> bool:
    seen = set()
    for code in codes:  # most moduli fail within a few dozen
        if (remainder := code % modulus) in seen:
            return False
        seen.add(remainder)
    return True
