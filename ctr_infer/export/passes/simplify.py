"""Folds what is constant in a graph, and drops what does nothing."""

import onnx_ir as ir
from onnx_ir.passes import common as passes
from onnxscript.optimizer import fold_constants
from onnxscript.rewriter import rewrite
from onnxscript.rewriter.rules import common as rules

_FOLD_LIMIT = 2**24  # in elements, and large enough to fold batch norm into any dense layer
# Those that our layers need. With all of onnxscript's, time grows with the square of the nodes, a
# model's `+ 1e-8` is dropped as if it were 0, and two clamps of one value give an invalid graph.
_RULES = (
    rules.collapse_slice_rule,
    rules.materialize_reshape_shape_rule,
    rules.reshape_reshape_rule,
    rules.no_op_transpose_rule,
    rules.squeeze_reshape_1d_rule,
    rules.flatten_to_reshape_rule,
)


def simplify(model: ir.Model) -> None:
    """Inlines every function. Also drops the exporter's notes, which hold this machine's paths."""
    passes.InlinePass()(model)
    for _ in range(2):  # a rewrite leaves more to fold
        fold_constants(
            model,
            onnx_shape_inference=True,
            input_size_limit=_FOLD_LIMIT,
            output_size_limit=_FOLD_LIMIT,
        )
        rewrite(model, _RULES)
    ir.passes.Sequential(
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.LiftSubgraphInitializersToMainGraphPass(),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.OutputFixPass(),
        passes.NameFixPass(),
        passes.ClearMetadataAndDocStringPass(),
    )(model)
    for value in ir.convenience.create_value_mapping(model.graph).values():
        value.metadata_props.clear()
