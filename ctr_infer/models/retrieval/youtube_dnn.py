import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.mlp import MLP
from ctr_infer.models.retrieval.embedded import NextItemModel, NextItemSettings
from ctr_infer.schema import Schema

DROPOUT = 0.2


class YouTubeDNN(NextItemModel):
    """Mean-pooled histories and an example's age, into ReLU layers (Covington et al., 2016)."""

    Settings = NextItemSettings
    period: Tensor

    def __init__(self, schema: Schema, settings: NextItemSettings) -> None:
        super().__init__(schema, settings)
        fields, width = self.past_width + self.profile.width, self.width
        self.norm = nn.LayerNorm(fields)
        parts = [fields, 2] if schema.clock else [fields]
        self.tower = MLP(parts, [4 * width, 2 * width, width, width], dropout=DROPOUT)
        self.finish = nn.LayerNorm(width)
        self.register_buffer("period", torch.tensor([0, 1]))

    def start_from(self, oldest: int, newest: int) -> None:
        self.period.copy_(torch.tensor([oldest, max(newest, oldest + 1)]))

    def forward(self, batch: Batch) -> Tensor:
        fields = self.norm(self.embed_user(batch))
        return self.finish(self.through(self.tower, fields, *self._age(batch, fields)))

    def _age(self, batch: Batch, fields: Tensor) -> list[Tensor]:
        """From 1 for the oldest example to 0 for the newest, which stands for now in serving."""
        if not self.schema.clock:
            return []
        age = torch.zeros_like(fields[:, :1])
        if self.training:
            oldest, newest = self.period
            times = batch.context[self.schema.clock.name].clamp(oldest, newest)
            age = age + ((newest - times) / (newest - oldest)).unsqueeze(1)
        return [torch.cat([age, age.sqrt()], 1)]
