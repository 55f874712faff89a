"""How a graph's outputs are held against those that PyTorch gave."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from ctr_infer.errors import InputError
from ctr_infer.storage.arrays import Arrays


class VerificationError(InputError):
    """The graph is not the model. No bundle is written, or opened."""


def largest_difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Relative above 1, where float32 cannot hold an expected watch time to five decimals."""
    if actual.shape != expected.shape:
        return np.inf
    return float((np.abs(actual - expected) / np.abs(expected).clip(min=1)).max(initial=0))


def replay(
    run: Callable[[Arrays], Arrays],
    outputs: Collection[str],
    cases: Mapping[str, Arrays],
    tolerance: float,
    failure: str,
    advice: str = "",
) -> float:
    """The largest difference from the cases' `outputs`. `failure` goes before a case's name."""
    largest = 0.0
    for name, case in cases.items():
        where = f"{failure} {name!r}"
        try:
            results = run({key: case[key] for key in case if key not in outputs})
        except Exception as error:  # onnxruntime's exceptions have no narrower common base
            raise VerificationError(f"{where}: {error}") from error
        for output, actual in results.items():
            if actual.shape != (expected := case[output]).shape:
                raise VerificationError(
                    f"{where}: its shape {actual.shape} differs from PyTorch's {expected.shape}"
                )
            if not (difference := largest_difference(actual, expected)) <= tolerance:  # or NaN
                raise VerificationError(
                    f"{where}: its {output} is {difference:.1e} from PyTorch's, and the limit is "
                    f"{tolerance:.0e}{advice}"
                )
            largest = max(largest, difference)
    return largest
