"""A vector for each number: its signed logarithm's, a missing number's, and its code's.

Only onnxruntime has kernels. Training uses the two functions that the reference is made of.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding

from ctr_infer.limits import EXACT_IN_FLOAT32
from ctr_infer.ops.backend import onnx_node
from ctr_infer.ops.lookup import BY_COLUMN, BY_REQUEST, by_column, fields_shape
from ctr_infer.ops.operator import Operator

LARGEST = 1e9  # of a standardised number, which may have overflowed


def signed_log(x: Tensor) -> Tensor:
    x = x.clamp(-LARGEST, LARGEST)
    return x.sign() * (x.abs() + 1).log()


def find_codes(
    numbers: Tensor, moduli: Tensor, starts: Tensor, slot_codes: Tensor, slot_rows: Tensor
) -> tuple[Tensor, Tensor]:
    """The row of each number `[..., C]`, and whether it is that row's code.

    No two codes of a column leave the same remainder by its modulus. A lookup is thus one division
    and one comparison, however many codes there are and however they are spaced.
    """
    numbers = numbers.where(numbers.abs() < EXACT_IN_FLOAT32, 0.5)  # which is no code
    slots = numbers.long() % moduli + starts
    return slot_rows[slots], slot_codes[slots] == numbers


def embed_numbers(numbers: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """`[C * U, N]`, one column after another, give `[U, N, C * D]`. `OPERATOR` names the rest."""
    center, scale, table, moduli, slot_codes, slot_rows, code_table = weights
    if torch.onnx.is_in_onnx_export():
        shape = fields_shape(numbers, len(center), table.shape[2])
        return onnx_node(OPERATOR, [numbers, *weights], shape)
    x = by_column(numbers, len(center))
    rows, is_code = find_codes(x, moduli, moduli.cumsum(0) - moduli, slot_codes, slot_rows)
    known = signed_log((x - center) / scale).unsqueeze(3) * table[:, 0]
    quantities = known.where(x.isfinite().unsqueeze(3), table[:, 1])
    return (quantities + embedding(rows, code_table).where(is_code.unsqueeze(3), 0)).flatten(2)


OPERATOR = Operator(
    "EmbedNumbers",
    data={"numbers": "CU N"},
    weights={"center": "C", "scale": "C", "table": "C 2 D", "moduli": "C"}
    | {"slot_codes": "S", "slot_rows": "S", "code_table": "R D"},
    output="U N CD",
    reference=embed_numbers,
    body=f"""{BY_COLUMN.format(given="numbers", each="center")}
        magnitude = Abs (columns)
        largest_float = Constant <value_float = 3.4028234e38> ()
        known = LessOrEqual (magnitude, largest_float)
        centers = Unsqueeze (center, axis1)
        scales = Unsqueeze (scale, axis1)
        filled = Where (known, columns, centers)
        centered = Sub (filled, centers)
        standard = Div (centered, scales)
        most = Constant <value_float = {LARGEST}> ()
        one = Constant <value_float = 1.0> ()
        size = Abs (standard)
        bounded = Min (size, most)
        from_one = Add (bounded, one)
        logarithm = Log (from_one)
        sign = Sign (standard)
        feature = Mul (sign, logarithm)
        is_missing = Not (known)
        missing = Cast <to = 1> (is_missing)
        feature_column = Unsqueeze (feature, axis2)
        missing_column = Unsqueeze (missing, axis2)
        features = Concat <axis = 2> (feature_column, missing_column)
        quantities = MatMul (features, table)

        limit = Constant <value_float = {EXACT_IN_FLOAT32}.0> ()
        no_code = Constant <value_float = 0.5> ()
        is_small = Less (magnitude, limit)
        small = Where (is_small, columns, no_code)
        whole = Cast <to = 7> (small)
        modulus = Unsqueeze (moduli, axis1)
        remainders = Mod (whole, modulus)
        first_axis = Constant <value_int = 0> ()
        starts = CumSum <exclusive = 1> (modulus, first_axis)
        slots = Add (remainders, starts)
        held = Gather (slot_codes, slots)
        is_code = Equal (held, small)
        slot_row = Gather (slot_rows, slots)
        R = Shape <end = 1> (code_table)
        rows = Where (is_code, slot_row, R)
        row_of_zeros = Constant <value = int64[4] {{0, 0, 1, 0}}> ()
        with_zeros = Pad (code_table, row_of_zeros)
        codes = Gather (with_zeros, rows)

        sums = Add (quantities, codes)
        by_place = Transpose <perm = [1, 0, 2]> (sums)
        {BY_REQUEST.format(wide="table")}""",
)
