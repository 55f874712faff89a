"""Puts in front of a graph what `RequestEncoder` does, so that it takes ids as strings."""

from collections.abc import Sequence
from itertools import count

import numpy as np
import onnx_ir as ir

from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.encoding.encoding import compact
from ctr_infer.encoding.values import DTYPE, TICKS_PER_SECOND, numeric_markers
from ctr_infer.errors import InputError
from ctr_infer.export.graph import input_axes
from ctr_infer.export.passes.nodes import Nodes
from ctr_infer.limits import MAX_MEMBERS
from ctr_infer.runtime.request import padding_ids
from ctr_infer.schema import (
    FIRST_ID,
    HISTORY_LENGTH,
    NO_TIME,
    PADDING,
    UNKNOWN,
    Group,
    Input,
    Kind,
    Schema,
)

MOST_ID_BYTES = 10**9  # strings cannot be external data, and weights may take as much again
_OVERHEAD_BYTES = 6  # of an id's entry in the graph, beyond what it takes in JSON
_ML = "ai.onnx.ml"
_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")

Values = dict[str, ir.Value]  # by the name of an input


def raw_inputs(schema: Schema, inputs: Sequence[Input]) -> list[Input]:
    """What a caller passes for these inputs: an item's id stands for all its attributes."""
    listed = {each.group for each in inputs} & {Group.HISTORY, Group.CANDIDATE}
    return [
        each
        for each in schema.inputs()
        if (each in inputs and not schema.follows_from_id(each.column))
        or (each.group in listed and each.column.name == schema.item)
    ]


def weights_name(each: Input) -> str:
    """A weighted list's ids are strings, so their weights are an input of their own."""
    return f"weights.{each.name}"


def with_raw_ids(encoded: ir.Model, inputs: Sequence[Input], encoding: Encoding) -> ir.Model:
    """A copy of the graph of `inputs` that takes their `raw_inputs`, and shares its weights."""
    schema, model = encoding.schema, encoded.clone()
    raw = raw_inputs(schema, inputs)
    _check_size(raw, encoding)
    model.opset_imports[_ML] = 2
    graph, nodes = model.graph, Nodes(model.graph, "raw")
    _rename_inner_axes(graph)

    given = {each: _graph_input(each, input_axes(raw)[each.name]) for each in raw}
    items = {each.name: given[each] for each in raw if each.column.name == schema.item}
    values = _item_rows(nodes, items, encoding.catalogue.rows) if items else {}
    values |= {e.name: _encoded(nodes, given[e], e, encoding) for e in raw if e.name not in items}
    weights = {
        each.name: ir.val(weights_name(each), ir.DataType.FLOAT, given[each].shape)
        for each in raw
        if each.column.kind == Kind.WEIGHTED
    }
    values |= {name: _pairs(nodes, values[name], weights[name]) for name in weights}
    lengths = []
    if past := [each.name for each in raw if each.group == Group.HISTORY]:
        lengths = [ir.val(HISTORY_LENGTH, ir.DataType.INT64, ["U"])]
        history = items[f"{Group.HISTORY}.{schema.item}"]
        steps, values[HISTORY_LENGTH] = _newest_events(nodes, history, lengths[0], schema)
        values |= {name: nodes("GatherND", values[name], steps, batch_dims=1) for name in past}
    values |= _attributes(nodes, inputs, values, encoding)

    for each in graph.inputs:
        each.replace_all_uses_with(values[str(each.name)])
    graph.inputs[:] = [*given.values(), *weights.values(), *lengths]
    graph.sort()
    return model


def vocabulary_of(each: Input, encoding: Encoding) -> Vocabulary:
    """Items are looked up in the catalogue, which knows more of them than training did."""
    is_item = each.column.name == encoding.schema.item
    return encoding.catalogue.rows if is_item else encoding.vocabulary(each.column)


def _check_size(raw: Sequence[Input], encoding: Encoding) -> None:
    lists = {e.column: vocabulary_of(e, encoding).ids for e in raw if e.column.kind.has_vocabulary}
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


def _graph_input(each: Input, axes: Sequence[str]) -> ir.Value:
    kind = each.column.kind
    dtype = np.dtype(object if kind.has_vocabulary else DTYPE[kind])
    fixed = [each.column.length] * (kind == Kind.VECTOR)
    return ir.val(each.name, ir.DataType.from_numpy(dtype), [*axes, *fixed])


def _lookup(
    nodes: Nodes, texts: ir.Value, vocabulary: Vocabulary, empty: int = UNKNOWN
) -> ir.Value:
    indices = {"": empty} | dict(zip(vocabulary.ids, count(FIRST_ID)))
    # The other spellings that cost few entries, and in which languages differ.
    others = [*_BOOLEANS, *(text[:-2] for text in indices if text.endswith(".0"))]
    found = zip(others, vocabulary.lookup(others).tolist(), strict=True)
    indices |= {text: index for text, index in found if index != UNKNOWN}
    table = {"keys_strings": list(indices), "values_int64s": list(indices.values())}
    return nodes("LabelEncoder", texts, domain=_ML, default_int64=UNKNOWN, **table)


def _item_rows(nodes: Nodes, items: Values, catalogue: Vocabulary) -> Values:
    """One lookup for history and candidates, since each would hold its own copy of the ids."""
    flat = [nodes("Reshape", each, [-1]) for each in items.values()]
    rows, found = _lookup(nodes, nodes("Concat", *flat, axis=0), catalogue), {}
    edges = [nodes.constant([0])]
    for name, each in zip(items, flat, strict=True):
        edges.append(nodes("Add", edges[-1], nodes("Shape", each)))
        own = nodes("Slice", rows, *edges[-2:])
        found[name] = nodes("Reshape", own, nodes("Shape", items[name]), allowzero=1)
    return found


def _attributes(nodes: Nodes, inputs: Sequence[Input], rows: Values, encoding: Encoding) -> Values:
    stored, found = {}, {}
    for each in inputs:
        column = each.column
        if not (encoding.schema.follows_from_id(column) or column.name == encoding.schema.item):
            continue
        array = encoding.catalogue.columns[column.name]
        if column not in stored:
            stored[column] = nodes.constant(compact(column, array))
        values = nodes("Gather", stored[column], rows[f"{each.group}.{encoding.schema.item}"])
        found[each.name] = nodes("Cast", values, to=ir.DataType.from_numpy(array.dtype))
    return found


def _encoded(nodes: Nodes, raw: ir.Value, each: Input, encoding: Encoding) -> ir.Value:
    match each.column.kind:
        case Kind.CATEGORY:
            return _lookup(nodes, raw, vocabulary_of(each, encoding))
        case Kind.WEIGHTED:
            return _lookup(nodes, raw, vocabulary_of(each, encoding), empty=PADDING)
        case Kind.LIST | Kind.HISTORY:  # which keep their first members, and their newest
            indices = _lookup(nodes, raw, vocabulary_of(each, encoding), empty=PADDING)
            if each.column.missing:
                padding = _lookup(nodes, raw, Vocabulary(each.column.missing))
                indices = nodes("Where", nodes("Equal", padding, UNKNOWN), indices, PADDING)
            from_the_end = int(each.column.kind == Kind.HISTORY)
            place = nodes("CumSum", nodes("Sign", indices), -1, reverse=from_the_end)
            most = each.column.length or MAX_MEMBERS
            return nodes("Where", nodes("Greater", place, most), PADDING, indices)
        case Kind.VECTOR:
            return raw
        case Kind.NUMBER:
            missing = nodes("IsInf", raw)
            for marker in numeric_markers(each.column.missing):
                missing = nodes("Or", missing, nodes("Equal", raw, np.float32(marker)))
            return nodes("Where", missing, np.float32(np.nan), raw)
        case Kind.TIME:
            size = nodes("Abs", nodes("Where", nodes("Equal", raw, NO_TIME), 0, raw))
            ticks = nodes.constant(1)
            for least, finer in reversed(TICKS_PER_SECOND):
                ticks = nodes("Where", nodes("Less", size, int(least)), ticks, finer)
            return nodes("Div", nodes("Sub", raw, nodes("Mod", raw, ticks)), ticks)


def _pairs(nodes: Nodes, indices: ir.Value, weights: ir.Value) -> ir.Value:
    """`[..., L]` twice gives `[..., K, 2]`: the heaviest members, and at least one place."""
    is_member = nodes("And", nodes("Greater", indices, PADDING), nodes("Equal", weights, weights))
    rank, rows = len(weights.shape or ()), nodes("Shape", weights, end=-1)
    one_more = [0] * rank + [1] * rank  # rows too: onnxruntime 1.24 aborts on a TopK of none
    weights = nodes("Where", is_member, weights, np.float32(0))
    sides = nodes("Cast", indices, to=ir.DataType.FLOAT), weights
    indices, weights = (nodes("Pad", each, one_more) for each in sides)
    kept = nodes("Min", nodes("Shape", weights, start=-1), [MAX_MEMBERS])
    _, places = nodes.op_multi_out("TopK", [nodes("Abs", weights), kept], num_outputs=2)
    heaviest = (nodes("GatherElements", each, places, axis=-1) for each in (indices, weights))
    pairs = nodes("Concat", *(nodes("Unsqueeze", each, [-1]) for each in heaviest), axis=-1)
    return nodes("Slice", pairs, [0] * (rank - 1), rows)


def _newest_events(
    nodes: Nodes, items: ir.Value, lengths: ir.Value, schema: Schema
) -> tuple[ir.Value, ir.Value]:
    """The steps `[U, min(T, max_history), 1]` that the model reads, and how many are events."""
    shape = nodes("Shape", items)
    steps = nodes("Range", 0, nodes("Gather", shape, 1), 1)
    is_event = nodes("Less", steps, nodes("Unsqueeze", lengths, [1]))
    if (padding := padding_ids(schema)).ids:
        is_event = nodes("And", is_event, nodes("Equal", _lookup(nodes, items, padding), UNKNOWN))
    ones = nodes("Cast", is_event, to=ir.DataType.INT64)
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
