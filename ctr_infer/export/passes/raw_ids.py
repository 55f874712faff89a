"""Puts in front of a graph what `RequestEncoder` does, so that it takes ids as strings."""

from collections.abc import Mapping, Sequence
from itertools import chain, count

import numpy as np
import onnx
from onnx import TensorProto, ValueInfoProto, helper

from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.encoding.ids import narrowed
from ctr_infer.encoding.values import DTYPE, TICKS_PER_SECOND, numeric_markers
from ctr_infer.errors import InputError
from ctr_infer.export.graph import input_axes
from ctr_infer.export.passes.nodes import Nodes
from ctr_infer.export.weights import Weights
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
    Role,
    Schema,
)

MOST_ID_BYTES = 10**9  # strings cannot be external data, and weights may take as much again
_OVERHEAD_BYTES = 6  # of an id's entry in the graph, beyond what it takes in JSON
_ML = "ai.onnx.ml"
_BOOLEANS = ("true", "True", "TRUE", "false", "False", "FALSE")


def raw_inputs(schema: Schema, inputs: Sequence[Input]) -> list[Input]:
    """What a caller passes for these inputs: an item's id stands for all its attributes."""
    listed = {each.group for each in inputs} & {Group.HISTORY, Group.CANDIDATE}
    return [
        each
        for each in schema.inputs()
        if (each in inputs and each.column.role != Role.ITEM)
        or (each.group in listed and each.column.name == schema.item)
    ]


def with_raw_ids(
    encoded: onnx.ModelProto, inputs: Sequence[Input], encoding: Encoding, weights: Weights
) -> onnx.ModelProto:
    """A copy of the graph of `inputs` that takes their `raw_inputs`."""
    schema, proto = encoding.schema, onnx.ModelProto()
    raw = raw_inputs(schema, inputs)
    _check_size(raw, encoding)
    proto.CopyFrom(encoded)
    proto.opset_import.append(helper.make_opsetid(_ML, 2))
    graph, nodes = proto.graph, Nodes(proto.graph, weights, "raw")

    items = [each.name for each in raw if each.column.name == schema.item]
    values = _item_rows(nodes, items, encoding.catalogue.rows) if items else {}
    values |= {each.name: _encoded(nodes, each, encoding) for each in raw if each.name not in items}
    if past := [each.name for each in raw if each.group == Group.HISTORY]:
        steps, values[HISTORY_LENGTH] = _newest_events(nodes, schema)
        values |= {name: nodes("GatherND", values[name], steps, batch_dims=1) for name in past}
    values |= _attributes(nodes, inputs, values, encoding)

    inner = _make_internal(graph)
    for name in inner:
        nodes.rename(values[name], inner[name])
    nodes.made += graph.node
    nodes.replace_all()
    axes = input_axes(raw)
    for each in raw:
        dtype = np.dtype(object if each.column.kind.has_vocabulary else DTYPE[each.column.kind])
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        graph.input.append(helper.make_tensor_value_info(each.name, kind, axes[each.name]))
    graph.input.extend(each for each in encoded.graph.input if each.name == HISTORY_LENGTH)
    return proto


def vocabulary_of(each: Input, encoding: Encoding) -> Vocabulary:
    """Items are looked up in the catalogue, which knows more of them than training did."""
    name = each.column.name
    return encoding.catalogue.rows if name == encoding.schema.item else encoding.vocabularies[name]


def _check_size(raw: Sequence[Input], encoding: Encoding) -> None:
    lists = {e.column: vocabulary_of(e, encoding).ids for e in raw if e.column.kind.has_vocabulary}
    size = sum(len(ids.json_members()) + _OVERHEAD_BYTES * len(ids) for ids in lists.values())
    if size > MOST_ID_BYTES:
        raise InputError(
            f"the ids take {size:,} bytes, and a graph can hold {MOST_ID_BYTES:,}; "
            "leave out --raw-ids"
        )


def _make_internal(graph: onnx.GraphProto) -> dict[str, str]:
    """Turns the inputs into values that nodes have yet to compute, and returns their new names."""
    names = {each.name: f"encoded/{each.name}" for each in graph.input}
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    for each in graph.input:
        graph.value_info.append(ValueInfoProto(name=names[each.name], type=each.type))
    graph.ClearField("input")
    # onnxruntime takes axes of one name to be of one length, and `T` is about to be cut.
    for axis in chain.from_iterable(e.type.tensor_type.shape.dim for e in graph.value_info):
        if axis.dim_param not in ("", "U", "N"):
            axis.dim_param = f"encoded/{axis.dim_param}"
    return names


def _lookup(nodes: Nodes, texts: str, vocabulary: Vocabulary, empty: int = UNKNOWN) -> str:
    indices = {"": empty} | dict(zip(vocabulary.ids, count(FIRST_ID)))
    # The other spellings that cost few entries, and in which languages differ.
    others = [*_BOOLEANS, *(text[:-2] for text in indices if text.endswith(".0"))]
    found = zip(others, vocabulary.lookup(others).tolist(), strict=True)
    indices |= {text: index for text, index in found if index != UNKNOWN}
    table = {"keys_strings": indices.keys(), "values_int64s": indices.values()}
    return nodes("LabelEncoder", texts, domain=_ML, default_int64=UNKNOWN, **table)


def _item_rows(nodes: Nodes, names: Sequence[str], catalogue: Vocabulary) -> dict[str, str]:
    """One lookup for history and candidates, since each would hold its own copy of the ids."""
    flat = [nodes("Reshape", name, [-1]) for name in names]
    rows, found = _lookup(nodes, nodes("Concat", *flat, axis=0), catalogue), {}
    edges = [nodes.constant([0])]
    for name, each in zip(names, flat, strict=True):
        edges.append(nodes("Add", edges[-1], nodes("Shape", each)))
        own = nodes("Slice", rows, *edges[-2:])
        found[name] = nodes("Reshape", own, nodes("Shape", name), allowzero=1)
    return found


def _attributes(
    nodes: Nodes, inputs: Sequence[Input], rows: Mapping[str, str], encoding: Encoding
) -> dict[str, str]:
    stored, found = {}, {}
    for each in inputs:
        column = each.column
        if column.role != Role.ITEM:
            continue
        array = encoding.catalogue.columns[column.name]
        if column not in stored:
            stored[column] = nodes.constant(
                narrowed(array) if column.kind.has_vocabulary else array
            )
        values = nodes("Gather", stored[column], rows[f"{each.group}.{encoding.schema.item}"])
        found[each.name] = nodes("Cast", values, to=helper.np_dtype_to_tensor_dtype(array.dtype))
    return found


def _encoded(nodes: Nodes, each: Input, encoding: Encoding) -> str:
    name = each.name
    match each.column.kind:
        case Kind.CATEGORY:
            return _lookup(nodes, name, vocabulary_of(each, encoding))
        case Kind.LIST:
            indices = _lookup(nodes, name, vocabulary_of(each, encoding), empty=PADDING)
            members = nodes("CumSum", nodes("Sign", indices), -1)
            return nodes("Where", nodes("Greater", members, MAX_MEMBERS), PADDING, indices)
        case Kind.NUMBER:
            missing = nodes("IsInf", name)
            for marker in numeric_markers(each.column.missing):
                missing = nodes("Or", missing, nodes("Equal", name, np.float32(marker)))
            return nodes("Where", missing, np.float32(np.nan), name)
        case Kind.TIME:
            size = nodes("Abs", nodes("Where", nodes("Equal", name, NO_TIME), 0, name))
            ticks = nodes.constant(1)
            for least, finer in reversed(TICKS_PER_SECOND):
                ticks = nodes("Where", nodes("Less", size, int(least)), ticks, finer)
            return nodes("Div", nodes("Sub", name, nodes("Mod", name, ticks)), ticks)


def _newest_events(nodes: Nodes, schema: Schema) -> tuple[str, str]:
    """The steps `[U, min(T, max_history), 1]` that the model reads, and how many are events."""
    items = f"{Group.HISTORY}.{schema.item}"
    shape = nodes("Shape", items)
    steps = nodes("Range", 0, nodes("Gather", shape, 1), 1)
    is_event = nodes("Less", steps, nodes("Unsqueeze", HISTORY_LENGTH, [1]))
    if (padding := padding_ids(schema)).ids:
        is_event = nodes("And", is_event, nodes("Equal", _lookup(nodes, items, padding), UNKNOWN))
    ones = nodes("Cast", is_event, to=TensorProto.INT64)
    so_far, events = nodes("CumSum", ones, 1), nodes("ReduceSum", ones, [1])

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
