from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.groups import total
from ctr_infer.layers.tower import Tower
from ctr_infer.models.embedded import NextItemModel, NextItemSettings
from ctr_infer.models.settings import setting
from ctr_infer.schema import Schema


@dataclass(frozen=True)
class YouTubeDNNSettings(NextItemSettings):
    residual: bool = setting(True, "add the history's mean item to the user's vector")


class YouTubeDNN(NextItemModel):
    """Mean-pooled histories and an example's age, into ReLU layers (Covington et al., 2016)."""

    Settings = YouTubeDNNSettings
    period: Tensor

    def __init__(self, schema: Schema, settings: YouTubeDNNSettings) -> None:
        super().__init__(schema, settings)
        fields, width = self.past_width + self.who.width, self.width
        self.norm = nn.LayerNorm(fields)
        ages = 2 if schema.clock else 0
        self.tower = Tower([fields + ages, 4 * width, 2 * width, width, width], nn.ReLU, 0.2)
        self.finish = nn.LayerNorm(width)
        self.register_buffer("period", torch.tensor([0, 1]))

    def start_from(self, oldest: int, newest: int) -> None:
        self.period.copy_(torch.tensor([oldest, max(newest, oldest + 1)]))

    def forward(self, batch: Batch) -> Tensor:
        means = self.means(batch)
        fields = self.norm(torch.cat(means + self.profile(batch), 1))
        vectors = self.tower([fields, *self._age(batch, fields)])
        if self.settings.residual:
            vectors = vectors + total(fields.split(self.width, 1)[: len(self.item.columns)])
        return self.finish(vectors)

    def _age(self, batch: Batch, fields: Tensor) -> list[Tensor]:
        """From 1 for the oldest example to 0 for the newest, which stands for now in serving."""
        if not self.schema.clock:
            return []
        age = torch.zeros_like(fields[:, :1])
        if self.training:
            oldest, newest = self.period
            times = batch.context[self.schema.clock.name].clamp(oldest, newest)
            age = age + ((newest - times) / (newest - oldest)).unsqueeze(1)
        return [age, age.sqrt()]
