"""What every retrieval model is: a vector for a user, one for an item, and their inner product."""

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch, Columns
from ctr_infer.layers.inputs.counts import Popularity
from ctr_infer.models.model import Model
from ctr_infer.models.recipe import RETRIEVAL_RECIPE
from ctr_infer.models.settings import Settings
from ctr_infer.schema import USER_VECTOR, Group, Input, Schema, Task


class RetrievalModel(Model):
    """Subclasses implement `forward`, which gives the users' vectors, and `item_vectors`."""

    task = Task.RETRIEVAL
    outputs = (USER_VECTOR,)
    recipe = RETRIEVAL_RECIPE
    negatives: ClassVar[Literal["sampled", "in-batch"]] = "sampled"
    learns_from_labels: ClassVar[bool] = False  # or else only from a labelled file's positives
    has_item_tower: ClassVar[bool] = False  # which can describe an item that training never saw
    horizon = 1  # the target is any of the user's next so many events

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        if not schema.item:
            raise InputError(
                f"{type(self).__name__} retrieves items, and the data has no item column. "
                "Name it with --item."
            )
        self.item_popularity: Popularity | None = None

    def follow_trends(self, width: int) -> None:
        """Lets an item's recent popularity move its vector, where the log has a clock."""
        if self.schema.has_trends:
            self.item_popularity = Popularity(self.schema)
            self.trend = nn.Parameter(torch.zeros(Popularity.width, width))

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(each for each in super().inputs if each.group != Group.CANDIDATE)

    def start_from(self, oldest: int, newest: int) -> None:
        """Is told, before training on a log with a clock, the times that it spans."""

    def forward(self, batch: Batch) -> Tensor:
        """The users' vectors, `[U, D]`."""
        raise NotImplementedError

    def item_vectors(self, items: Columns) -> Tensor:
        """`[..., D]`, from every item column as `[...]`."""
        raise NotImplementedError

    def served_item_vectors(self, items: Columns) -> Tensor:
        """`item_vectors`, moved by each item's popularity where training ended."""
        vectors = self.item_vectors(items)
        if self.item_popularity is None:
            return vectors
        return (
            vectors + self.item_popularity(items[self.schema.item]).to(vectors.dtype) @ self.trend
        )

    def logits(self, batch: Batch) -> Tensor:
        """Of the batch's candidates, `[U, N]`."""
        return (self.served_item_vectors(batch.candidate) @ self(batch).unsqueeze(2)).squeeze(2)
