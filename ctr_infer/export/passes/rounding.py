"""An embedding table in fewer bits.

    fp16               value = code
    int8               value = code * scale             a float16 scale for each row
    int8, narrow rows  value = code * |code| * scale    one scale for the table

A narrow row has no room for a scale of its own. Squaring keeps the steps fine near zero, where
most of a table's values lie, however large its largest is.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ctr_infer.errors import InputError
from ctr_infer.export.choices import EmbeddingPrecision

NARROWEST_SCALED_ROW = 7  # 28 bytes become 9, which is still under a third
_LARGEST_CODE = 127
_FP16 = np.finfo(np.float16)
_BLOCK_VALUES = 1 << 18  # rounded at a time, so that no temporary is as large as the table


@dataclass(frozen=True)
class RoundedTable:
    codes: np.ndarray
    row_scales: np.ndarray | None = None  # [rows, 1]
    table_scale: np.float32 | None = None

    @classmethod
    def of(cls, table: np.ndarray, precision: EmbeddingPrecision) -> Self:
        largest = max(table.max(), -table.min())
        if not largest <= _FP16.max:  # true of NaN too
            raise InputError(
                f"an embedding table holds {largest:g}, which {precision} cannot; "
                "leave out --embedding-precision"
            )
        if precision == "fp16":
            return cls(table.astype(np.float16))
        codes = np.empty(table.shape, np.int8)
        if table[0].size < NARROWEST_SCALED_ROW:
            scale = np.float32(max(largest / _LARGEST_CODE**2, np.finfo(np.float32).tiny))
            for rows in _blocks(table):
                codes[rows] = np.copysign(np.sqrt(np.abs(table[rows]) / scale).round(), table[rows])
            return cls(codes, table_scale=scale)
        within_row = tuple(range(1, table.ndim))
        scales = np.empty((len(table), *[1] * len(within_row)), np.float16)
        for rows in _blocks(table):
            exact = np.abs(table[rows]).max(within_row, keepdims=True) / _LARGEST_CODE
            # Upwards, so that no scale is zero and no code overflows.
            scales[rows] = np.nextafter(exact.astype(np.float16), _FP16.max)
            codes[rows] = (table[rows] / scales[rows]).round()
        return cls(codes, row_scales=scales)

    @property
    def nbytes(self) -> int:
        parts = self.codes, self.row_scales, self.table_scale
        return sum(each.nbytes for each in parts if each is not None)

    def values(self) -> np.ndarray:
        """float32, exactly as a graph computes them."""
        values = self.codes.astype(np.float32)
        for rows in _blocks(values):
            if self.row_scales is not None:
                values[rows] *= self.row_scales[rows]
            if self.table_scale is not None:
                values[rows] = values[rows] * np.abs(values[rows]) * self.table_scale
        return values


def _blocks(table: np.ndarray) -> Iterator[slice]:
    step = math.ceil(_BLOCK_VALUES / table[0].size)
    return (slice(start, start + step) for start in range(0, len(table), step))
