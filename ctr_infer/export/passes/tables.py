"""Stores a graph's embedding tables in fewer bits, and gives PyTorch the same rounded values.

Rows are widened after they are looked up, so that no runtime can fold a table back to float32.
"""

import copy
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from onnx import NodeProto, TensorProto
from torch import nn

from ctr_infer.export.graph import parameters_by_initializer
from ctr_infer.export.passes.nodes import Nodes
from ctr_infer.export.passes.rounding import EmbeddingPrecision, RoundedTable
from ctr_infer.export.weights import Weights
from ctr_infer.models.model import Model

Tables = dict[nn.Parameter, RoundedTable]


def round_tables(
    proto: onnx.ModelProto, model: Model, weights: Weights, precision: EmbeddingPrecision
) -> Tables:
    """A table is a parameter of `model` from which its graph only ever looks up whole rows."""
    if precision == "fp32":
        return {}
    graph, parameters = proto.graph, parameters_by_initializer(model)
    shapes = _only_looked_up(graph)
    tables = {
        name: RoundedTable.of(parameters[name].numpy(force=True).reshape(shape), precision)
        for name, shape in shapes.items()
        if name in parameters
    }
    for entries in (graph.initializer, graph.value_info):
        for index in reversed(range(len(entries))):
            if entries[index].name in tables:
                del entries[index]

    nodes = Nodes(graph, weights, "rounded")
    stored = {
        name: [nodes.constant(each) for each in (table.codes, table.row_scales) if each is not None]
        for name, table in tables.items()
    }
    for node in graph.node:
        if not node.input or node.input[0] not in tables:
            nodes.made.append(node)
            continue
        values, *scales = (_looked_up(nodes, node, each) for each in stored[node.input[0]])
        if (table_scale := tables[node.input[0]].table_scale) is not None:
            scales = [nodes("Abs", values), nodes.constant(table_scale)]
        for scale in scales:
            values = nodes("Mul", values, scale)
        nodes.rename(values, node.output[0])
    nodes.replace_all()
    return {parameters[name]: table for name, table in tables.items()}


def with_tables(model: Model, tables: Mapping[nn.Parameter, RoundedTable]) -> Model:
    """A model with the rounded values, which shares all its other tensors with `model`."""
    if not tables:
        return model
    copies: dict[int, Any] = {id(each): each for each in (*model.parameters(), *model.buffers())}
    for parameter, table in tables.items():
        copies[id(parameter)] = nn.Parameter(torch.from_numpy(table.values()).view_as(parameter))
    return copy.deepcopy(model, copies)


def _only_looked_up(graph: onnx.GraphProto) -> dict[str, list[int]]:
    """The shapes of such initializers, by name."""
    shapes = {e.name: list(e.dims) for e in graph.initializer if e.data_type == TensorProto.FLOAT}
    axes = {each.name: each.type.tensor_type.shape.dim for each in graph.value_info}

    def looks_up_rows(node: NodeProto) -> bool:
        if any(each.i for each in node.attribute):  # `axis` or `batch_dims`
            return False
        if node.op_type == "GatherND":
            return node.input[1] in axes and axes[node.input[1]][-1].dim_value == 1
        if node.op_type == "GatherElements":
            return len(shapes[node.input[0]]) == 1
        return node.op_type == "Gather"

    used_otherwise = {
        name
        for node in graph.node
        for place, name in enumerate(node.input)
        if name in shapes and (place or not looks_up_rows(node))
    }
    return {name: shape for name, shape in shapes.items() if name not in used_otherwise}


def _looked_up(nodes: Nodes, lookup: NodeProto, stored: str) -> str:
    return nodes("Cast", nodes(lookup.op_type, stored, lookup.input[1]), to=TensorProto.FLOAT)
