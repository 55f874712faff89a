from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

HAS_CUDA: bool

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
