"""The small retrieval model inside a ranker of shortlists."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.layers.inputs.groups import sum_of_fields, total
from ctr_infer.layers.inputs.steps import steps_of
from ctr_infer.layers.mlp import MLP
from ctr_infer.models.retrieval.model import RetrievalModel
from ctr_infer.models.settings import Settings
from ctr_infer.schema import Kind, Role, Schema

STEPS = 50


class RecentItems(RetrievalModel):
    """A user is the sum of their newest items, each of whose values is weighed by its age."""

    recipe = replace(RetrievalModel.recipe, epochs=20, batch_size=1024, averaging=3)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        self.width = width = settings.embedding_dim
        self.item = FieldEmbedding(schema.with_role(Role.ITEM), width)
        self.by_age = nn.Parameter(torch.zeros(STEPS, width))  # logarithms, beside a fixed decline
        self.dropout = Dropout(0.5)
        self.norm, self.finish = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mix = MLP([width], [2 * width, width], dropout=0.2)
        self.follow_trends(width)

    def forward(self, batch: Batch) -> Tensor:
        decline = torch.arange(1, STEPS + 1, device=self.by_age.device).rsqrt().unsqueeze(1)
        user = self.norm(total(self._pools(batch, self.by_age.exp() * decline)))
        return self.finish(user + self.mix([user])).squeeze(1)

    def _pools(self, batch: Batch, factors: Tensor) -> Iterator[Tensor]:
        """Terms of the sum, `[U, 1, D]`. In a graph, one operator takes all the categories."""
        layers: dict[str, Any] = dict(self.item.kinds.items())
        if torch.onnx.is_in_onnx_export():
            yield layers.pop(Kind.CATEGORY).pooled(batch.history, batch.history_length, factors)
        if layers:
            steps = steps_of(batch.newest(STEPS), training=self.training)
            fields = (layer(steps.columns).flatten(-2) for layer in layers.values())
            events = self.dropout(total(sum_of_fields(each, self.width) for each in fields))
            yield steps.sum(events * nn.functional.embedding(steps.ages(), factors))

    def logits(self, batch: Batch) -> Tensor:
        """Each field meets the user's vector as it lies, so no candidate's vector is added up."""
        user = self(batch).unsqueeze(1)
        # With the user as a row, onnxruntime takes its short path for a vector and a matrix.
        logits = torch.cat([user] * len(self.item.columns), 2) @ self.item(batch.candidate).mT
        if self.item_popularity is not None:
            popularity = self.item_popularity(batch.candidate[self.schema.item])
            logits = logits + (user @ self.trend.T) @ popularity.to(user.dtype).mT
        return logits.squeeze(1)

    def item_vectors(self, items: Columns) -> Tensor:
        return sum_of_fields(self.item(items), self.width)
