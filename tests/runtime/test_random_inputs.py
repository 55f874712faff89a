"""Random inputs follow the graph's contract."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import NO_TIME, Column, Kind, Layout, Role, Schema

COLUMNS = (
    Column("age", Role.USER, Kind.NUMBER, center=40, scale=10),
    Column("when", Role.CONTEXT, Kind.TIME),
    Column("item", Role.ITEM, Kind.CATEGORY, size=9),
    Column("tags", Role.ITEM, Kind.LIST, size=2),
)
INPUTS = Schema(Layout.EVENTS, COLUMNS, item="item", time="when").inputs()


@given(st.integers(1, 4), st.integers(0, 5), st.integers(0, 30))
def test_arrays_have_the_graphs_shapes_types_and_ranges(users, candidates, steps):
    arrays = random_inputs(INPUTS, users, candidates, steps, np.random.default_rng(0))
    assert {name: (array.shape, array.dtype.name) for name, array in arrays.items()} == {
        "user.age": ((users,), "float32"),
        "context.when": ((users,), "int64"),
        "history.item": ((users, steps), "int64"),
        "history.tags": ((users, steps, 3), "int64"),
        "history.when": ((users, steps), "int64"),
        "candidate.item": ((users, candidates), "int64"),
        "candidate.tags": ((users, candidates, 3), "int64"),
        "history_length": ((users,), "int64"),
    }
    assert (arrays["history_length"] == steps).all()
    assert set(arrays["history.item"].flat) <= set(range(1, 9))
    assert all((np.diff(row[row != NO_TIME]) >= 0).all() for row in arrays["history.when"])


def test_ragged_histories_take_every_length():
    arrays = random_inputs(INPUTS, 200, 1, 4, np.random.default_rng(0), ragged=True)
    assert set(arrays["history_length"]) == {0, 1, 2, 3, 4}
