"""One id in each cell. `vocabulary` has the ways to spell one."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from ctr_infer.columns.codec import Codec, Nodes, Shape, with_gaps
from ctr_infer.schema import FIRST_ID, UNKNOWN

_TRUTHS = {"1": True, "true": True, "0": False, "-1": False, "false": False}
_STRANGER = "never seen \N{SNOWMAN}"


class CategoryCodec(Codec):
    json_schema: ClassVar[dict[str, Any]] = {"type": ["string", "integer", "null"]}

    def encode(self, values: Any) -> np.ndarray:
        return self.vocabulary.lookup(values)

    def decode(self, encoded: np.ndarray) -> Any:
        return self.id_at(encoded)

    def id_at(self, index: Any) -> str | None:
        return self.vocabulary.ids[int(index) - FIRST_ID] if index >= FIRST_ID else None

    def random(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        return with_gaps(rng.integers(UNKNOWN, self.column.size, shape), shape, UNKNOWN, rng)

    def examples(self, count: int, rng: np.random.Generator) -> list[Any]:
        ids = self.vocabulary.ids or [""]
        return [ids[index] for index in rng.integers(len(ids), size=count)]

    def spoil(self, encoded: np.ndarray) -> None:
        indices = self.indices(encoded).flat
        outside = [-1, self.column.size, 2**40, 2**32 + 2, 2 - 2**32]
        indices[::2] = np.resize(outside, indices[::2].shape)

    def in_graph(self, nodes: Nodes, *raw: Any) -> Any:
        return nodes.lookup(raw[0], self.vocabulary)

    def to_raw(self, encoded: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        ids, others = self.vocabulary.ids, ["", _STRANGER, *self.column.missing]
        texts = [
            ids[index] if 0 <= index < len(ids) else others[rng.integers(len(others))]
            for index in (encoded.ravel() - FIRST_ID).tolist()
        ]
        return [np.array(texts, object).reshape(encoded.shape)]


def respelt_flags(values: Iterable[Any], known: Iterable[str]) -> list[Any]:
    """1 and 0 as the `known` ids spell them, such as "True" and "False", and the reverse."""

    def truth(value: Any) -> bool | None:
        return _TRUTHS.get(str(value).strip().lower().removesuffix(".0"))

    spellings = {truth(each): each for each in known} | {None: None}
    return [spellings.get(truth(each)) for each in values]
