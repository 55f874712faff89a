"""Random but valid graph inputs, for verifying and timing a model without anyone's data."""

from collections.abc import Collection

import numpy as np

from ctr_infer.encoding.values import FILLER
from ctr_infer.schema import (
    HISTORY_LENGTH,
    UNKNOWN,
    Column,
    Group,
    Input,
    Kind,
    input_names,
)
from ctr_infer.storage.arrays import Arrays

LIST_WIDTH = 3
MISSING_SHARE = 0.1
START_TIME = 1_700_000_000
GAPS = [0, 20, 300, 7_200, 200_000]  # seconds between events: within sessions, and between them

_MISSING = FILLER | {Kind.CATEGORY: UNKNOWN}


def random_inputs(
    inputs: Collection[Input],
    users: int,
    candidates: int,
    steps: int,
    rng: np.random.Generator,
    *,
    ragged: bool = False,
) -> Arrays:
    """Arrays for `inputs` and any history's length, with `U`, `N` and `T` as given.

    Histories are full, or if `ragged` of any length from 0 to `steps`. Their padding holds
    values like any other, which a correct model ignores.
    """
    shapes = {
        Group.USER: (users,),
        Group.CONTEXT: (users,),
        Group.HISTORY: (users, steps),
        Group.CANDIDATE: (users, candidates),
    }
    arrays = {each.name: _values(each.column, shapes[each.group], rng) for each in inputs}
    shortest = 0 if ragged else steps
    arrays[HISTORY_LENGTH] = rng.integers(shortest, steps + 1, users)
    return {name: arrays[name] for name in input_names(inputs)}


def _values(column: Column, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    match column.kind:
        case Kind.CATEGORY:
            values = rng.integers(UNKNOWN, column.size, shape)
        case Kind.LIST | Kind.HISTORY:
            values = rng.integers(UNKNOWN, column.size, (*shape, LIST_WIDTH))
        case Kind.WEIGHTED:
            indices = rng.integers(UNKNOWN, column.size, (*shape, LIST_WIDTH))
            weights = rng.normal(1, 1, indices.shape) * column.scale / LIST_WIDTH
            values = np.stack([indices, weights], -1).astype(np.float32)
        case Kind.VECTOR:
            usual = column.means or 0, column.spreads or 1
            values = rng.normal(*usual, (*shape, column.length)).astype(np.float32)
        case Kind.NUMBER:
            values = rng.normal(column.center, column.scale, shape).astype(np.float32)
            if column.codes:
                values.flat[::2] = rng.choice(column.codes, len(values.flat[::2]))
        case Kind.TIME:
            values = START_TIME + rng.choice(GAPS, shape).cumsum(axis=-1)
    whole = values.shape[: len(shape) + column.kind.is_list]  # a vector or a pair goes as one
    values[rng.random(whole) < MISSING_SHARE] = _MISSING[column.kind]
    return values
