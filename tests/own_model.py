"""A user's model, written with the names that the first release documented. Keep it as it is."""

import torch

from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.layers.fields import Fields
from ctr_infer.models import RankingModel


class OwnModel(RankingModel):
    def __init__(self, schema, settings):
        super().__init__(schema, settings)
        width = settings.embedding_dim
        self.item = FieldEmbedding(schema.with_role("item"), width)
        self.everything = Fields(self.inputs, width, "log")
        self.out = torch.nn.Linear(self.item.width, 1)

    @property
    def inputs(self):
        return tuple(each for each in self.schema.inputs() if each.column.kind != "time")

    def forward(self, batch):
        fields = sum(group.sum((2, 3)) for group in self.everything(batch))
        return fields + self.out(self.item(batch.candidate)).squeeze(2)
