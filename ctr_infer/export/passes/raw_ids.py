"""Puts in front of a graph what `RequestEncoder` does, so that it takes ids as strings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, zip_longest
from typing import Any

import numpy as np
import onnx_ir as ir

from ctr_infer.columns import Codec, codec_of
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.encoding.encoding import compact
from ctr_infer.errors import InputError
from ctr_infer.export.graph import input_axes
from ctr_infer.export.passes.nodes import Nodes
from ctr_infer.runtime.request import padding_ids
from ctr_infer.schema import FIRST_ID, HISTORY_LENGTH, UNKNOWN, Group, Input, Schema

MOST_ID_BYTES = 10**9  # strings cannot be external data, and weights may take as much again
_OVERHEAD_BYTES = 6  # of an id's entry in the graph, beyond what it takes in JSON
_ML = "ai.onnx.ml"
_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")

Values = dict[str, ir.Value]  # by the name of an input


class RawNodes(Nodes):
    """With the tables that only onnxruntime has an operator for."""

    def lookup(self, texts: ir.Value, vocabulary: Vocabulary, empty: int = UNKNOWN) -> ir.Value:
        indices = {"": empty} | dict(zip(vocabulary.ids, count(FIRST_ID)))
        # The other spellings that cost few entries, and in which languages differ.
        others = [*_BOOLEANS, *(text[:-2] for text in indices if text.endswith(".0"))]
        found = zip(others, vocabulary.lookup(others).tolist(), strict=True)
        indices |= {text: index for text, index in found if index != UNKNOWN}
        return self.mapped(texts, indices, UNKNOWN)

    def mapped(self, keys: ir.Value, table: dict[Any, int], default: int) -> ir.Value:
        own = "keys_strings" if isinstance(next(iter(table)), str) else "keys_int64s"
        lists = {own: list(table), "values_int64s": list(table.values())}
        return self("LabelEncoder", keys, domain=_ML, default_int64=default, **lists)


def raw_inputs(schema: Schema, inputs: Sequence[Input]) -> list[Input]:
    """What a caller passes for these inputs: an item's id stands for all its attributes."""
    listed = {each.group for each in inputs} & {Group.HISTORY, Group.CANDIDATE}
    return [
        each
        for each in schema.inputs()
        if (each in inputs and not schema.follows_from_id(each.column))
        or (each.group in listed and each.column.name == schema.item)
    ]


def with_raw_ids(encoded: ir.Model, inputs: Sequence[Input], encoding: Encoding) -> ir.Model:
    """A copy of the graph of `inputs` that takes their `raw_inputs`, and shares its weights."""
    schema, model = encoding.schema, encoded.clone()
    raw = raw_inputs(schema, inputs)
    _check_size(raw, encoding)
    model.opset_imports[_ML] = 2
    graph, nodes = model.graph, RawNodes(model.graph, "raw")
    _rename_inner_axes(graph)

    given = {each: _graph_inputs(each, input_axes(raw)[each.name]) for each in raw}
    items = {each.name: given[each][0] for each in raw if each.column.name == schema.item}
    values = _item_rows(nodes, items, encoding.catalogue.rows) if items else {}
    for each in raw:
        if each.name not in items:
            values[each.name] = raw_codec(each, encoding).in_graph(nodes, *given[each])
    lengths = []
    if past := [each.name for each in raw if each.group == Group.HISTORY]:
        lengths = [ir.val(HISTORY_LENGTH, ir.DataType.INT64, ["U"])]
        history = items[f"{Group.HISTORY}.{schema.item}"]
        steps, values[HISTORY_LENGTH] = _newest_events(nodes, history, lengths[0], schema)
        values |= {name: nodes("GatherND", values[name], steps, batch_dims=1) for name in past}
    values |= _attributes(nodes, inputs, values, encoding)

    for value in graph.inputs:
        value.replace_all_uses_with(values[str(value.name)])
    graph.inputs[:] = [*(x for own in zip_longest(*given.values()) for x in own if x), *lengths]
    graph.sort()
    return model


def raw_codec(each: Input, encoding: Encoding) -> Codec:
    """Items are looked up in the catalogue, which knows more of them than training did."""
    if each.column.name != encoding.schema.item:
        return encoding.codec(each.column.name)
    return codec_of(
        replace(each.column, size=len(encoding.catalogue.rows)), encoding.catalogue.rows
    )


def _check_size(raw: Sequence[Input], encoding: Encoding) -> None:
    lists = {each.column: raw_codec(each, encoding).vocabulary.ids for each in raw}
    size = sum(len(ids.json_members()) + _OVERHEAD_BYTES * len(ids) for ids in lists.values())
    if size > MOST_ID_BYTES:
        raise InputError(
            f"the ids take {size:,} bytes, and a graph can hold {MOST_ID_BYTES:,}; "
            "leave out --raw-ids"
        )


def _rename_inner_axes(graph: ir.Graph) -> None:
    """onnxruntime takes axes of one name to be of one length, and `T` is about to be cut."""
    for value in (each for node in graph for each in node.outputs if each.shape):
        value.shape = ir.Shape(
            axis if isinstance(axis, int) or axis.value in (None, "U", "N") else f"encoded/{axis}"
            for axis in value.shape or ()
        )


def _graph_inputs(each: Input, axes: Sequence[str]) -> list[ir.Value]:
    codec, has_ids = codec_of(each.column), each.column.kind.has_vocabulary
    shape: list[str | int] = [*axes, *(() if has_ids else codec.shape(0))]
    first, *others = (prefix + each.name for prefix in codec.raw_prefixes)
    dtypes = {first: object if has_ids else codec.dtype} | dict.fromkeys(others, codec.dtype)
    return [ir.val(x, ir.DataType.from_numpy(np.dtype(dtypes[x])), shape) for x in dtypes]


def _item_rows(nodes: RawNodes, items: Values, catalogue: Vocabulary) -> Values:
    """One lookup for history and candidates, since each would hold its own copy of the ids."""
    flat = [nodes("Reshape", each, [-1]) for each in items.values()]
    rows, found = nodes.lookup(nodes("Concat", *flat, axis=0), catalogue), {}
    edges = [nodes.constant([0])]
    for name, each in zip(items, flat, strict=True):
        edges.append(nodes("Add", edges[-1], nodes("Shape", each)))
        own = nodes("Slice", rows, *edges[-2:])
        found[name] = nodes("Reshape", own, nodes("Shape", items[name]), allowzero=1)
    return found


def _attributes(
    nodes: RawNodes, inputs: Sequence[Input], rows: Values, encoding: Encoding
) -> Values:
    stored, found = {}, {}
    for each in inputs:
        column = each.column
        if not (encoding.schema.follows_from_id(column) or column.name == encoding.schema.item):
            continue
        array = encoding.catalogue.columns[column.name]
        if column not in stored:
            stored[column] = nodes.constant(compact(column, array))
        values = nodes("Gather", stored[column], rows[f"{each.group}.{encoding.schema.item}"])
        found[each.name] = nodes.cast(values, array.dtype)
    return found


def _newest_events(
    nodes: RawNodes, items: ir.Value, lengths: ir.Value, schema: Schema
) -> tuple[ir.Value, ir.Value]:
    """The steps `[U, min(T, max_history), 1]` that the model reads, and how many are events."""
    shape = nodes("Shape", items)
    steps = nodes("Range", 0, nodes("Gather", shape, 1), 1)
    is_event = nodes("Less", steps, nodes("Unsqueeze", lengths, [1]))
    if (padding := padding_ids(schema)).ids:
        is_event = nodes("And", is_event, nodes("Equal", nodes.lookup(items, padding), UNKNOWN))
    ones = nodes.cast(is_event, np.int64)
    # onnxruntime 1.24 cannot sum over an empty axis on a GPU.
    zeros = nodes("Unsqueeze", nodes("Mul", lengths, 0), [1])
    events = nodes("ReduceSum", nodes("Concat", zeros, ones, axis=1), [1])
    so_far = nodes("CumSum", ones, 1)

    # A stable sort that puts events first.
    place_if_not = nodes("Add", events, nodes("Sub", steps, so_far))
    places = nodes("Where", is_event, nodes("Sub", so_far, 1), place_if_not)
    order = nodes("ScatterElements", places, places, nodes("Expand", steps, shape), axis=1)

    kept = nodes("Min", events, schema.max_history)
    window = nodes("Slice", steps, [0], [schema.max_history])
    newest = nodes(
        "GatherElements", order, nodes("Add", window, nodes("Sub", events, kept)), axis=1
    )
    return nodes("Unsqueeze", newest, [2]), nodes("Squeeze", kept, [1])
