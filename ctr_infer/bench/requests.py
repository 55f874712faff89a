"""Random requests in raw values, as a service would pass them to `Ranker`."""

from typing import Any

import numpy as np

from ctr_infer.runtime.bundle import Bundle
from ctr_infer.runtime.random_inputs import START_TIME
from ctr_infer.runtime.request import ARGUMENT
from ctr_infer.schema import Column, Group, Kind


def random_request(
    bundle: Bundle, candidates: int, steps: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Arguments for `Ranker.score`. Items are known ids, whose attributes are in the catalogue."""
    counts = {Group.HISTORY: steps, Group.CANDIDATE: candidates}
    request: dict[str, Any] = {ARGUMENT[group]: {} for group in Group}
    for each in bundle.inputs:
        if not bundle.schema.follows_from_id(each.column):
            values = _values(bundle, each.column, counts.get(each.group, 1), rng)
            request[ARGUMENT[each.group]][each.column.name] = (
                values if each.group in counts else values[0]
            )
    return request


def _values(bundle: Bundle, column: Column, count: int, rng: np.random.Generator) -> list[Any]:
    if column.kind == Kind.NUMBER:
        return rng.normal(column.center, column.scale, count).tolist()
    if column.kind == Kind.TIME:
        return (START_TIME + rng.integers(3600, size=count).cumsum()).tolist()
    if column.kind == Kind.VECTOR:
        return rng.normal(column.means or 0, column.spreads or 1, (count, column.length)).tolist()
    ids = bundle.encoding.vocabulary(column).ids or [""]
    chosen = [ids[index] for index in rng.integers(len(ids), size=count)]
    return [[each] for each in chosen] if column.kind.is_list else chosen
