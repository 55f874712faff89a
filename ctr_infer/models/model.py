"""What the trainer and the exporter know of any model."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.models.settings import Settings
from ctr_infer.schema import Input, Schema, Task

SMALLEST_BATCH = 64


@dataclass(frozen=True)
class Recipe:
    """How a model is trained. `TrainingOptions` may overrule the first four."""

    epochs: int = 20  # at most
    patience: int = 2  # epochs without a better validation result before training stops
    batch_size: int = 256  # labelled rows
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    most_decay_per_epoch: float | None = None  # or a long epoch would forget its rare ids
    best_by: str = "auc"  # one of the task's metrics
    least_steps: int = 0  # before patience can end it: a few rows' epochs are soon over
    least_gain: float = 0.0  # a smaller one is kept, but does not renew `patience`
    averaging: float = 0.0  # the weights kept are a moving average over this many epochs
    epoch_steps: int | None = None  # the fewest that an epoch should have

    def scaled_to(self, rows: int) -> Self:
        """Few rows get smaller, gentler batches, so that an epoch still has enough steps."""
        if self.epoch_steps is None:
            return self
        batch_size = min(self.batch_size, max(SMALLEST_BATCH, rows // self.epoch_steps))
        return replace(
            self,
            batch_size=batch_size,
            learning_rate=self.learning_rate * (batch_size / self.batch_size) ** 0.5,
        )

    def slowed(self, factor: float) -> Self:
        """Learns, and forgets, that much as fast."""
        most = self.most_decay_per_epoch
        return replace(
            self,
            learning_rate=self.learning_rate * factor,
            most_decay_per_epoch=most and most * factor,
        )


class Model(nn.Module):
    """Subclasses take `(schema, settings)`, name their `Settings` and implement `forward`."""

    Settings: ClassVar[type[Settings]] = Settings
    recipe: ClassVar[Recipe] = Recipe()
    task: ClassVar[Task]
    output: ClassVar[str]  # what the exported graph calls the result of `infer`

    def __init__(self, schema: Schema, settings: Any) -> None:
        super().__init__()
        self.schema = schema
        self.settings = settings

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The inputs that `forward` reads, besides the history's length."""
        embeddings = [module for module in self.modules() if isinstance(module, FieldEmbedding)]
        embedded = {column for embedding in embeddings for column in embedding.columns}
        used = (each for each in self.schema.inputs() if each.column in embedded)
        return tuple(each for each in used if each != self.schema.past_times)

    def pretraining(self) -> "Model | None":
        """A model to fit before this one, and which shares parameters with it."""
        return None

    def infer(self, batch: Batch) -> Tensor:
        """What the exported graph returns."""
        return self(batch)
