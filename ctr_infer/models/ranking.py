"""What every ranking model is: a function from a batch to one logit per candidate."""

from typing import Any, ClassVar

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, ItemSampler
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.models.settings import Settings
from ctr_infer.schema import Group, Input, Schema


class RankingModel(nn.Module):
    """Subclasses take `(schema, settings)`, name their `Settings` and implement `forward`."""

    Settings: ClassVar[type[Settings]] = Settings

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
        return tuple(e for e in used if (e.group, e.column) != (Group.HISTORY, self.schema.clock))

    def forward(self, batch: Batch) -> Tensor:
        """Logits, `[U, N]`."""
        raise NotImplementedError

    def score(self, batch: Batch) -> Tensor:
        """What the exported graph returns, `[U, N]`."""
        return self(batch).sigmoid()

    def training_step(self, batch: Batch, sample_items: ItemSampler) -> tuple[Tensor, Tensor]:
        """Logits, and a scalar that the model adds to the loss on its own account."""
        logits = self(batch)
        return logits, logits.new_zeros(())
