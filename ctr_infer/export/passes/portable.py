"""The graph for runtimes that lack local functions, 64-bit integers or empty tensors."""

from collections.abc import Callable, Sequence

import onnx
import onnx.inliner
import onnxscript.optimizer

from ctr_infer.export.functions import OPSET
from ctr_infer.export.graph import FOLD_LIMITS, forget_origins, quiet_exporter
from ctr_infer.export.passes.empty_axes import guard_empty_axes
from ctr_infer.export.passes.integers import guard_integers

# In this order, so that the second guard's casts read the inputs themselves, before any padding.
GUARDS = guard_empty_axes, guard_integers


def inlined(
    proto: onnx.ModelProto, guards: Sequence[Callable[[onnx.GraphProto], None]] = GUARDS
) -> onnx.ModelProto:
    """A copy of a bundle's graph in standard operators only, with the same inputs and results."""
    copy = onnx.inliner.inline_local_functions(proto)
    for guard in guards:
        guard(copy.graph)
    del copy.opset_import[:]
    copy.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    # OpenVINO lets a Scan's body read an outer value only if that is a constant.
    with quiet_exporter():
        copy = onnxscript.optimizer.optimize(copy, **FOLD_LIMITS)
    forget_origins(copy)
    return copy
