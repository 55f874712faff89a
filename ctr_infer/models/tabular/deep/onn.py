from dataclasses import dataclass, replace

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.interaction.pairs import OperationProducts
from ctr_infer.models.recipe import MLP_RECIPE
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import MLPSettings, TabularModel
from ctr_infer.schema import Schema


class ONN(TabularModel):
    """Operation-aware network: an embedding for each use of a field (Yang et al., 2019)."""

    @dataclass(frozen=True)
    class Settings(MLPSettings):
        embedding_dim: int = setting(
            16, "width of each of a field's embeddings", least=1, below=4097
        )

    # Every pair of fields has vectors of its own to overfit with.
    recipe = replace(MLP_RECIPE, weight_decay=0.5, most_decay_per_epoch=0.9)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        count = len(self.inputs) + bool(self.counts)
        self.operate = OperationProducts(count)
        self.embed = self.make_fields(vectors_per_field=count)
        self.mlp = self.make_mlp(count * settings.embedding_dim, self.operate.count)

    def forward(self, batch: Batch) -> Tensor:
        copies, products = self.operate(join(self.embed(batch)))
        return self.bias + self.mlp([copies, products])
