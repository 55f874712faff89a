"""Requests in raw values, with what PyTorch gives once `Ranker`'s own code has encoded them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ctr_infer.encoding import Encoding
from ctr_infer.encoding.values import numeric_markers
from ctr_infer.export.passes.raw_ids import raw_inputs, vocabulary_of, weights_name
from ctr_infer.export.verify.cases import synthetic_cases
from ctr_infer.export.verify.compare import with_scores
from ctr_infer.limits import MAX_MEMBERS
from ctr_infer.models.model import Model
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.runtime.request import RequestEncoder
from ctr_infer.schema import (
    FIRST_ID,
    HISTORY_LENGTH,
    NO_TIME,
    Group,
    Input,
    Kind,
    input_names,
)
from ctr_infer.storage.arrays import Arrays

STRANGER = "never seen \N{SNOWMAN}"


def raw_cases(model: Model, encoding: Encoding) -> dict[str, Arrays]:
    """The synthetic cases, and one with histories and lists that are too long, in milliseconds."""
    inputs = [_sized(each, encoding) for each in raw_inputs(model.schema, model.inputs)]
    rng, longest = np.random.default_rng(2), model.schema.max_history
    cases = synthetic_cases(inputs, longest)
    cases["long-history"] = long = random_inputs(inputs, 3, 4, 2 * longest + 3, rng)
    if HISTORY_LENGTH in long:
        long[HISTORY_LENGTH][1:] = longest + 1, longest // 2
    for each in inputs:
        if each.column.kind.is_list and each.group != Group.HISTORY:  # over what is kept
            copies = 1 + max(MAX_MEMBERS, each.column.length) // 2
            axis = 1 + (each.group == Group.CANDIDATE)
            lists = (random_inputs([each], 3, 4, 0, rng)[each.name] for _ in range(copies))
            long[each.name] = np.concatenate(list(lists), axis)
        if each.column.kind == Kind.TIME:
            long[each.name][long[each.name] != NO_TIME] *= 1000
        for case in cases.values():
            if each.column.kind == Kind.WEIGHTED:
                indices, weights = np.moveaxis(case[each.name], -1, 0)
                case[each.name], case[weights_name(each)] = indices.astype(np.int64), weights.copy()
            case[each.name] = _raw(case[each.name], each, encoding, rng)

    encoder = RequestEncoder(encoding, input_names(model.inputs))
    scored = with_scores(model, {n: _encoded(case, inputs, encoder) for n, case in cases.items()})
    return {name: cases[name] | {k: scored[name][k] for k in model.outputs} for name in cases}


def _sized(each: Input, encoding: Encoding) -> Input:
    if not each.column.kind.has_vocabulary:
        return each
    return replace(each, column=replace(each.column, size=len(vocabulary_of(each, encoding))))


def _raw(
    array: np.ndarray, each: Input, encoding: Encoding, rng: np.random.Generator
) -> np.ndarray:
    """Ids for indices. Where a value is unknown, any of the ways to say so."""
    column = each.column
    if column.kind == Kind.NUMBER:
        gaps = rng.choice([np.nan, *numeric_markers(column.missing)], array.shape)
        return np.where(np.isnan(array), gaps, array).astype(np.float32)
    if not column.kind.has_vocabulary:
        return array
    ids, others = vocabulary_of(each, encoding).ids, ["", STRANGER, *column.missing]
    texts = [
        ids[index] if 0 <= index < len(ids) else others[rng.integers(len(others))]
        for index in (array.ravel() - FIRST_ID).tolist()
    ]
    return np.array(texts, object).reshape(array.shape)


def _encoded(case: Arrays, inputs: Sequence[Input], encoder: RequestEncoder) -> Arrays:
    """Each user as a request of their own, and then all as one batch."""
    requests = []
    for user in range(len(case[inputs[0].name])):
        given: dict[Group, dict[str, Any]] = {group: {} for group in Group}
        for each in inputs:
            array = case[each.name]
            if each.column.kind == Kind.WEIGHTED:
                array = np.stack([array, case[weights_name(each)].astype(object)], -1)
            if each.group == Group.HISTORY:
                array = array[:, : max(case[HISTORY_LENGTH][user], 0)]
            if each.column.kind == Kind.TIME:
                array = np.where(array == NO_TIME, np.array(None), array)
            given[each.group][each.column.name] = array[user : user + 1].tolist()[0]
        order = Group.USER, Group.HISTORY, Group.CANDIDATE, Group.CONTEXT
        requests.append(encoder.encode(*(given[group] for group in order)))
    return {name: _stacked([each[name] for each in requests]) for name in requests[0]}


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    shape = np.max([each.shape for each in arrays], axis=0)
    return np.concatenate([np.pad(a, [(0, gap) for gap in shape - a.shape]) for a in arrays])
