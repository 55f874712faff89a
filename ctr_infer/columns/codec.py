"""What each kind of column defines. A value has three forms:

given      in a cell or a request: text, or Python's own types
raw        in the inputs of a graph that takes raw ids
encoded    in the inputs of a model
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ctr_infer.columns.containers import as_objects, is_missing
from ctr_infer.columns.vocabulary import Vocabulary
from ctr_infer.schema import PADDING, UNKNOWN, Column, Kind

Shape = tuple[int, ...]
Nodes = Any  # `export.passes.raw_ids.RawNodes`, which needs onnx, as serving must not
MISSING_SHARE = 0.1  # of random values


@dataclass(frozen=True)
class Codec(ABC):
    """Reads one column's values, and makes examples of them. A bad one raises ValueError."""

    column: Column
    vocabulary: Vocabulary

    dtype: ClassVar[type[np.generic]] = np.int64
    filler: ClassVar[float] = PADDING  # pads a history
    json_schema: ClassVar[dict[str, Any]]  # of a given value
    most_ids: ClassVar[int | None] = None  # that its encoded form can tell apart
    raw_prefixes: ClassVar[tuple[str, ...]] = ("",)  # of the names of its raw inputs

    @abstractmethod
    def encode(self, values: Any) -> np.ndarray:
        """`[n, ...]`, from what `as_column` gives."""

    def decode(self, encoded: np.ndarray) -> Any:
        """One value, as a request could give it. Unknown ids are lost."""
        return self.from_raw(encoded).tolist()

    def gaps(self, values: Any, encoded: np.ndarray) -> np.ndarray:
        """bool `[n]`: where no value was given."""
        return np.fromiter(map(is_missing, as_objects(values)), bool, len(encoded))

    def blank(self, encoded: np.ndarray, chosen: np.ndarray) -> None:
        """Makes those values as if they had not been given. Padding stays."""
        is_id = self.column.kind == Kind.CATEGORY
        encoded[chosen] = encoded[chosen].clip(max=UNKNOWN) if is_id else self.filler

    def shape(self, members: int) -> Shape:
        """That of one encoded value, if a list has so many members."""
        return ()

    def indices(self, encoded: Any) -> Any:
        """A view of an array or tensor without any weights."""
        return encoded

    def ids_in(self, cell: str) -> list[str]:
        """Those that count towards the vocabulary."""
        return [cell]

    def fitted(self, sample: Callable[[], list[str]]) -> Column:
        """With what a model needs to know of its usual values, from some training cells."""
        return self.column

    @abstractmethod
    def random(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        """Encoded values, some of them missing."""

    @abstractmethod
    def examples(self, count: int, rng: np.random.Generator) -> list[Any]:
        """Usual values, as a service would give them."""

    def spoil(self, encoded: np.ndarray) -> None:  # noqa: B027
        """Writes in values that no encoding gives, and that every backend must treat alike."""

    @abstractmethod
    def in_graph(self, nodes: Nodes, *raw: Any) -> Any:
        """Adds the nodes that encode its raw inputs, and returns their result."""

    def to_raw(self, encoded: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Raw inputs with these values, in any of the ways to write each."""
        return [encoded]

    def from_raw(self, *raw: np.ndarray) -> np.ndarray:
        """An array whose `tolist()` has the given values."""
        return raw[0]


def with_gaps(
    values: np.ndarray, shape: Shape, missing: float, rng: np.random.Generator
) -> np.ndarray:
    """Along any axes after `shape`, a value goes missing as one."""
    values[rng.random(shape) < MISSING_SHARE] = missing
    return values
