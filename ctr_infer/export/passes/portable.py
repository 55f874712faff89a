"""The graph for runtimes that lack local functions, 64-bit integers or empty tensors."""

from collections.abc import Collection

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from ctr_infer.export.graph import fused_operators, optimise
from ctr_infer.export.passes.differences import guard_differences
from ctr_infer.export.passes.empty_axes import guard_empty_axes
from ctr_infer.export.passes.integers import guard_integers


def inline_operators(model: ir.Model, names: Collection[str]) -> None:
    """Puts their bodies in place of these operators. The others stay for the kernels."""
    InlinePass(lambda function: function.name in names)(model)


def make_portable(model: ir.Model) -> None:
    """Leaves a bundle's graph with standard operators only, and the same inputs and results."""
    inline_operators(model, fused_operators(model))
    guard_differences(model.graph)
    guard_empty_axes(model.graph)
    guard_integers(model.graph)  # second, so that its casts read the inputs before any padding
    optimise(model)  # OpenVINO lets a Scan's body read an outer value only if that is a constant
