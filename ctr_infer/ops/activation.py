"""What follows a dense layer, in an MLP or in attention: its reference, and its ONNX nodes.

relu        max(x, 0)
sigmoid     sigmoid(x)
prelu       x, or slope x below zero
dice        x (slope + (1 - slope) sigmoid(scale x + shift))
layer-dice  x (slope + (1 - slope) sigmoid(d / sqrt(sum(d^2 + epsilon)))), where d is x less the
            mean of the layer's units. This is torch-rechub's Dice.

Each of its `VECTORS` has a number for each unit.
"""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor

Activation = Literal["relu", "sigmoid", "prelu", "dice", "layer-dice"]

VECTORS: dict[Activation, tuple[str, ...]] = {
    "relu": (),
    "sigmoid": (),
    "prelu": ("slope",),
    "dice": ("slope", "scale", "shift"),
    "layer-dice": ("slope", "epsilon"),
}


def activate(x: Tensor, activation: Activation, vectors: Sequence[Tensor]) -> Tensor:
    """Over the last axis."""
    if not vectors:
        return x.relu() if activation == "relu" else x.sigmoid()
    slope, *others = vectors
    if activation == "prelu":
        return x.flatten(0, -2).prelu(slope).view_as(x)
    if activation == "dice":
        standard = x * others[0] + others[1]
    else:
        axis = x.dim() - 1
        distance = x - x.mean(axis, keepdim=True)
        standard = distance / (distance * distance + others[0]).sum(axis, keepdim=True).sqrt()
    return x * (slope + (1.0 - slope) * standard.sigmoid())


def title(activation: Activation) -> str:
    """As it stands in an operator's name."""
    return activation.title().replace("-", "")


def nodes(activation: Activation, axis: int, layer: str = "") -> str:
    """From `sums` to `units`, whose last axis is `axis`. `layer` ends the name of every value."""
    return _NODES[activation].replace("LAST", f"axis{axis}").replace("#", layer)


_GATED = """
    gate# = Sigmoid (standard#)
    one# = Constant <value_float = 1.0> ()
    rest# = Sub (one#, slope#)
    gated# = Mul (gate#, rest#)
    factor# = Add (gated#, slope#)
    units# = Mul (sums#, factor#)"""

_NODES = {
    "relu": "units# = Relu (sums#)",
    "sigmoid": "units# = Sigmoid (sums#)",
    "prelu": "units# = PRelu (sums#, slope#)",
    "dice": f"""
        scaled# = Mul (sums#, scale#)
        standard# = Add (scaled#, shift#) {_GATED}""",
    "layer-dice": f"""
        mean# = ReduceMean (sums#, LAST)
        distance# = Sub (sums#, mean#)
        squares# = ReduceSumSquare (distance#, LAST)
        least# = ReduceSum (epsilon#)
        floored# = Add (squares#, least#)
        spread# = Sqrt (floored#)
        standard# = Div (distance#, spread#) {_GATED}""",
}
