"""Describes the bodies of the routes that parse their own, with this bundle's columns."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from pydantic.json_schema import models_json_schema

from ctr_infer.columns import codec_of
from ctr_infer.columns.category import CategoryCodec
from ctr_infer.limits import MAX_CANDIDATES, MAX_HISTORY
from ctr_infer.runtime.request import ARGUMENT
from ctr_infer.schema import Group, Input
from ctr_infer.serving.inference import Endpoint
from ctr_infer.serving.messages import InferRequest, Message
from ctr_infer.serving.models import Models
from ctr_infer.serving.raw_ids import routes_of

Json = dict[str, Any]

REFERENCE = "#/components/schemas/{model}"
LONGEST = {Group.HISTORY: MAX_HISTORY, Group.CANDIDATE: MAX_CANDIDATES}


def takes(message: type[Message]) -> Json:
    """A route's `openapi_extra`."""
    schema = {"$ref": REFERENCE.format(model=message.__name__)}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def in_path(values: Mapping[str, str]) -> Json:
    """The `openapi_extra` of a route whose path has parameters, with one right value each."""
    described = [{"name": name, "schema": {"enum": [value]}} for name, value in values.items()]
    return {"parameters": [each | {"in": "path", "required": True} for each in described]}


def request_schemas(models: Models) -> Json:
    """What `takes` refers to."""
    routes = routes_of(models)
    messages: list[type[Message]] = [InferRequest, *(route.request for route in routes)]
    _, top = models_json_schema([(each, "validation") for each in messages], ref_template=REFERENCE)
    schemas, item = top["$defs"], models.model.bundle.schema.item
    for route in routes:
        own = schemas[route.request.__name__]
        used = {ARGUMENT[each.group]: each.group for each in route.inputs}
        own["properties"] |= {n: _argument(route.inputs, item, group) for n, group in used.items()}
        placed = {each.group for each in route.inputs if not each.column.ids_of}
        own["required"] = [name for name, group in used.items() if group in placed]
    schemas[InferRequest.__name__]["examples"] = [{"inputs": _smallest_inputs(models.endpoint)}]
    return schemas


def _argument(inputs: Sequence[Input], item: str, group: Group) -> Json:
    values = {e.column.name: codec_of(e.column).json_schema for e in inputs if e.group == group}
    further = {e.column.name for e in inputs if e.column.ids_of}  # which may be in the history
    needed = [name for name in values if name not in further]
    if group in LONGEST:
        values |= {item: CategoryCodec.json_schema} if item else {}
        lists = {"type": "array", "maxItems": LONGEST[group]}
        values = {name: lists | {"items": value} for name, value in values.items()}
        # A history may be {}, and a candidate's column may be in the context.
        needed = [item] if group == Group.CANDIDATE and item else []
    return {"type": "object", "properties": values, "required": needed}


def _smallest_inputs(endpoint: Endpoint) -> list[Json]:
    return [
        each.metadata()
        | {"shape": shape, "data": ["1" if each.datatype == "BYTES" else 1] * prod(shape)}
        for each in endpoint.inputs.values()
        for shape in [[axis if isinstance(axis, int) else 1 for axis in each.axes]]
    ]
