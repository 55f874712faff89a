from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.interaction.pairs import InnerProducts, KernelProducts
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel
from ctr_infer.schema import Schema


class PNN(TabularModel):
    """An MLP on the embeddings and the products of all their pairs (Qu et al., 2016)."""

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        product: Literal["inner", "outer", "both"] = setting("inner", "how a pair is multiplied")

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.embed = embed = self.make_fields()
        products = [
            *([InnerProducts(embed.count)] if settings.product != "outer" else []),
            *([KernelProducts(embed.count, embed.width)] if settings.product != "inner" else []),
        ]
        self.products = nn.ModuleList(products)
        self.mlp = self.make_mlp(*embed.flat_widths, *(each.count for each in products))

    def forward(self, batch: Batch) -> Tensor:
        fields = self.embed(batch)
        x = join(fields)
        return self.bias + self.mlp([*fields, *(product(x) for product in self.products)])
