"""Another library's model, taken apart: its features, and its layers as ours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor, nn

from ctr_infer.importers.dense import Layer

Pooling = Literal["sum", "mean", "max"]


@dataclass(frozen=True)
class Feature:
    """One of its inputs: numbers, an id, a pooled list of ids, or a field of the history."""

    name: str
    width: int
    table: Tensor | None = field(default=None, compare=False)  # none for numbers
    pooling: Pooling | None = None
    past_of: str | None = None  # in the history: the candidate's feature whose ids it has
    is_candidates: bool = False  # where the model shows it. The rest may be the user's
    # The rest is about lists and histories.
    length: int | None = None  # to which it is padded, if the model knows
    counter: str | None = None  # an input that says how many places are real
    padding: int = 0  # the id in the other places
    masks_padding: bool = False  # whether that id is passed over, wherever it stands
    reads_padding: bool = False  # whether the score depends on how many such places there are

    @property
    def is_sequence(self) -> bool:
        return bool(self.pooling or self.past_of)


@dataclass(frozen=True, eq=False)
class Interest:
    """What the model makes of some fields of the history, for each candidate."""

    keys: Sequence[Feature]
    queries: Sequence[Feature]
    layer: nn.Module  # one of `ctr_infer.importers.interests`

    @property
    def width(self) -> int:
        return sum(each.width for each in self.keys)


Parts = Sequence[Feature | Interest]


@dataclass(frozen=True)
class Peer:
    library: str
    model: str  # our name for it
    parts: Parts  # what its MLP takes, side by side
    head: Sequence[Layer]
    # Its own forward pass: from each feature and counter by name, `[B, ...]`, to scores `[B]`.
    score: Callable[[Mapping[str, Tensor]], Tensor]
    least_steps: int = 0  # it takes a shorter history to be filled up with padding

    @property
    def interests(self) -> list[Interest]:
        return [each for each in self.parts if isinstance(each, Interest)]

    @property
    def features(self) -> list[Feature]:
        own = [each for each in self.parts if isinstance(each, Feature)]
        attended = (each for part in self.interests for each in (*part.queries, *part.keys))
        return list(dict.fromkeys([*own, *attended]))
