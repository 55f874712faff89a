from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.interaction.bi_interaction import pairwise_sum
from ctr_infer.models.tabular.model import DeepSettings, TabularModel
from ctr_infer.schema import Schema


class DeepFM(TabularModel):
    """A factorisation machine and an MLP over shared embeddings (Guo et al., 2017)."""

    Settings = DeepSettings

    def __init__(self, schema: Schema, settings: DeepSettings) -> None:
        super().__init__(schema, settings)
        self.linear, self.embed = self.make_linear(), self.make_fields()
        self.mlp = self.make_mlp(*self.embed.flat_widths)

    def forward(self, batch: Batch) -> Tensor:
        fields = self.embed(batch)
        return self.bias + self.linear(batch) + pairwise_sum(fields) + self.mlp(fields)
