"""What the models of a behaviour sequence have in common."""

from dataclasses import dataclass

from ctr_infer.errors import InputError
from ctr_infer.layers.behaviour import BehaviourEmbedding
from ctr_infer.layers.head import Activation
from ctr_infer.models.ranking import RankingModel, Recipe
from ctr_infer.models.settings import Settings, setting
from ctr_infer.schema import Role, Schema


@dataclass(frozen=True)
class SequenceSettings(Settings):
    dropout: float = setting(0.4, "share of embedding values dropped in training", below=1)
    activation: Activation = setting("dice", "the head's activation")
    user_id: bool = setting(False, "embed the user's id as well as their history")
    clock: bool = setting(False, "embed the hour and weekday of the request")


class SequenceModel(RankingModel):
    """Embeds a batch as `self.embed(batch)`."""

    recipe = Recipe(
        batch_size=1024,
        learning_rate=2e-2,
        weight_decay=0.1,
        least_gain=5e-4,
        averaging=2,
        epoch_steps=120,
    )

    def __init__(self, schema: Schema, settings: SequenceSettings) -> None:
        super().__init__(schema, settings)
        if not schema.has_history:
            raise InputError(
                f"{type(self).__name__} reads each user's history, and a table has none. Name "
                "the columns of a log with --user and --item, or choose a model such as deepfm."
            )
        optional = {schema.user: settings.user_id, schema.time: settings.clock}
        columns = schema.with_role(Role.USER, Role.CONTEXT)
        profile = [column for column in columns if optional.get(column.name, True)]
        self.embed = BehaviourEmbedding(schema, profile, settings.embedding_dim, settings.dropout)
        self.item_width = self.embed.item.width
        self.profile_width = self.embed.profile.width
