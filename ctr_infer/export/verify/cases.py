"""The synthetic requests on which an export has to agree with PyTorch."""

from collections.abc import Sequence

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import HISTORY_LENGTH, Group, Input, Kind, input_names
from ctr_infer.storage.arrays import Arrays

# The start of an hour in 1900, 1970, 2023, 2038 (848 seconds before 2^31), 2106 and 9999.
_HOURS = 3600 * np.array([-613_608, 0, 472_222, 596_523, 1_200_000, 70_389_000])
_GAPS = [0, 1, 1799, 1800, 2**32]  # on either side of an hour's start and a session's end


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
    if any(each.column.kind == Kind.TIME for each in inputs):
        cases["distant-times"] = _distant_times(inputs, rng)
    return {key: {name: case[name] for name in input_names(inputs)} for key, case in cases.items()}


def _out_of_range(inputs: Sequence[Input], rng: np.random.Generator) -> Arrays:
    """Indices and lengths that every backend has to clamp in the same way."""
    steps = 6
    arrays = random_inputs(inputs, 4, 5, steps, rng)
    arrays[HISTORY_LENGTH] = np.array([-3, steps + 1, 2**40, steps - 1])
    for each in inputs:
        codec_of(each.column).spoil(arrays[each.name])
    return arrays


def _distant_times(inputs: Sequence[Input], rng: np.random.Generator) -> Arrays:
    """Times that need more than 32 bits, and in which a single second matters."""
    starts = _HOURS.repeat(4) - 1
    arrays = random_inputs(inputs, len(starts), 2, 6, rng)
    for each in inputs:
        if each.column.kind == Kind.TIME:
            gaps = rng.choice(_GAPS, arrays[each.name].shape)
            offsets = gaps.cumsum(1) if each.group == Group.HISTORY else gaps
            arrays[each.name] = (starts + offsets.T).T.copy()
    return arrays
