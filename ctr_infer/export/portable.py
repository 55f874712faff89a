"""The graph for runtimes that lack local functions."""

import onnx
import onnx.inliner
import onnxscript.optimizer

from ctr_infer.export.functions import OPSET
from ctr_infer.export.graph import FOLD_LIMITS, forget_origins, quiet_exporter


def inlined(proto: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in standard operators only, for runtimes that lack local functions."""
    copy = onnx.inliner.inline_local_functions(proto)
    del copy.opset_import[:]
    copy.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    # OpenVINO lets a Scan's body read an outer value only if that is a constant.
    with quiet_exporter():
        copy = onnxscript.optimizer.optimize(copy, **FOLD_LIMITS)
    forget_origins(copy)
    return copy
