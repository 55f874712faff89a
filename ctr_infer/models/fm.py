from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.bi_interaction import pairwise_sum
from ctr_infer.models.table import EmbeddingSettings, TableModel
from ctr_infer.schema import Schema


class FM(TableModel):
    """Factorisation machine: a linear term and every pair's inner product (Rendle, 2010)."""

    Settings = EmbeddingSettings

    def __init__(self, schema: Schema, settings: EmbeddingSettings) -> None:
        super().__init__(schema, settings)
        self.linear, self.embed = self.make_linear(), self.make_fields()

    def forward(self, batch: Batch) -> Tensor:
        return self.bias + self.linear(batch) + pairwise_sum(self.embed(batch))
