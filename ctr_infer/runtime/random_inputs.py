"""Random but valid graph inputs, for verifying and timing a model without anyone's data."""

from collections.abc import Collection

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.schema import HISTORY_LENGTH, Group, Input, input_names
from ctr_infer.storage.arrays import Arrays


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
    arrays = {each.name: codec_of(each.column).random(shapes[each.group], rng) for each in inputs}
    shortest = 0 if ragged else steps
    arrays[HISTORY_LENGTH] = rng.integers(shortest, steps + 1, users)
    return {name: arrays[name] for name in input_names(inputs)}
