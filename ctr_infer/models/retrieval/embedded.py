"""What the built-in retrieval models start from: every field, embedded to one width."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.layers.inputs.groups import sum_of_fields
from ctr_infer.layers.inputs.steps import Steps, steps_of
from ctr_infer.layers.mlp import MLP
from ctr_infer.models.retrieval.model import RetrievalModel
from ctr_infer.models.settings import Settings, setting
from ctr_infer.schema import Column, Role, Schema


@dataclass(frozen=True)
class EmbeddingSettings(Settings):
    embedding_dim: int = setting(64, "width of embeddings and vectors", least=1, below=4097)
    dropout: float = setting(0.5, "share of embedding values dropped in training", below=1)
    user_id: bool = setting(False, "embed the user's id as well as their history")
    side_fields: bool = setting(True, "embed the attributes of items and events, not only ids")
    counts: bool = setting(True, "in a log with a clock, follow each item's recent popularity")
    residual: bool = setting(True, "add embeddings to the output of the layers that read them")


class EmbeddingModel(RetrievalModel):
    """Embeds the history and, if it is `personal`, the user's and the request's fields."""

    def __init__(
        self, schema: Schema, settings: EmbeddingSettings, *, personal: bool = True
    ) -> None:
        super().__init__(schema, settings)
        self.width = width = settings.embedding_dim

        def columns(*roles: Role, wanted: Callable[[str], bool]) -> list[Column]:
            return [each for each in schema.with_role(*roles) if wanted(each.name)]

        item = columns(Role.ITEM, wanted=lambda name: settings.side_fields or name == schema.item)
        # With no history, the id is all that tells two users of one profile apart.
        optional = {schema.user: settings.user_id or not schema.has_history, schema.time: False}
        profile = columns(
            Role.USER, Role.CONTEXT, wanted=lambda name: personal and optional.get(name, True)
        )
        self.item = FieldEmbedding(item, width)
        self.profile = FieldEmbedding(profile, width, items=self.item)
        flags = [x.column for x in schema.labels[:1] if not x.test]  # which every positive has
        past = [each for each in schema.with_role(Role.HISTORY) if each.name not in flags]
        self.event = FieldEmbedding(past * settings.side_fields, width)
        self.past_width = self.item.width + self.event.width if schema.has_history else 0
        self.dropout = Dropout(settings.dropout)
        if settings.counts:
            self.follow_trends(width)

    def embed_profile(self, batch: Batch) -> list[Tensor]:
        """`[U, *]`, if there are such fields."""
        return list(map(self.dropout, self.profile.parts({**batch.user, **batch.context})))

    def embed_history(self, batch: Batch) -> tuple[Steps, Tensor]:
        """The steps, and their fields side by side, the item's first."""
        steps = steps_of(batch.newest(self.schema.window), training=self.training)
        parts = self.item.parts(steps.columns) + self.event.parts(steps.columns)
        return steps, self.dropout(torch.cat(parts, parts[0].dim() - 1))

    def embed_user(self, batch: Batch) -> Tensor:
        """`[U, *]`: the mean of each field of the history, and then the profile."""
        if not self.past_width:
            return torch.cat(self.embed_profile(batch), 1)
        steps, events = self.embed_history(batch)
        return torch.cat([steps.mean(events).squeeze(1), *self.embed_profile(batch)], 1)

    def through(self, tower: MLP, fields: Tensor, *extras: Tensor) -> Tensor:
        """The residual starts a user off near their own items, which takes a tower many epochs."""
        vectors = tower([fields, *extras])
        return vectors + sum_of_fields(fields, self.width) if self.settings.residual else vectors


@dataclass(frozen=True)
class NextItemSettings(EmbeddingSettings):
    item_table: Literal["shared", "separate"] = setting(
        "shared", "score items by the history's embeddings, or as in the paper"
    )


class NextItemModel(EmbeddingModel):
    """Classifies a history by its next item, so an item's vector is a row of a table."""

    def __init__(
        self, schema: Schema, settings: NextItemSettings, *, personal: bool = True
    ) -> None:
        super().__init__(schema, settings, personal=personal)
        self.require_history("two-tower")
        ids = [column for column in schema.columns if column.name == schema.item]
        is_separate = settings.item_table == "separate"
        self.classes = FieldEmbedding(ids, self.width) if is_separate else None

    def item_vectors(self, items: Columns) -> Tensor:
        return sum_of_fields((self.classes or self.item)(items), self.width)
