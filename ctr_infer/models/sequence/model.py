"""What the models of a behaviour sequence have in common."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ctr_infer.layers.inputs.behaviour import Behaviour, BehaviourEmbedding
from ctr_infer.layers.mlp import Head
from ctr_infer.models.ranking import RankingModel
from ctr_infer.models.recipe import Recipe
from ctr_infer.models.settings import Settings, setting
from ctr_infer.schema import Role, Schema


@dataclass(frozen=True)
class SequenceSettings(Settings):
    dropout: float = setting(0.4, "share of embedding values dropped in training", below=1)
    activation: Literal["dice", "prelu"] = setting("dice", "the head's activation")
    user_id: bool = setting(False, "embed the user's id as well as their history")
    clock: bool = setting(False, "embed the hour and weekday of the request")


class SequenceModel(RankingModel):
    """Starts from `self.embed(batch)`, and ends in `self.logits(...)`."""

    embeds_everything = True
    recipe = Recipe(
        batch_size=1024,
        learning_rate=2e-2,
        weight_decay=0.1,
        most_decay_per_epoch=0.24,
        least_gain=5e-4,
        averaging=2,
        epoch_steps=120,
    )

    def __init__(self, schema: Schema, settings: SequenceSettings) -> None:
        super().__init__(schema, settings)
        self.require_history("a model such as deepfm")
        optional = {schema.user: settings.user_id, schema.time: settings.clock}
        columns = schema.with_role(Role.USER, Role.CONTEXT)
        profile = [column for column in columns if optional.get(column.name, True)]
        self.embed = BehaviourEmbedding(schema, profile, settings.embedding_dim, settings.dropout)
        self.item_width = self.embed.item.width

    def add_head(self, user_width: int, candidate_width: int) -> None:
        """The widths are those of the parts that the model will pass to `logits`."""
        sides = self.embed.profile.width + user_width, self.embed.candidate.width + candidate_width
        parts = [width for width in sides if width]
        self.head = Head(parts, [200, 80, 1], self.settings.activation, normalize=True)

    def logits(self, x: Behaviour, user: list[Tensor], candidate: list[Tensor]) -> Tensor:
        """The head, on a model's own parts and every field that is no part of an item."""
        sides = [*x.profile, *user], [*x.extras, *candidate]
        return self.head([torch.cat(parts, 2) for parts in sides if parts])
