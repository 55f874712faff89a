"""From a PyTorch module to an ONNX model in which each fused operator is one node."""

import gc
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import RemoveUnusedNodesPass
from torch import Tensor, nn

from ctr_infer.export.passes.simplify import simplify
from ctr_infer.export.passes.sizes import pass_sizes_through_ranges
from ctr_infer.export.passes.views import merge_concatenations, merge_views
from ctr_infer.export.torch_precision import exportable_precision
from ctr_infer.layers.batch import Batch
from ctr_infer.models.model import Model
from ctr_infer.models.probe import evaluating
from ctr_infer.ops.operator import DOMAIN, OPSET
from ctr_infer.ops.registry import OPERATORS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import HISTORY_LENGTH, Group, Input

_AXES = {Group.USER: "U", Group.CONTEXT: "U", Group.HISTORY: "UT", Group.CANDIDATE: "UN"}
_IR_VERSION = 8  # the oldest that has local functions, so that the most runtimes accept it


def module_to_onnx(
    module: nn.Module,
    example: Mapping[str, Tensor],
    axes: Mapping[str, Sequence[str]],
    outputs: Sequence[str] = ("output",),
) -> onnx.ModelProto:
    """Exports any module in evaluation mode, with the functions of the fused layers in it.

    `example` names the arguments of `forward`, in order. `axes` names the leading axes of each
    that may vary; in the example they must be longer than 1.
    """
    return ir.to_proto(_trace(module, example, axes, outputs))


def to_onnx(model: Model) -> ir.Model:
    """The graph that answers encoded requests, for any `U`, `N` and `T`. It copies no table."""
    arrays = random_inputs(model.inputs, 2, 7, 13, np.random.default_rng(0))
    example = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return _trace(_Served(model, list(example)), example, input_axes(model.inputs), model.outputs)


def _trace(
    module: nn.Module,
    example: Mapping[str, Tensor],
    axes: Mapping[str, Sequence[str]],
    outputs: Sequence[str],
) -> ir.Model:
    names = {name for each in axes.values() for name in each}
    dimensions = {name: torch.export.Dim(name, min=0) for name in names}
    shapes = torch.export.ShapesCollection()
    for name, tensor in example.items():
        shapes[tensor] = {i: dimensions[axis] for i, axis in enumerate(axes.get(name, ()))}
    arguments = tuple(example.values())
    # With sizes that are symbols, torch's cache of traced calls costs more than it saves.
    uncached = torch._dynamo.config.patch(fake_tensor_cache_enabled=False)
    with evaluating(module), _quiet_exporter(), exportable_precision(), uncached:
        program = torch.onnx.export(
            module,
            arguments,
            input_names=list(example),
            output_names=list(outputs),
            dynamic_shapes=shapes.dynamic_shapes(module, arguments),
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model
    model.ir_version = _IR_VERSION
    _read_tables_directly(model.graph)
    optimise(model)
    merge_views(model)
    merge_concatenations(model)
    pass_sizes_through_ranges(model.graph)
    # Last, because the optimiser would inline them, and the kernels would have nothing to replace.
    add_functions(model)
    return model


def optimise(model: ir.Model) -> None:
    with _quiet_exporter():
        simplify(model)


def add_functions(model: ir.Model, *, stock: bool = False) -> None:
    """Gives each fused operator in the graph its function, in place of any that it has."""
    for name in fused_operators(model):
        text = OPERATORS[name].function(stock=stock)
        function = ir.serde.deserialize_function(onnx.parser.parse_function(text))
        model.functions[function.identifier()] = function
    RemoveUnusedNodesPass()(model)


def fused_operators(model: ir.Model) -> list[str]:
    return sorted({node.op_type for node in model.graph if node.domain == DOMAIN})


def _read_tables_directly(graph: ir.Graph) -> None:
    """Drops the nodes between a table and its lookups, which move none of its values.

    The optimiser would fold them into a copy that no longer has its parameter's name.
    """
    for value in graph.initializers.values():
        assert value.const_value is not None
        users, shape = value.consumers(), value.const_value.shape
        views = [n for n in users if n.op_type == "Transpose" and _keeps_order(n)]
        flattened = (n.op_type == "Reshape" and n.outputs[0].shape == shape[:1] for n in users)
        if shape[1:] == (1,) and all(flattened):
            value.const_value = ir.Tensor(value.const_value.numpy().ravel(), name=value.name)
            value.shape, views = ir.Shape([value.const_value.size]), list(users)
        for node in views:
            node.outputs[0].replace_all_uses_with(value)
        graph.remove(views, safe=True)


def _keeps_order(transpose: ir.Node) -> bool:
    axes = transpose.attributes.get_ints("perm")
    return axes is not None and list(axes) == sorted(axes)


def input_axes(inputs: Sequence[Input]) -> dict[str, list[str]]:
    axes = {HISTORY_LENGTH: ["U"]}
    for index, each in enumerate(inputs):
        axes[each.name] = [*_AXES[each.group], *[f"L{index}"] * each.column.kind.is_list]
    return axes


def parameters_by_initializer(model: Model) -> dict[str, nn.Parameter]:
    """Under the names that they have in `to_onnx(model)`, unless they were folded away."""
    return dict(_Served(model, ()).named_parameters(remove_duplicate=False))


class _Served(nn.Module):
    def __init__(self, model: Model, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        batch = Batch.from_inputs(dict(zip(self.names, tensors, strict=True)))
        return list(self.model.infer(batch).values())


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter remarks on its own internals, which a user can do nothing about.

    It also makes millions of small objects, and looking for cycles would take a fifth of its time.
    """
    collects = gc.isenabled()
    gc.disable()
    loggers = {log: log.level for log in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    for log in loggers:
        log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        if collects:
            gc.enable()
        for log, level in loggers.items():
            log.setLevel(level)
