"""The synthetic requests on which an export has to agree with PyTorch."""

from collections.abc import Sequence

import numpy as np

from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import HISTORY_LENGTH, Input, Kind, input_names
from ctr_infer.storage.arrays import Arrays


def synthetic_cases(inputs: Sequence[Input], max_history: int) -> dict[str, Arrays]:
    """Graph inputs by name, at ordinary shapes and at the edges."""
    rng = np.random.default_rng(0)
    cases = {
        "request": random_inputs(inputs, 1, 256, max_history, rng),
        "ragged": random_inputs(inputs, 5, 17, 11, rng, ragged=True),
        "rows": random_inputs(inputs, 33, 1, max_history, rng, ragged=True),
        "single": random_inputs(inputs, 1, 1, 1, rng),
        "no-history": random_inputs(inputs, 2, 3, 0, rng),
        "all-padding": random_inputs(inputs, 2, 3, 4, rng) | {HISTORY_LENGTH: np.zeros(2, "i8")},
        "no-candidates": random_inputs(inputs, 2, 0, 4, rng),
        "out-of-range": _out_of_range(inputs, rng),
    }
    return {key: {name: case[name] for name in input_names(inputs)} for key, case in cases.items()}


def _out_of_range(inputs: Sequence[Input], rng: np.random.Generator) -> Arrays:
    """Indices and lengths that every backend has to clamp in the same way."""
    steps = 6
    arrays = random_inputs(inputs, 4, 5, steps, rng)
    arrays[HISTORY_LENGTH] = np.array([-3, steps + 1, 2**40, steps - 1])
    for each in inputs:
        if each.column.kind in (Kind.CATEGORY, Kind.LIST):
            indices = arrays[each.name].reshape(-1)
            indices[::2] = np.resize([-1, each.column.size, 2**40], indices[::2].shape)
    return arrays
