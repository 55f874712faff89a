"""Random requests in raw values, as a service would pass them to `Ranker`."""

from typing import Any

import numpy as np

from ctr_infer.runtime.bundle import Bundle
from ctr_infer.runtime.request import ARGUMENT
from ctr_infer.schema import Group


def random_request(
    bundle: Bundle, candidates: int, steps: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Arguments for `Ranker.score`. Items are known ids, whose attributes are in the catalogue."""
    counts = {Group.HISTORY: steps, Group.CANDIDATE: candidates}
    request: dict[str, Any] = {ARGUMENT[group]: {} for group in Group}
    for each in bundle.inputs:
        if not bundle.schema.follows_from_id(each.column):
            values = bundle.encoding.codec(each.column.name).examples(
                counts.get(each.group, 1), rng
            )
            request[ARGUMENT[each.group]][each.column.name] = (
                values if each.group in counts else values[0]
            )
    return request
