"""Numbers as features, by statistics of the training rows that travel inside the graph."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns, end_to_end, stacked
from ctr_infer.layers.inputs.codes import CodeEmbedding, no_codes
from ctr_infer.layers.inputs.groups import per_field
from ctr_infer.layers.table import random_vectors
from ctr_infer.ops.numbers import embed_numbers, signed_log
from ctr_infer.schema import QUANTILE_STEPS, Column

Scaling = Literal["log", "quantile", "bins", "magnitude"]

_WIDTHS = {"log": 1, "quantile": 3, "bins": QUANTILE_STEPS, "magnitude": 1}

# The three powers are so alike that gradient descent would never learn their differences, which
# shape the tails. A quantile is uniform, so their means and covariance are known.
_POWERS = np.array([1, 0.5, 2])
_MEANS = 1 / (_POWERS + 1)
_COVARIANCE = 1 / (_POWERS[:, None] + _POWERS + 1) - np.outer(_MEANS, _MEANS)
_WHITENING = np.linalg.inv(np.linalg.cholesky(_COVARIANCE)).T


class NumberEmbedding(nn.Module):
    """A vector for each of a number's features, one of which says that it is missing.

    A number that has `codes` gets its code's vector as well.
    """

    def __init__(self, columns: Sequence[Column], width: int, scaling: Scaling) -> None:
        super().__init__()
        self.columns, self.features = columns, NumberFeatures(columns, scaling)
        self.table = random_vectors(len(columns), self.features.width, width)
        self.codes = CodeEmbedding(columns, width) if any(c.codes for c in columns) else None

    def forward(self, values: Columns) -> Tensor:
        if torch.onnx.is_in_onnx_export() and self.features.scaling == "log":
            (numbers, shape), width = end_to_end(values, self.columns), self.table.shape[2]
            codes = self.codes.for_operator() if self.codes else no_codes(len(self.columns), width)
            statistics = self.features.center.flatten(), self.features.scale.flatten()
            return embed_numbers(numbers, [*statistics, self.table, *codes]).view(*shape, width)
        numbers = stacked(values, self.columns)
        fields = per_field(self.features(numbers), self.table)
        return fields + self.codes(numbers) if self.codes else fields


class NumberFeatures(nn.Module):
    """`[..., C]` gives `[..., C, width]`: a number's features, then whether it is missing.

    log        the standardised number under a signed logarithm, which tames the tails of counts
    quantile   its training quantile `x`, `sqrt(x)` and `x^2`, in a basis that decorrelates them
    bins       how far it has come through each of the bins between the training quantiles
    magnitude  its own signed logarithm, standardised, in which a proportion is a straight line
    """

    center: Tensor
    scale: Tensor
    lower: Tensor
    slope: Tensor
    start: Tensor
    means: Tensor
    whitening: Tensor
    unit: Tensor
    log_center: Tensor
    log_scale: Tensor

    def __init__(self, columns: Sequence[Column], scaling: Scaling) -> None:
        super().__init__()
        self.scaling, self.width = scaling, _WIDTHS[scaling] + 1
        edges = np.array([_edges(each) for each in columns], np.float32)
        spans = np.diff(edges)
        constants = (
            {
                "center": [[each.center] for each in columns],
                "scale": [[each.scale] for each in columns],
                "lower": edges[:, :-1],
                "slope": 1 / spans.clip(min=1e-30),
                "start": (spans == 0)
                / 2,  # a value that fills whole bins stands halfway through them
                "means": _MEANS,
                "whitening": _WHITENING,
            }
            | _magnitudes(edges[:, 1:-1])
        )
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, numbers: Tensor) -> Tensor:
        axis, numbers = numbers.dim(), numbers.unsqueeze(-1)
        known = numbers.abs() < torch.inf
        features = self._features(numbers.where(known, self.center), axis).where(known, 0)
        return torch.cat([features, (~known).to(features.dtype)], axis)

    def _features(self, numbers: Tensor, axis: int) -> Tensor:
        if self.scaling == "log":
            return signed_log((numbers - self.center) / self.scale)
        if self.scaling == "magnitude":
            return (signed_log(numbers / self.unit) - self.log_center) / self.log_scale
        filled = ((numbers - self.lower) * self.slope + self.start).clamp(0, 1)
        if self.scaling == "bins":
            return (2 * filled - 1) / QUANTILE_STEPS**0.5  # about as long as a one-hot vector
        quantile = filled.sum(axis, keepdim=True) / QUANTILE_STEPS
        powers = torch.cat([quantile, quantile.sqrt(), quantile * quantile], axis)
        return (powers - self.means) @ self.whitening


def _magnitudes(quantiles: np.ndarray) -> dict[str, np.ndarray]:
    """The logarithm bends to pass through zero within a `unit`, well below the usual values."""
    sizes = np.abs(quantiles)
    least = sizes.min(1, keepdims=True, initial=np.inf, where=sizes > 1e-30)
    unit = np.where(least < np.inf, least / 8, 1)
    logs = signed_log(torch.from_numpy(quantiles / unit)).numpy()
    # A narrow spread of logarithms would be mostly rounding, and a column of zeros has none.
    spread = np.where(least < np.inf, logs.std(1, keepdims=True).clip(min=0.01), 1)
    return {"unit": unit, "log_center": logs.mean(1, keepdims=True), "log_scale": spread}


def _edges(column: Column) -> Sequence[float]:
    """A column that was described by hand has no quantiles, and is taken to be uniform."""
    uniform = column.center + column.scale * np.linspace(-1, 1, QUANTILE_STEPS + 1)
    return column.quantiles or uniform.tolist()
