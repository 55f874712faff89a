"""What export, verification and the tests know of a fused operator.

A graph carries each as a local function, which runs wherever our library is not registered. It is
the operator's body, which for one over a sequence sits inside a guard against empty axes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

DOMAIN = "ctr_infer"
OPSET = 18

_CONSTANTS = """
    axis0 = Constant <value_ints = [0]> ()
    axis1 = Constant <value_ints = [1]> ()
    axis2 = Constant <value_ints = [2]> ()
    axis3 = Constant <value_ints = [3]> ()
    zero = Constant <value_float = 0.0> ()"""

MASKS = """
    index0 = Constant <value_int = 0> ()
    index1 = Constant <value_int = 1> ()
    T = Shape <start = 1, end = 2> (sequence)
    step_count = Squeeze (T, axis0)
    step = Range (index0, step_count, index1)
    length = Unsqueeze (lengths, axis1)
    mask = Less (step, length)
    mask_rows = Unsqueeze (mask, axis2)
    mask_columns = Unsqueeze (mask, axis1)"""
"""For a body with `sequence` and `lengths`: `mask_rows` `[U, T, 1]`, `mask_columns` `[U, 1, T]`."""


@dataclass(frozen=True)
class Operator:
    """One kind of ONNX node. Its inputs are `data` and then `weights`, each with its shape.

    A shape is written like `"U T I"` or `"3H I"`. Only `U`, `N` and `T` vary between requests, and
    they lead in `output`. Data named `lengths` counts steps of `T`.

    A body is standard operators in ONNX's text syntax. It reads the inputs, `zero`, and `axis0` to
    `axis3`, and writes `result`. With a `sequence` among its data, it never meets an empty axis.
    """

    name: str
    data: Mapping[str, str]
    weights: Mapping[str, str]
    output: str
    reference: Callable[..., Tensor]  # takes the data in order, and then `weights` as a list
    body: str
    stock_body: str = ""  # for the benchmarks' baseline, if `N = 1` allows a faster one
    attributes: Mapping[str, str] = field(default_factory=dict)  # the axis that each measures
    int16: bool = False  # whether the kernel obeys `precision = "int16"`

    def function(self, *, stock: bool = False) -> str:
        """In ONNX's text syntax. The `stock` form has no guard, and expects finite padding."""
        if stock or "sequence" not in self.data:
            body = (stock and self.stock_body) or self.body
            data, nodes = list(self.data), f"{body}\noutput = Identity (result)"
        else:
            data, nodes = [f"given_{name}" for name in self.data], self._guarded_body()
        attributes, inputs = [*self.attributes, "precision"], [*data, *self.weights]
        return f"""
            <domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>
            {self.name} <{", ".join(attributes)}> ({", ".join(inputs)}) => (output) {{
                {_CONSTANTS} {nodes}
            }}"""

    def _guarded_body(self) -> str:
        """`GRU` and `Scan` cannot run on an empty axis, so each such axis grows one entry."""
        shapes = {name: shape.split() for name, shape in self.data.items()}
        places = {axis: (name, i) for name in shapes for i, axis in enumerate(shapes[name])}
        nodes = "".join(
            f"\nsize_{axis} = Shape <start = {i}, end = {i + 1}> (given_{name})"
            for axis, (name, i) in places.items()
        )
        for name, shape in shapes.items():
            # A length above 0 would otherwise take in the added step.
            clamped = (
                "Min (given_lengths, size_T)" if name == "lengths" else f"Identity (given_{name})"
            )
            nodes += f"""
                {name}_clamped = {clamped}
                {name}_shape = Shape (given_{name})
                {name}_short = Sub (axis1, {name}_shape)
                {name}_after = Max ({name}_short, axis0)
                {name}_before = Constant <value_ints = {[0] * len(shape)}> ()
                {name}_pads = Concat <axis = 0> ({name}_before, {name}_after)
                {name} = Pad ({name}_clamped, {name}_pads)"""
        sizes = [f"size_{axis}" for axis in self.output.split() if axis in ("U", "N", "T")]
        return f"""{nodes} {self.body}
            corner = Constant <value_ints = {[0] * len(sizes)}> ()
            extent = Concat <axis = 0> ({", ".join(sizes)})
            output = Slice (result, corner, extent)"""
