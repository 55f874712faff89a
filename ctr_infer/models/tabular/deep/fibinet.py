from dataclasses import dataclass

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.interaction.field_attention import SqueezeExcitation
from ctr_infer.layers.interaction.pairs import BilinearProducts, Sharing
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel
from ctr_infer.schema import Schema


class FiBiNET(TabularModel):
    """Bilinear products of the fields, plain and reweighted by SENET (Huang et al., 2019)."""

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        hidden: str = setting("64,64", "widths of the MLP's layers")
        bilinear: Sharing = setting("field", "what has a matrix of its own")
        reduction: int = setting(3, "how much narrower SENET's hidden layer is", least=1)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.linear, self.embed = self.make_linear(), self.make_fields()
        count, width = self.embed.count, self.embed.width
        self.senet = SqueezeExcitation(count, settings.reduction)
        self.plain = BilinearProducts(count, width, settings.bilinear)
        self.reweighted = BilinearProducts(count, width, settings.bilinear)
        self.mlp = self.make_mlp(*[self.plain.count * width] * 2)

    def forward(self, batch: Batch) -> Tensor:
        x = join(self.embed(batch))
        deep = self.mlp([self.plain(x), self.reweighted(self.senet(x))])
        return self.bias + self.linear(batch) + deep
