"""How often a user had each candidate's ids, with older steps counting for less.

Only onnxruntime has a kernel, which hashes the ids where the other forms compare every pair.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from ctr_infer.ops.backend import onnx_node
from ctr_infer.ops.operator import Operator
from ctr_infer.schema import FIRST_ID


def counts(had: Tensor, lengths: Tensor, wanted: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """`[U, N, K]`: the sum of `exp(rate * age)` over each pair of equal ids, for `K` rates.

    A step of `had` `[U, T, B]` and a candidate of `wanted` `[U, N, A]` may each hold several ids.
    The newest step has age 0. `weights` are the column's size `[1]` and the rates `[K]`. Only known
    ids count, since two unknown ones are not the same.
    """
    size, rates = weights
    if torch.onnx.is_in_onnx_export():
        shape = [*wanted.shape[:2], len(rates)]
        return onnx_node(OPERATOR, [had, lengths, wanted, *weights], shape)
    steps = torch.arange(had.shape[1], device=had.device)
    decays = pad((steps.unsqueeze(1) * rates).exp(), (0, 0, 1, 0))  # padding's, and then by age
    places = (lengths.clamp(0, len(steps)).unsqueeze(1) - steps).clamp(min=0)
    each = embedding(places.repeat_interleave(had.shape[2], 1), decays)  # [U, T * B, K]
    ids = wanted.flatten(1).unsqueeze(2)
    sums = (ids == had.flatten(1).unsqueeze(1)).to(each.dtype) @ each
    return sums.where((ids >= FIRST_ID) & (ids < size), 0).unflatten(1, wanted.shape[1:]).sum(2)


OPERATOR = Operator(
    "Counts",
    data={"had": "U T B", "lengths": "U", "wanted": "U N A"},
    weights={"size": "1", "rates": "K"},
    output="U N K",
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
        length = Unsqueeze (length_numbers, axis1)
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
        not_above = Less (ids, size)
        is_known = And (not_below, not_above)
        known = Where (is_known, sums, zero)
        wanted_sizes = Shape (wanted)
        K = Shape (rates)
        member_shape = Concat <axis = 0> (wanted_sizes, K)
        by_member = Reshape <allowzero = 1> (known, member_shape)
        result = ReduceSum <keepdims = 0> (by_member, axis2)""",
)
