"""What every retrieval model is: a vector for a user, one for an item, and their inner product."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.models.model import Model, Recipe
from ctr_infer.models.settings import Settings, setting
from ctr_infer.schema import USER_VECTOR, Column, Group, Input, Role, Schema, Task


@dataclass(frozen=True)
class RetrievalSettings(Settings):
    embedding_dim: int = setting(64, "width of embeddings and vectors", least=1, below=4097)
    dropout: float = setting(0.5, "share of embedding values dropped in training", below=1)
    user_id: bool = setting(False, "embed the user's id as well as their history")


class RetrievalModel(Model):
    """Subclasses implement `forward`, which gives the users' vectors, and `item_vectors`."""

    task = Task.RETRIEVAL
    output = USER_VECTOR
    recipe = Recipe(
        epochs=60,
        patience=6,
        batch_size=512,
        learning_rate=5e-3,
        weight_decay=0.1,
        most_decay_per_epoch=0.12,
        best_by="ndcg@50",
        averaging=2,
        epoch_steps=60,
    )
    negatives: ClassVar[Literal["sampled", "in-batch"]] = "sampled"
    learns_from_labels: ClassVar[bool] = False  # or else only from a labelled file's positives
    has_item_tower: ClassVar[bool] = False  # which can describe an item that training never saw
    horizon = 1  # the target is any of the user's next so many events

    def __init__(self, schema: Schema, settings: RetrievalSettings) -> None:
        super().__init__(schema, settings)
        if not schema.item:
            raise InputError(
                f"{type(self).__name__} retrieves items, and the data has no item column. "
                "Name it with --item."
            )

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(each for each in super().inputs if each.group != Group.CANDIDATE)

    def profile_columns(self) -> list[Column]:
        """What is known of the user and the request. With no history, an id is always of use."""
        schema = self.schema
        optional = {
            schema.user: self.settings.user_id or not schema.has_history,
            schema.time: False,
        }
        columns = schema.with_role(Role.USER, Role.CONTEXT)
        return [column for column in columns if optional.get(column.name, True)]

    def start_from(self, oldest: int, newest: int) -> None:
        """Is told, before training on a log with a clock, the times that it spans."""

    def forward(self, batch: Batch) -> Tensor:
        """The users' vectors, `[U, D]`."""
        raise NotImplementedError

    def item_vectors(self, items: Columns) -> Tensor:
        """`[..., D]`, from every item column as `[...]`."""
        raise NotImplementedError
