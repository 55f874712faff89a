from dataclasses import replace

import torch
from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.models.ranking import Logits
from ctr_infer.models.tabular.model import DeepSettings, TabularModel
from ctr_infer.models.tabular.shallow.fm import FM
from ctr_infer.schema import Schema


class _FirstLabelFM(FM):
    def by_label(self, logits: Logits) -> dict[str, Tensor]:
        assert isinstance(logits, Tensor)
        return {next(iter(self.schema.outputs)): logits}


class FNN(TabularModel):
    """An MLP on the weights and vectors of a trained factorisation machine (Zhang et al., 2016)."""

    Settings = DeepSettings

    def __init__(self, schema: Schema, settings: DeepSettings) -> None:
        super().__init__(schema, settings)
        self.fm = _FirstLabelFM(schema, replace(settings, calibrate=False))
        self.bias, self.counts = self.fm.bias, self.fm.counts
        self.mlp = self.make_mlp(*(n * (1 + settings.embedding_dim) for n in self.fm.embed.counts))

    def pretraining(self) -> FM:
        return self.fm

    def forward(self, batch: Batch) -> Tensor:
        groups = zip(self.fm.linear.weights(batch), self.fm.embed(batch), strict=True)
        return self.bias + self.mlp([torch.cat([w, v], 3) for w, v in groups])
