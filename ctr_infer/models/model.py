"""What the trainer and the exporter know of any model."""

from typing import Any, ClassVar

from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.models.recipe import Recipe
from ctr_infer.models.settings import Settings
from ctr_infer.schema import Input, Schema, Task


class Model(nn.Module):
    """Subclasses take `(schema, settings)`, name their `Settings` and implement `forward`."""

    Settings: ClassVar[type[Settings]] = Settings
    recipe: Recipe = Recipe()
    task: ClassVar[Task]

    def __init__(self, schema: Schema, settings: Any) -> None:
        super().__init__()
        self.schema = schema
        self.settings = settings

    @classmethod
    def defaults_for(cls, schema: Schema) -> dict[str, Any]:
        """Settings whose default depends on the data. Those that the user gives overrule them."""
        return {}

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The inputs that `forward` reads, besides the history's length."""
        embeddings = [module for module in self.modules() if isinstance(module, FieldEmbedding)]
        embedded = {column for embedding in embeddings for column in embedding.columns}
        used = (each for each in self.schema.inputs() if each.column in embedded)
        return tuple(each for each in used if each != self.schema.past_times)

    def require_history(self, instead: str) -> None:
        if not self.schema.has_history:
            missing = "its item column with --item" if self.schema.user else "its --user and --item"
            raise InputError(
                f"{type(self).__name__} reads each user's history, and a table has none. If the "
                f"file is a log, name {missing}. Otherwise choose {instead}."
            )

    def pretraining(self) -> "Model | None":
        """A model to fit before this one, and which shares parameters with it."""
        return None

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the exported graph's outputs."""
        raise NotImplementedError

    def infer(self, batch: Batch) -> dict[str, Tensor]:
        """What the exported graph returns, by the names in `outputs`."""
        return dict(zip(self.outputs, [self(batch)], strict=True))
