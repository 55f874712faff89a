"""Reads a table that holds the rows of several columns, one column after another.

An id outside its column means "unknown". Only onnxruntime has kernels for these operators.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from ctr_infer.ops.backend import onnx_node
from ctr_infer.ops.operator import Operator
from ctr_infer.schema import UNKNOWN


def table_rows(ids: Tensor, sizes: Tensor) -> Tensor:
    """Where `ids` `[..., C, N]` are in the table of columns with `sizes` `[C]`.

    Each column has a row of its own because onnxruntime is slow to broadcast along a short axis.
    """
    sizes = sizes.unsqueeze(1)
    return ids.where((ids >= 0) & (ids < sizes), UNKNOWN) + (sizes.cumsum(0) - sizes)


def by_column(values: Tensor, columns: int) -> Tensor:
    """`[C * U, N]`, one column after another, as `[U, N, C]`."""
    return values.view(columns, len(values) // columns, values.shape[1]).permute(1, 2, 0)


def fields_shape(values: Tensor, columns: int, width: int) -> list[int]:
    return [values.shape[0] // columns, values.shape[1], columns * width]


def lookup(ids: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The vectors `[U, N, C * D]` of `ids` `[C * U, N]`. `weights` are the sizes and the table."""
    sizes, table = weights
    if torch.onnx.is_in_onnx_export():
        return onnx_node(LOOKUP, [ids, *weights], fields_shape(ids, len(sizes), table.shape[1]))
    return embedding(table_rows(by_column(ids, len(sizes)).mT, sizes).mT, table).flatten(2)


def pool_by_age(ids: Tensor, lengths: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """`[U, 1, D]`: the vectors of each user's newest `S` steps, weighed by their age and summed.

    `ids` are `[C * U, T]`. `weights` are the sizes, the table, and factors `[S, D]`, newest first.
    """
    sizes, table, factors = weights
    if torch.onnx.is_in_onnx_export():
        shape = [lengths.shape[0], 1, table.shape[1]]
        return onnx_node(POOL_BY_AGE, [ids, lengths, *weights], shape)
    ages = torch.arange(len(factors), device=ids.device)
    places = (lengths.clamp(0, ids.shape[1]).view(-1, 1, 1) - ages).clamp(min=0)  # 0 for none
    newest = pad(by_column(ids, len(sizes)).mT, (1, 0)).gather(2, places.expand(-1, len(sizes), -1))
    vectors = embedding(table_rows(newest, sizes), table).sum(1) * factors
    return vectors.where(places.mT > 0, 0).sum(1, keepdim=True)


def _table_rows(ids: str) -> str:
    return f"""
        size = Unsqueeze (sizes, axis1)
        first_axis = Constant <value_int = 0> ()
        ends = CumSum (size, first_axis)
        starts = Sub (ends, size)
        not_below = GreaterOrEqual ({ids}, axis0)
        not_above = Less ({ids}, size)
        inside = And (not_below, not_above)
        unknown = Constant <value_int = {UNKNOWN}> ()
        known = Where (inside, {ids}, unknown)
        rows = Add (known, starts)"""


BY_COLUMN = """
    C = Shape ({each})
    all_users = Shape <end = 1> ({given})
    U = Div (all_users, C)
    N = Shape <start = 1> ({given})
    place_count = Mul (U, N)
    column_shape = Concat <axis = 0> (C, place_count)
    columns = Reshape <allowzero = 1> ({given}, column_shape)"""
"""From `given` `[C * U, N]`, and `each` `[C]`, to `columns` `[C, U * N]`."""

BY_REQUEST = """
    D = Shape <start = -1> ({wide})
    CD = Mul (C, D)
    result_shape = Concat <axis = 0> (U, N, CD)
    result = Reshape <allowzero = 1> (by_place, result_shape)"""
"""After that, from `by_place` `[U * N, C, D]` and `wide` `[..., D]` to the result."""

LOOKUP = Operator(
    "Lookup",
    data={"ids": "CU N"},
    weights={"sizes": "C", "table": "R D"},
    output="U N CD",
    reference=lookup,
    body=f"""{BY_COLUMN.format(given="ids", each="sizes")} {_table_rows("columns")}
        side_by_side = Transpose (rows)
        by_place = Gather (table, side_by_side)
        {BY_REQUEST.format(wide="by_place")}""",
)

POOL_BY_AGE = Operator(
    "PoolByAge",
    data={"ids": "CU T", "lengths": "U"},
    weights={"sizes": "C", "table": "R D", "factors": "S D"},
    output="U 1 D",
    reference=pool_by_age,
    body=f"""
        T = Shape <start = 1> (ids)
        at_most = Min (lengths, T)
        length = Max (at_most, axis0)
        newest_step = Sub (length, axis1)
        both_axes = Constant <value_ints = [1, 2]> ()
        newest_steps = Unsqueeze (newest_step, both_axes)
        S = Shape <end = 1> (factors)
        age_count = Squeeze (S, axis0)
        one = Constant <value_int = 1> ()
        no_age = Constant <value_int = 0> ()
        ages = Range (no_age, age_count, one)
        steps = Sub (newest_steps, ages)
        is_real = GreaterOrEqual (steps, axis0)
        real = Cast <to = 1> (is_real)
        steps_from_one = Add (steps, axis1)
        places = Max (steps_from_one, axis0)
        C = Shape (sizes)
        U = Shape (lengths)
        column_shape = Concat <axis = 0> (C, U, T)
        columns = Reshape <allowzero = 1> (ids, column_shape)
        by_user = Transpose <perm = [1, 0, 2]> (columns)
        one_step = Concat <axis = 0> (U, C, axis1)
        no_step = Expand (axis0, one_step)
        padded = Concat <axis = 2> (no_step, by_user)
        each_column = Concat <axis = 0> (axis1, C, axis1)
        column_places = Expand (places, each_column)
        newest = GatherElements <axis = 2> (padded, column_places)
        {_table_rows("newest")}
        fields = Gather (table, rows)
        vectors = ReduceSum <keepdims = 0> (fields, axis1)
        weighed = Mul (vectors, factors)
        result = MatMul (real, weighed)""",
)

OPERATORS = (LOOKUP, POOL_BY_AGE)
