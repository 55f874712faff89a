"""The local function that stands for each operator wherever our library is not registered.

Each is a lean body inside a guard, which makes it as tolerant as the kernel is of empty axes and
of NaN in the padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import onnx

from ctr_infer.export import bodies
from ctr_infer.ops import attention_mlp, recurrence
from ctr_infer.ops.backend import DOMAIN

OPSET = 18

_CONSTANTS = """
    axis0 = Constant <value_ints = [0]> ()
    axis1 = Constant <value_ints = [1]> ()
    axis2 = Constant <value_ints = [2]> ()
    axis3 = Constant <value_ints = [3]> ()
    zero = Constant <value_float = 0.0> ()
    index0 = Constant <value_int = 0> ()
    index1 = Constant <value_int = 1> ()"""


@dataclass(frozen=True)
class _Operator:
    data: Sequence[str]
    weights: Sequence[str]
    body: str
    mask: str | None = None  # zeroes the padding that the body leaves in its result


def standard_function(name: str) -> onnx.FunctionProto:
    """The function that a model carries for the operator `name`."""
    operator = _operators(rows=False)[name]
    return _function(name, operator, "given_", _guard(operator), _unguard(operator))


def stock_function(name: str) -> onnx.FunctionProto:
    """The fastest standard form for `N = 1`, with no guard: the baseline of the benchmarks.

    It is right for any length within a `T` of 1 or more, and leaves a GRU's padding unmasked.
    """
    operator = _operators(rows=True)[name]
    last = (
        f"Where ({operator.mask}, result, zero)"
        if name.endswith("Attention")
        else "Identity (result)"
    )
    return _function(name, operator, "", "", f"output = {last}")


def _operators(*, rows: bool) -> dict[str, _Operator]:
    plain, attending = ("sequence", "lengths"), ("sequence", "lengths", "attend")
    operators = {"Gru": _Operator(plain, bodies.CELL_WEIGHTS, bodies.gru(), "real_rows")}
    for cell, attention in recurrence.FORMS[1:]:
        body = bodies.evolution(cell, attention, rows=rows)
        operator = _Operator(attending, bodies.CELL_WEIGHTS, body)
        operators[recurrence.operator_name(cell, attention)] = operator
    for form in get_args(attention_mlp.Form):
        operator = _Operator(attending, bodies.MLP_WEIGHTS[form], bodies.mlp(form), "real_columns")
        operators[attention_mlp.operator_name(form)] = operator
    return operators


def _function(
    name: str, operator: _Operator, prefix: str, before: str, after: str
) -> onnx.FunctionProto:
    inputs = [prefix + each for each in operator.data] + list(operator.weights)
    function = onnx.parser.parse_function(f"""
        <domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>
        {name} <hidden_size, precision> ({", ".join(inputs)}) => (output) {{
            {_CONSTANTS} {before} {_masks("")} {operator.body} {after}
        }}""")
    _drop_unused_nodes(function)
    return function


def _masks(prefix: str) -> str:
    return f"""
        {prefix}T = Shape <start = 1, end = 2> ({prefix}sequence)
        {prefix}step_count = Squeeze ({prefix}T, axis0)
        {prefix}step = Range (index0, {prefix}step_count, index1)
        {prefix}length = Unsqueeze ({prefix}lengths, axis1)
        {prefix}real = Less ({prefix}step, {prefix}length)
        {prefix}real_rows = Unsqueeze ({prefix}real, axis2)
        {prefix}real_columns = Unsqueeze ({prefix}real, axis1)"""


def _guard(operator: _Operator) -> str:
    """`GRU` and `Scan` cannot run on an empty axis, so each such axis grows one masked entry."""
    # Where the result is masked, what the padding holds reaches nothing else.
    clean = (
        "Identity (given_sequence)"
        if operator.mask
        else "Where (given_real_rows, given_sequence, zero)"
    )
    nodes = f"""{_masks("given_")}
        clean_sequence = {clean}
        clean_lengths = Min (given_lengths, given_T)
        clean_attend = Identity (given_attend)"""
    for name in operator.data:
        nodes += f"""
        {name}_shape = Shape (clean_{name})
        {name}_short = Sub (axis1, {name}_shape)
        {name}_after = Max ({name}_short, axis0)
        {name}_before = Constant <value_ints = {[0] * (1 if name == "lengths" else 3)}> ()
        {name}_pads = Concat <axis = 0> ({name}_before, {name}_after)
        {name} = Pad (clean_{name}, {name}_pads)"""
    return nodes


def _unguard(operator: _Operator) -> str:
    scores = operator.mask == "real_columns"
    rows = "attend" if "attend" in operator.data else "sequence"
    masked = f"Where ({operator.mask}, result, zero)" if operator.mask else "Identity (result)"
    return f"""
        masked_result = {masked}
        corner = Constant <value_ints = {[0] * (2 + scores)}> ()
        leading_extent = Shape <end = 2> (given_{rows})
        extent = Concat <axis = 0> (leading_extent{", given_T" * scores})
        output = Slice (masked_result, corner, extent)"""


def _drop_unused_nodes(function: onnx.FunctionProto) -> None:
    needed = set(function.output)
    for index in reversed(range(len(function.node))):
        node = function.node[index]
        if needed.isdisjoint(node.output):
            del function.node[index]
            continue
        inner = [each for attribute in node.attribute for each in attribute.g.node]
        needed.update(name for each in [node, *inner] for name in each.input)
