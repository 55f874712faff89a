from dataclasses import dataclass

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.interaction.cin import CIN
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import DeepSettings, TabularModel, sizes
from ctr_infer.schema import Schema


class XDeepFM(TabularModel):
    """A compressed interaction network, a linear term and an MLP (Lian et al., 2018)."""

    @dataclass(frozen=True)
    class Settings(DeepSettings):
        maps: str = setting("32,32", "feature maps in each layer of the CIN")

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        maps = sizes("maps", settings.maps)
        self.linear, self.embed = self.make_linear(), self.make_fields()
        self.cin = CIN(self.embed.count, maps)
        self.out = nn.Linear(sum(maps), 1, bias=False)
        self.mlp = self.make_mlp(*self.embed.flat_widths)

    def forward(self, batch: Batch) -> Tensor:
        fields = self.embed(batch)
        compressed = self.out(self.cin(fields)).squeeze(2)
        return self.bias + self.linear(batch) + compressed + self.mlp(fields)
