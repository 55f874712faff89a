from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.interaction.field_attention import AttentionPooling
from ctr_infer.layers.interaction.pairs import ElementProducts
from ctr_infer.models.recipe import SHALLOW_RECIPE
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import EmbeddingSettings, TabularModel
from ctr_infer.schema import Schema


class AFM(TabularModel):
    """Attentional factorisation machine: pair products pooled by attention (Xiao et al., 2017)."""

    @dataclass(frozen=True)
    class Settings(EmbeddingSettings):
        attention_dim: int = setting(16, "width of the attention net", least=1, below=4097)

    recipe = SHALLOW_RECIPE

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.linear, self.embed = self.make_linear(), self.make_fields()
        self.products = ElementProducts(self.embed.count)
        self.pool = AttentionPooling(self.embed.width, settings.attention_dim)
        self.p = nn.Parameter(torch.ones(self.embed.width, 1))

    def forward(self, batch: Batch) -> Tensor:
        pooled = self.pool(self.products(join(self.embed(batch))))
        # Attention starts out even, so with this factor the model starts as a plain FM.
        interactions = (pooled @ (self.products.count * self.p)).squeeze(2)
        return self.bias + self.linear(batch) + interactions
