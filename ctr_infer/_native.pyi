from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

HAS_CUDA: bool

# An `Ids`' text, starts and keys, and whether any id is a whole number with a fraction, as 7.0 is.
type _Table = tuple[bytes, NDArray[Any], NDArray[np.uint64], bool]
# Each value's position or -1, and the places of the values that may have other spellings.
type _Found = tuple[NDArray[np.int64], list[int]]

def find_objects(table: _Table, values: Iterable[Any], /) -> _Found: ...
def find_characters(table: _Table, characters: NDArray[np.uint32], /) -> _Found: ...
def find_arrow(table: _Table, buffers: list[Any], first: int, count: int, /) -> _Found: ...
def find_large_arrow(table: _Table, buffers: list[Any], first: int, count: int, /) -> _Found: ...
def cuda_obstacle(index: int = 0) -> str: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def recurrence(
    sequence: NDArray[np.float32],
    lengths: NDArray[np.int64],
    attend: NDArray[np.float32] | None,
    weights: Sequence[NDArray[np.float32]],
    cell: str,
    attention: str,
    precision: str = "fp32",
    instruction_set: str | None = None,
) -> NDArray[np.float32]: ...
