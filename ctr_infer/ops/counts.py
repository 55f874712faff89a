"""How often a user had each candidate's ids, with older steps counting for less.

Only onnxruntime has kernels. The CPU's hashes the ids, where the other forms compare every pair.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from ctr_infer.ops.backend import onnx_node
from ctr_infer.ops.operator import Operator
from ctr_infer.schema import FIRST_ID


def count_features(counts: Tensor) -> Tensor:
    return (counts + 1).log() / 2


def counts(had: Tensor, lengths: Tensor, wanted: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """`[U, N, C * K + 1]`: `K` decayed counts for each of `C` columns, and last the user's length.

    A count is the sum of `exp(rate * age)` over each pair of equal ids, and the newest step has age
    0. A step of `had` `[C * U, T, B]` and a candidate of `wanted` `[C * U, N, A]` may each hold
    several ids. `weights` are the columns' sizes `[C]` and the rates `[K]`. Only known ids count,
    since two unknown ones are not the same. The results are `count_features`.
    """
    sizes, rates = weights
    users, candidates = lengths.shape[0], wanted.shape[1]
    if torch.onnx.is_in_onnx_export():
        shape = [users, candidates, len(sizes) * len(rates) + 1]
        return onnx_node(OPERATOR, [had, lengths, wanted, *weights], shape)
    steps = torch.arange(had.shape[1], device=had.device)
    length = lengths.clamp(0, len(steps)).unsqueeze(1)
    decays = pad((steps.unsqueeze(1) * rates).exp(), (0, 0, 1, 0))  # padding's, and then by age
    places = (length - steps).clamp(min=0).repeat_interleave(had.shape[2], 1)
    each = embedding(places, decays)  # [U, T * B, K]
    columns = (x.flatten(1).unflatten(0, (len(sizes), users)) for x in (wanted, had))
    parts = []
    for ids, past, size in zip(*columns, sizes, strict=True):
        sums = (ids.unsqueeze(2) == past.unsqueeze(1)).to(each.dtype) @ each
        is_known = ((ids >= FIRST_ID) & (ids < size)).unsqueeze(2)
        parts.append(sums.where(is_known, 0).unflatten(1, wanted.shape[1:]).sum(2))
    parts.append(length.to(each.dtype).unsqueeze(1).expand(-1, candidates, 1))
    return count_features(torch.cat(parts, 2))


OPERATOR = Operator(
    "Counts",
    data={"had": "CU T B", "lengths": "U", "wanted": "CU N A"},
    weights={"sizes": "C", "rates": "K"},
    output="U N CK+1",
    reference=counts,
    body=f"""
        T = Shape <start = 1, end = 2> (had)
        step_count = Squeeze (T, axis0)
        first_step = Constant <value_int = 0> ()
        one = Constant <value_int = 1> ()
        step_numbers = Range (first_step, step_count, one)
        steps = Unsqueeze (step_numbers, axis1)
        ages = Cast <to = 1> (steps)
        exponents = Mul (ages, rates)
        by_age = Exp (exponents)
        row_for_padding = Constant <value = int64[4] {{1, 0, 0, 0}}> ()
        decays = Pad (by_age, row_for_padding)

        at_most = Min (lengths, T)
        length_numbers = Max (at_most, axis0)
        C = Shape (sizes)
        U = Shape (lengths)
        CU = Shape <end = 1> (had)
        columns_by_users = Concat <axis = 0> (C, U)
        one_each = Concat <axis = 0> (CU, axis1)
        column_lengths = Expand (length_numbers, columns_by_users)
        length = Reshape <allowzero = 1> (column_lengths, one_each)
        steps_left = Sub (length, step_numbers)
        step_places = Max (steps_left, axis0)
        place_columns = Unsqueeze (step_places, axis2)
        had_sizes = Shape (had)
        member_places = Expand (place_columns, had_sizes)
        places = Flatten (member_places)
        each = Gather (decays, places)

        all_wanted = Flatten (wanted)
        all_had = Flatten (had)
        ids = Unsqueeze (all_wanted, axis2)
        past = Unsqueeze (all_had, axis1)
        same = Equal (ids, past)
        matches = Cast <to = 1> (same)
        sums = MatMul (matches, each)
        first_id = Constant <value_int = {FIRST_ID}> ()
        not_below = GreaterOrEqual (ids, first_id)
        size_rows = Unsqueeze (sizes, axis1)
        user_sizes = Expand (size_rows, columns_by_users)
        size_numbers = Reshape <allowzero = 1> (user_sizes, one_each)
        size = Unsqueeze (size_numbers, axis2)
        not_above = Less (ids, size)
        is_known = And (not_below, not_above)
        known = Where (is_known, sums, zero)

        N = Shape <start = 1, end = 2> (wanted)
        A = Shape <start = 2> (wanted)
        K = Shape (rates)
        member_shape = Concat <axis = 0> (C, U, N, A, K)
        by_member = Reshape <allowzero = 1> (known, member_shape)
        by_column = ReduceSum <keepdims = 0> (by_member, axis3)
        by_candidate = Transpose <perm = [1, 2, 0, 3]> (by_column)
        CK = Mul (C, K)
        count_shape = Concat <axis = 0> (U, N, CK)
        counted = Reshape <allowzero = 1> (by_candidate, count_shape)
        events = Cast <to = 1> (length_numbers)
        both_axes = Constant <value_ints = [1, 2]> ()
        user_events = Unsqueeze (events, both_axes)
        one_value = Concat <axis = 0> (U, N, axis1)
        all_events = Expand (user_events, one_value)
        all_counts = Concat <axis = 2> (counted, all_events)
        unit = Constant <value_float = 1.0> ()
        half = Constant <value_float = 0.5> ()
        from_one = Add (all_counts, unit)
        logarithms = Log (from_one)
        result = Mul (logarithms, half)""",
)
