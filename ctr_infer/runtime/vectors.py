"""How a graph's outputs are held against those that PyTorch gave."""

import numpy as np

from ctr_infer.errors import InputError
from ctr_infer.runtime.graph import Graph
from ctr_infer.storage.arrays import Arrays


def largest_difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Relative above 1, where float32 cannot hold an expected watch time to five decimals."""
    if actual.shape != expected.shape:
        return np.inf
    return float((np.abs(actual - expected) / np.abs(expected).clip(min=1)).max(initial=0))


def replay(graph: Graph, vectors: dict[str, Arrays], tolerance: float, device: str) -> None:
    """Refuses a `device` on which `graph` does not give its test vectors."""
    graph.session  # noqa: B018  a failure to open says why by itself
    for name, case in vectors.items():
        failure = f"cannot run on {device}: the bundle's test vector '{name}'"
        try:
            results = graph.run({key: case[key] for key in case if key not in graph.outputs})
        except Exception as error:  # onnxruntime's exceptions have no narrower common base
            raise InputError(f"{failure} fails there: {error}") from error
        for output, actual in results.items():
            difference = largest_difference(actual, case[output])
            if not difference <= tolerance:  # true of NaN too
                raise InputError(
                    f"{failure} gives a {output} that is {difference:.1e} from PyTorch's, and the "
                    f"limit is {tolerance:.0e}; use the CPU"
                )
