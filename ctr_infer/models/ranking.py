"""What every ranking model is: a function from a batch to one logit per candidate."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, ItemSampler
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.schema import Input, Schema


def setting(default: Any, description: str) -> Any:
    """A field of a settings dataclass, with the text that `--help` shows for it."""
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Settings:
    """Settings that every model has. Models extend it with their own."""

    embedding_dim: int = setting(18, "width of each field's embedding")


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
        return tuple(each for each in self.schema.inputs() if each.column in embedded)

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
