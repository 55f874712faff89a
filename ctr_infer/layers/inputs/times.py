"""Times, by the parts of them that recur."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Columns, stacked
from ctr_infer.layers.table import random_vectors
from ctr_infer.schema import NO_TIME, Column


class TimeEmbedding(nn.Module):
    """The hour of the day plus the day of the week, in UTC, or zero for a missing time."""

    def __init__(self, columns: Sequence[Column], width: int) -> None:
        super().__init__()
        self.columns = columns
        self.hours, self.days = (random_vectors(len(columns) * each, width) for each in (24, 7))

    def forward(self, values: Columns) -> Tensor:
        seconds = stacked(values, self.columns)
        known, column = seconds != NO_TIME, torch.arange(len(self.columns), device=seconds.device)
        hour = seconds.where(known, 0).remainder(7 * 24 * 3600) // 3600  # of the week
        vectors = self.hours[hour % 24 + 24 * column] + self.days[hour // 24 + 7 * column]
        return vectors.where(known.unsqueeze(-1), 0)
