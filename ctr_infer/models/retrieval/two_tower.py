from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.tower import Tower
from ctr_infer.models.retrieval.embedded import EmbeddingModel, EmbeddingSettings
from ctr_infer.models.settings import setting
from ctr_infer.schema import UNKNOWN, Schema

DROPOUT = 0.4


@dataclass(frozen=True)
class TwoTowerSettings(EmbeddingSettings):
    hidden_ids: float = setting(0.1, "share of items trained as if new, by attributes", below=1)


class TwoTower(EmbeddingModel):
    """An MLP for the user and one for the item, which can place new items (Yi et al., 2019)."""

    Settings = TwoTowerSettings
    recipe = replace(EmbeddingModel.recipe, batch_size=1024)
    negatives = "in-batch"
    learns_from_labels = has_item_tower = True

    def __init__(self, schema: Schema, settings: TwoTowerSettings) -> None:
        super().__init__(schema, settings)
        fields, width = self.past_width + self.who.width, self.width
        if not fields:
            raise InputError(
                "TwoTower needs to know something of the user. Name their id with --user, or "
                "their columns with --user-columns."
            )
        self.norm = nn.LayerNorm(fields)
        tower = partial(Tower, activation=nn.LeakyReLU, dropout=DROPOUT, residual=settings.residual)
        self.user_tower = tower([fields, 4 * width, 2 * width, width])
        self.item_tower = tower([self.item.width, 2 * width, width])
        self.finish = nn.LayerNorm(width)

    def forward(self, batch: Batch) -> Tensor:
        fields = torch.cat(self.means(batch) + self.profile(batch), 1)
        return self.finish(self.user_tower(self.norm(fields)))

    def item_vectors(self, items: Columns) -> Tensor:
        if self.training and len(self.item.columns) > 1:
            ids = items[self.schema.item]
            shown = torch.rand(ids.shape, device=ids.device) >= self.settings.hidden_ids
            items = {**items, self.schema.item: ids.where(shown, UNKNOWN)}
        fields = self.item.separately(items)
        return self.item_tower(torch.cat(fields, fields[0].dim() - 1))
