from dataclasses import dataclass, replace

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.models.recipe import SHALLOW_RECIPE
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import TabularModel, TabularSettings
from ctr_infer.schema import Schema


@dataclass(frozen=True)
class LinearSettings(TabularSettings):
    embedding_dim: int = setting(1, "has no effect on a model without embeddings", least=1)


class LR(TabularModel):
    """Logistic regression: the baseline in which no two fields interact."""

    Settings = LinearSettings
    recipe = replace(SHALLOW_RECIPE, learning_rate=1e-2)

    def __init__(self, schema: Schema, settings: LinearSettings) -> None:
        super().__init__(schema, settings)
        self.linear = self.make_linear()

    def forward(self, batch: Batch) -> Tensor:
        return self.bias + self.linear(batch)
