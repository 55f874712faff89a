"""Requests in raw values, with what PyTorch gives once `Ranker`'s own code has encoded them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ctr_infer.columns import Codec
from ctr_infer.encoding import Encoding
from ctr_infer.export.passes.raw_ids import raw_codec, raw_inputs
from ctr_infer.export.verify.cases import synthetic_cases
from ctr_infer.export.verify.compare import with_scores
from ctr_infer.limits import MAX_MEMBERS
from ctr_infer.models.model import Model
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.runtime.request import RequestEncoder
from ctr_infer.schema import HISTORY_LENGTH, Group, Input, input_names
from ctr_infer.storage.arrays import Arrays


def raw_cases(model: Model, encoding: Encoding) -> dict[str, Arrays]:
    """The synthetic cases, and one with histories and lists that are too long."""
    codecs = {each: raw_codec(each, encoding) for each in raw_inputs(model.schema, model.inputs)}
    codecs = {replace(each, column=codec.column): codec for each, codec in codecs.items()}
    rng, longest = np.random.default_rng(2), model.schema.max_history
    cases = synthetic_cases(list(codecs), longest)
    cases["long-history"] = long = random_inputs(codecs, 3, 4, 2 * longest + 3, rng)
    if HISTORY_LENGTH in long:
        long[HISTORY_LENGTH][1:] = longest + 1, longest // 2
    for each, codec in codecs.items():
        if each.column.kind.is_list and each.group != Group.HISTORY:  # over what is kept
            copies = 1 + max(MAX_MEMBERS, each.column.length) // 2
            axis = 1 + (each.group == Group.CANDIDATE)
            lists = (random_inputs([each], 3, 4, 0, rng)[each.name] for _ in range(copies))
            long[each.name] = np.concatenate(list(lists), axis)
        names = [prefix + each.name for prefix in codec.raw_prefixes]
        for case in cases.values():
            case.update(zip(names, codec.to_raw(case[each.name], rng), strict=True))

    encoder = RequestEncoder(encoding, input_names(model.inputs))
    scored = with_scores(model, {n: _encoded(case, codecs, encoder) for n, case in cases.items()})
    return {name: cases[name] | {k: scored[name][k] for k in model.outputs} for name in cases}


def _encoded(case: Arrays, codecs: Mapping[Input, Codec], encoder: RequestEncoder) -> Arrays:
    """Each user as a request of their own, and then all as one batch."""
    requests = []
    for user in range(len(next(iter(case.values())))):
        given: dict[Group, dict[str, Any]] = {group: {} for group in Group}
        for each, codec in codecs.items():
            array = codec.from_raw(*(case[prefix + each.name] for prefix in codec.raw_prefixes))
            if each.group == Group.HISTORY:
                array = array[:, : max(case[HISTORY_LENGTH][user], 0)]
            given[each.group][each.column.name] = array[user : user + 1].tolist()[0]
        order = Group.USER, Group.HISTORY, Group.CANDIDATE, Group.CONTEXT
        requests.append(encoder.encode(*(given[group] for group in order)))
    return {name: _stacked([each[name] for each in requests]) for name in requests[0]}


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    shape = np.max([each.shape for each in arrays], axis=0)
    return np.concatenate([np.pad(a, [(0, gap) for gap in shape - a.shape]) for a in arrays])
