from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.interaction.bi_interaction import pairwise_sum
from ctr_infer.models.recipe import SHALLOW_RECIPE
from ctr_infer.models.tabular.model import EmbeddingSettings, TabularModel
from ctr_infer.schema import Schema


class FM(TabularModel):
    """Factorisation machine: a linear term and every pair's inner product (Rendle, 2010)."""

    Settings = EmbeddingSettings
    recipe = SHALLOW_RECIPE

    def __init__(self, schema: Schema, settings: EmbeddingSettings) -> None:
        super().__init__(schema, settings)
        self.linear, self.embed = self.make_linear(), self.make_fields()

    def forward(self, batch: Batch) -> Tensor:
        return self.bias + self.linear(batch) + pairwise_sum(self.embed(batch))
