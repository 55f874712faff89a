from dataclasses import dataclass
from itertools import combinations

from torch import Tensor

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.interaction.hashed_crosses import CrossedFeatures
from ctr_infer.models.settings import setting
from ctr_infer.models.tabular.model import MLPSettings, TabularModel
from ctr_infer.schema import Column, Group, Kind, Schema


class WideDeep(TabularModel):
    """A linear model with crossed features, trained jointly with an MLP (Cheng et al., 2016)."""

    @dataclass(frozen=True)
    class Settings(MLPSettings):
        crosses: str = setting("pairs", "categories to cross, as a*b,a*c*d; or all pairs, or none")
        buckets: int = setting(100_003, "weights that the crosses hash into", least=1, below=2**26)
        # At the MLP's rate, the many crosses that mean nothing would memorise the training rows.
        wide_gain: float = setting(0.1, "how fast the wide part learns, beside the MLP")

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        present = [each.column for each in self.inputs if each.group != Group.HISTORY]
        crosses = _crosses(settings.crosses, [c for c in present if c.kind == Kind.CATEGORY])
        self.linear, self.embed = self.make_linear(), self.make_fields()
        self.crossed = CrossedFeatures(crosses, settings.buckets) if crosses else None
        self.mlp = self.make_mlp(*self.embed.flat_widths)

    def forward(self, batch: Batch) -> Tensor:
        wide = self.linear(batch) + (self.crossed(batch) if self.crossed else 0)
        return self.bias + self.settings.wide_gain * wide + self.mlp(self.embed(batch))


def _crosses(text: str, categories: list[Column]) -> list[tuple[Column, ...]]:
    if text in ("pairs", "none"):
        return list(combinations(categories, 2)) if text == "pairs" else []
    by_name = {column.name.casefold(): column for column in categories}
    crosses = [[name.strip().casefold() for name in each.split("*")] for each in text.split(",")]
    for cross in crosses:
        if len(set(cross)) < 2 or not by_name.keys() >= set(cross):
            raise InputError(
                f"The cross {'*'.join(cross)!r} must join two or more categories with *. "
                f"They are {', '.join(column.name for column in categories):.300}."
            )
    return [tuple(by_name[name] for name in cross) for cross in crosses]
