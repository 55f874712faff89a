"""Stores a graph's embedding tables in fewer bits, and gives PyTorch the same rounded values.

Rows are widened after they are looked up, so that no runtime can fold a table back to float32.
"""

import copy
from collections.abc import Mapping
from typing import Any

import onnx_ir as ir
import torch
from torch import nn

from ctr_infer.export.choices import EmbeddingPrecision
from ctr_infer.export.graph import parameters_by_initializer
from ctr_infer.export.passes.nodes import Nodes
from ctr_infer.export.passes.rounding import RoundedTable
from ctr_infer.models.model import Model

Tables = dict[nn.Parameter, RoundedTable]


def round_tables(graph: ir.Graph, model: Model, precision: EmbeddingPrecision) -> Tables:
    """A table is a parameter of `model` from which its graph only ever looks up whole rows."""
    if precision == "fp32":
        return {}
    nodes, tables = Nodes(graph, "rounded"), {}
    for name, parameter in parameters_by_initializer(model).items():
        value = graph.initializers.get(name)
        if value and value.dtype == ir.DataType.FLOAT and all(map(_looks_up_rows, value.uses())):
            array = parameter.numpy(force=True).reshape(_shape(value))
            tables[parameter] = RoundedTable.of(array, precision)
            _read_rounded(graph, nodes, value, tables[parameter])
            del graph.initializers[name]
    graph.sort()
    return tables


def with_tables(model: Model, tables: Mapping[nn.Parameter, RoundedTable]) -> Model:
    """A model with the rounded values, which shares all its other tensors with `model`."""
    if not tables:
        return model
    copies: dict[int, Any] = {id(each): each for each in (*model.parameters(), *model.buffers())}
    for parameter, table in tables.items():
        copies[id(parameter)] = nn.Parameter(torch.from_numpy(table.values()).view_as(parameter))
    return copy.deepcopy(model, copies)


def _shape(value: ir.Value | None) -> list[Any]:
    return list(value.shape) if value and value.shape else []


def _looks_up_rows(use: tuple[ir.Node, int]) -> bool:
    node, place = use
    if place or any(each.value for each in node.attributes.values()):  # `axis` or `batch_dims`
        return False
    if node.op_type == "GatherND":
        return _shape(node.inputs[1])[-1:] == [1]
    if node.op_type == "GatherElements":
        return len(_shape(node.inputs[0])) == 1
    return node.op_type == "Gather"


def _read_rounded(graph: ir.Graph, nodes: Nodes, exact: ir.Value, table: RoundedTable) -> None:
    stored = [nodes.constant(each) for each in (table.codes, table.row_scales) if each is not None]
    for lookup in exact.consumers():
        rows = [nodes(lookup.op_type, each, lookup.inputs[1]) for each in stored]
        values, *scales = (nodes.cast(each, "float32") for each in rows)
        if table.table_scale is not None:
            scales = [nodes("Abs", values), nodes.constant(table.table_scale)]
        for scale in scales:
            values = nodes("Mul", values, scale)
        ir.convenience.replace_nodes_and_values(
            graph, lookup, [lookup], [], lookup.outputs, [values]
        )
