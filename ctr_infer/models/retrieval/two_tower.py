from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.mlp import MLP
from ctr_infer.models.retrieval.embedded import EmbeddingModel, EmbeddingSettings
from ctr_infer.models.settings import setting
from ctr_infer.schema import UNKNOWN, Schema

DROPOUT = 0.4


class TwoTower(EmbeddingModel):
    """An MLP for the user and one for the item, which can place new items (Yi et al., 2019)."""

    @dataclass(frozen=True)
    class Settings(EmbeddingSettings):
        hidden_ids: float = setting(0.1, "share of items trained as if new, by attributes", below=1)

    recipe = replace(EmbeddingModel.recipe, batch_size=1024)
    negatives = "in-batch"
    learns_from_labels = has_item_tower = True

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        fields, width = self.past_width + self.profile.width, self.width
        if not fields:
            raise InputError(
                "TwoTower needs to know something of the user. Name their id with --user, or "
                "their columns with --user-columns."
            )
        self.norm = nn.LayerNorm(fields)
        self.user_tower = MLP([fields], [4 * width, 2 * width, width], "leaky", dropout=DROPOUT)
        self.item_tower = MLP([self.item.width], [2 * width, width], "leaky", dropout=DROPOUT)
        self.finish = nn.LayerNorm(width)

    def forward(self, batch: Batch) -> Tensor:
        return self.finish(self.through(self.user_tower, self.norm(self.embed_user(batch))))

    def item_vectors(self, items: Columns) -> Tensor:
        if self.training and len(self.item.columns) > 1:
            ids = items[self.schema.item]
            shown = torch.rand(ids.shape, device=ids.device) >= self.settings.hidden_ids
            items = {**items, self.schema.item: ids.where(shown, UNKNOWN)}
        return self.through(self.item_tower, self.item(items))
